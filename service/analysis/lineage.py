"""A community's counterparts in the stored models."""

from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from coterie.core.communities.succession import MIN_SUCCESSOR_JACCARD, compute_row_jaccard
from coterie.core.model.recipe import MiningKey
from coterie.core.model.schema import get_mining_result
from coterie.core.runtime.arrays import Indexes, Integers
from coterie.core.sparse.csr import CsrMatrix
from coterie.service import clock
from coterie.service.communities.browse import find_community
from coterie.service.errors import NotFoundError
from coterie.service.fields import Json
from coterie.service.model_cache.snapshot import ServingSnapshot, create_base_snapshot
from coterie.service.models import registry
from coterie.service.paging import MAX_CURSOR
from coterie.storage.files.model_file import DamagedModelError, NewerModelError
from coterie.storage.repositories import models
from coterie.storage.repositories.sites import Site

MAX_MODELS = 8


class _ModelDigest(NamedTuple):
    """A model's communities with hashed ids, so that no erasure invalidates a cached digest."""

    id_hashes: Integers
    sizes: Integers
    mining_indexes: Indexes
    mining_keys: list[MiningKey]
    unit_counts: list[int]  # by mining
    features: CsrMatrix
    feature_hashes: Integers  # by feature


def trace_lineage(site: Site, snapshot: ServingSnapshot, community_id: str) -> list[Json]:
    """Find the community, or else its closest successor, in each of the newest models."""
    community = find_community(snapshot, community_id)
    key = get_mining_result(snapshot.model, community).config.key
    features = snapshot.features.list_visible(community)
    hashes = [hash(snapshot.features.get_id(feature)) for feature, _ in features]
    history = []
    # A miscellaneous community has no features to match.
    for record in models.list_models(site, MAX_CURSOR, MAX_MODELS) if features else ():
        try:
            digest = _load_digest(site, record.number)
        except DamagedModelError, NewerModelError, NotFoundError:
            match: Json = {"state": "unreadable"}
        else:
            match = _match_community(digest, community_id, key, hashes)
        created = clock.format_iso(record.created)
        history.append({"model": record.number, "created": created, **match})
    return history


def _match_community(
    digest: _ModelDigest, community_id: str, key: MiningKey, feature_hashes: list[int]
) -> Json:
    has_key = np.array([other == key for other in digest.mining_keys], np.bool_)
    has_id = digest.id_hashes == hash(community_id)
    is_shared = np.isin(digest.feature_hashes, feature_hashes)
    jaccard = compute_row_jaccard(digest.features, is_shared, len(feature_hashes))
    jaccard *= has_key[digest.mining_indexes]
    if not has_id.any() and jaccard.max(initial=0) < MIN_SUCCESSOR_JACCARD:
        return {"state": "absent" if has_key.any() else "not_mined"}
    state, best = ("same", has_id.argmax()) if has_id.any() else ("similar", jaccard.argmax())
    size = int(digest.sizes[best])
    share = size / max(digest.unit_counts[digest.mining_indexes[best]], 1)
    return {"state": state, "size": size, "share": share, "overlap": float(jaccard[best])}


@cached(LRUCache(4 * MAX_MODELS), lambda site, number: (site.db, site.key, number), Lock())
def _load_digest(site: Site, number: int) -> _ModelDigest:
    """Bypass the model cache, so that no serving snapshot is evicted."""
    snapshot = create_base_snapshot(site, registry.load_model(site, number), number)
    communities, minings = snapshot.model.communities, snapshot.model.mining_results
    features = np.unique(communities.features.columns)
    hashes = np.zeros(snapshot.layout.total, np.int64)
    hashes[features] = [hash(snapshot.features.get_id(feature)) for feature in features.tolist()]
    # Copies, since the model's own arrays would keep its file mapped.
    return _ModelDigest(
        id_hashes=np.array(list(map(hash, communities.ids)), np.int64),
        sizes=communities.size.copy(),
        mining_indexes=communities.mining_index.copy(),
        mining_keys=[mining.config.key for mining in minings],
        unit_counts=[mining.unit_count for mining in minings],
        features=CsrMatrix._make(array.copy() for array in communities.features),
        feature_hashes=hashes,
    )
