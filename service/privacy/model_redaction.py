"""Removing erased visitors from stored models, with the items and interests they made public."""

from collections.abc import Callable, Iterator

import numpy as np

from coterie.core.communities.redaction import redact_model
from coterie.core.model.schema import Model
from coterie.core.runtime.arrays import Integers
from coterie.service.jobs.runs import JobRun
from coterie.service.paging import MAX_CURSOR
from coterie.service.usage import loading
from coterie.service.users.profiles import read_declarations
from coterie.storage.files.model_file import DamagedModelError
from coterie.storage.repositories import aliases, id_mapping, models, sites, suppressions
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.personal_data import VISITOR_KINDS
from coterie.storage.repositories.sites import Site


def iterate_stored_models(
    site: Site, warnings: list[str], delete_damaged: bool = False
) -> Iterator[tuple[int, Model]]:
    """Yield each model with its number, newest first. A damaged one adds to `warnings` instead."""
    for record in models.list_models(site, MAX_CURSOR, models.count_models(site)):
        try:
            model = models.load_model(site, record.number)
        except DamagedModelError as error:
            warnings.append(str(error))
            if delete_damaged:
                models.delete_model_file(site, record.number)
        else:
            yield record.number, model


def collect_model_item_keys(site: Site) -> Integers:
    item_keys = [model.item_keys for _, model in iterate_stored_models(site, [])]
    return np.unique(np.concatenate([np.empty(0, np.int64), *item_keys]))


def suppress_private_items(site: Site, keys: Integers, check_cancelled: Callable[[], None]) -> None:
    """Suppress the items of `keys` that are unlisted and have too few visitors to be served."""
    if len(unlisted_keys := aliases.find_unlisted_keys(site, keys)):
        items, eligibility = loading.load_visitor_counts(site, check_cancelled)
        if len(private_keys := np.setdiff1d(unlisted_keys, items.keys[eligibility.servable])):
            suppressions.suppress_in_stored_models(site, private_keys.tolist())


def redact_stored_models(run: JobRun, check_cancelled: Callable[[], None]) -> list[str]:
    """Remove each key that has no id any more, so that a rerun needs no state. Return warnings."""
    site, job, warnings = run.site, run.job, list[str]()
    if not models.count_models(site):
        return warnings
    visitor_keys = np.concatenate([id_mapping.list_keys(site, kind) for kind in VISITOR_KINDS])
    item_keys = id_mapping.list_keys(site, IdKind.ITEM)
    # As in a build, a free-text interest is public only if two users declare it.
    interest_keys, user_counts = np.unique(read_declarations(site)[:, 1], return_counts=True)
    interests = set(id_mapping.find_ids(site, interest_keys[user_counts >= 2].tolist()).values())
    for number, model in iterate_stored_models(site, warnings, delete_damaged=True):
        check_cancelled()
        if redacted := redact_model(model, visitor_keys, item_keys, interests):
            writer = models.write_draft(site, redacted, job.id, job.attempt)
            with writer as draft, site.transaction():
                models.install_draft(site, draft, number)
                sites.bump_erasure_revision(site)  # Other nodes must drop their replicas.
    return warnings
