"""The weights of a site's event types, by their keys."""

from functools import lru_cache

import numpy as np

from coterie.core.ingestion.records.events import normalise_event_type
from coterie.core.preprocessing.events import DEFAULT_EVENT_WEIGHTS
from coterie.core.runtime.arrays import Floats, Integers
from coterie.service.key_index import KeyIndex
from coterie.service.settings import get_settings
from coterie.storage.repositories import id_mapping
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site


class TypeWeights:
    """`is_uniform` is true if all of the stored event types have the same positive weight."""

    def __init__(self, site: Site) -> None:
        overrides = get_settings(site).event_weights.items()
        by_type = DEFAULT_EVENT_WEIGHTS | {normalise_event_type(k): v for k, v in overrides}
        keys = id_mapping.find_keys(site, IdKind.TYPE, list(by_type))
        weights = np.array(list(by_type.values()), np.float32)[keys > 0]
        # Reading one more type than are weighted reveals whether any has the default weight.
        stored_types = id_mapping.list_ids(site, IdKind.TYPE, len(by_type) + 1)
        distinct = {*weights.tolist(), *(1.0 for name in stored_types if name not in by_type)}
        self.is_uniform = len(distinct) < 2 and min(distinct, default=1) > 0
        self._index = KeyIndex(keys[keys > 0])
        self._weights = np.append(weights, np.float32(1))  # Index -1 is an unweighted type.

    def get_weights(self, types: Integers) -> Floats:
        return self._weights[self._index.get_indexes(types)]


def get_type_weights(site: Site) -> TypeWeights:
    return _load_type_weights(Site(site.db, site.key, "", site.settings_json, types=site.types))


@lru_cache(maxsize=1024)
def _load_type_weights(site: Site) -> TypeWeights:
    return TypeWeights(site)
