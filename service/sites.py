"""Creating, finding and describing sites."""

import re
from dataclasses import asdict

from coterie.service import clock, items
from coterie.service.errors import InvalidInputError, NotFoundError
from coterie.service.fields import Json
from coterie.service.paging import build_page
from coterie.service.settings import get_settings
from coterie.storage.backends.database import Database
from coterie.storage.maintenance import site_deletion
from coterie.storage.repositories import (
    aliases,
    catalogue,
    id_mapping,
    purge_jobs,
    sites,
    suppressions,
    uploads,
    users,
)
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

_NAME_ERROR = "must be a letter or digit, then up to 63 of those, dots, dashes or underscores"


def get_site(db: Database, name: str) -> Site:
    site = sites.find_site(db, name)
    if site is None:
        raise NotFoundError(f"There is no site {name[:64]!r}. PUT /v1/sites/NAME makes one.")
    return site


def save_site(db: Database, name: str, settings: Json) -> bool:
    """Create a site or update its settings. Return whether it is new."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
        raise InvalidInputError([("site", _NAME_ERROR)])
    old = sites.find_site(db, name)
    is_new = sites.upsert_site(db, name, settings)
    new = get_site(db, name)
    if old and get_settings(old).cleaning_rules.urls != get_settings(new).cleaning_rules.urls:
        items.rebuild_aliases(new)
    return is_new


def delete_site(site: Site) -> Job:
    """Free the site's name, and return the job that removes its rows and files."""
    with site.transaction():
        pending_uploads = site_deletion.mark_site_deleted(site, clock.now())
        purge = purge_jobs.enqueue_purge(site, clock.now())
    for upload in pending_uploads:
        uploads.delete_upload(site.db, upload)
    return purge


def describe_site(site: Site) -> Json:
    item_count, user_count = id_mapping.count_ids(site)
    return {
        "name": site.name,
        "settings": asdict(get_settings(site)),
        "counts": {
            "events": site.events,
            "items": item_count - aliases.count_aliases(site) - suppressions.count_deleted(site),
            "catalogue": catalogue.count_items(site),
            "users": user_count - users.count_merged_users(site),
        },
        "active_model": site.active_model,
    }


def list_sites(db: Database, limit: int, cursor: int = 0) -> Json:
    entries = [(site.key, describe_site(site)) for site in sites.list_sites(db, cursor, limit + 1)]
    return build_page("sites", entries, limit, sites.count_sites(db))
