"""Listing, loading and activating a site's models."""

import logging

from coterie.core.model.schema import Model
from coterie.service import clock
from coterie.service.errors import NotFoundError, RequestError
from coterie.service.fields import Json
from coterie.service.models import schedule
from coterie.service.paging import MAX_CURSOR, build_page
from coterie.storage.errors import StorageError
from coterie.storage.files.model_file import DamagedModelError
from coterie.storage.repositories import models
from coterie.storage.repositories.models import ModelRecord
from coterie.storage.repositories.sites import Site

log = logging.getLogger(__name__)


def describe_model(site: Site, number: int) -> Json:
    return _serialise_model(site, _get_record(site, number))


def list_models(site: Site, limit: int, cursor: int = MAX_CURSOR) -> Json:
    records = models.list_models(site, cursor, limit + 1)
    entries = [(record.number, _serialise_model(site, record)) for record in records]
    return build_page("models", entries, limit, models.count_models(site))


def load_model(site: Site, number: int) -> Model:
    _get_record(site, number)
    try:
        model = models.load_model(site, number)
    except DamagedModelError as error:
        _get_record(site, number)  # A file that was pruned just now is not damaged.
        _report_damage(site, number, error)
        raise
    models.clear_damaged_mark(site, number)
    return model


def _report_damage(site: Site, number: int, error: DamagedModelError) -> None:
    """Log and rebuild once across processes. A full disk must not fail the request."""
    fields = {"site": site.name, "model": number}
    try:
        if models.mark_damaged(site, number):
            log.error("damaged model", extra={"fields": fields | {"reason": str(error)}})
            schedule.rebuild_damaged_model(site)
    except (OSError, StorageError, RequestError) as failure:
        log.error("rebuild put off", extra={"fields": fields | {"reason": str(failure)}})


def activate_model(site: Site, number: int) -> Json:
    """Activate any stored model that can be read. A rollback activates an older one."""
    load_model(site, number)
    with site.transaction():
        models.clear_rejection(site, _get_record(site, number))
        models.activate_model(site, number)
    return describe_model(site._replace(active_model=number), number)


def _get_record(site: Site, number: int) -> ModelRecord:
    if (record := models.find_model(site, number)) is None:
        raise NotFoundError(f"The site has no model {number}. GET /models lists the stored ones.")
    return record


def _serialise_model(site: Site, record: ModelRecord) -> Json:
    return {
        "number": record.number,
        "active": record.number == site.active_model,
        "created": clock.format_iso(record.created),
    } | record.report
