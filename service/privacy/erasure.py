"""Export and erasure of a data subject."""

from datetime import UTC, datetime

import numpy as np

from coterie.core.communities.redaction import find_visitor_communities
from coterie.core.ingestion.records.times import DAY_MS
from coterie.service import clock, tombstone_filter
from coterie.service.errors import ConflictError
from coterie.service.fields import Json
from coterie.service.privacy.model_redaction import iterate_stored_models
from coterie.service.recommendation.visitors import build_visitor_ids
from coterie.storage.repositories import (
    erasures,
    memberships,
    personal_data,
    purge_jobs,
    sites,
    users,
)
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.personal_data import DataSubject, SubjectEvent
from coterie.storage.repositories.sites import Site
from coterie.storage.tables import ROBOT_DAYS, TABLES


def export_subject(site: Site, **parameters: str) -> Json:
    subject = _resolve_subject(site, build_visitor_ids(site, **parameters, any_cookie=True))
    keys, warnings = np.array(subject.keys, np.int64), list[str]()
    days = sorted({day for (day,) in personal_data.read_rows(site, ROBOT_DAYS, subject, ["day"])})
    records = _export_records(site, subject)
    return {
        "users": [
            _export_user(site, name) for kind, name, _ in subject.visitors if kind == IdKind.USER
        ],
        "names": [
            {"kind": IdKind(kind).name.lower(), "name": name, "merged": key in subject.merged_keys}
            for kind, name, key in subject.visitors
        ],
        "events": list(map(_serialise_event, personal_data.read_events(site, subject))),
        "robot_days": [f"{datetime.fromtimestamp(day * DAY_MS / 1000, UTC):%F}" for day in days],
        "models": [
            {"model": number, "communities": [model.communities.ids[index] for index in indexes]}
            for number, model in iterate_stored_models(site, warnings)
            if (indexes := find_visitor_communities(model, keys).tolist())
        ],
        "warnings": warnings,
    } | ({"records": records} if records else {})


def erase_subject(site: Site, **parameters: str) -> Job:
    """Delete the subject's rows now, and return the purge job that removes the bytes."""
    # Outside the transaction, because the first use of a hasher may create its secret.
    ids = build_visitor_ids(site, **parameters, any_cookie=True)
    hasher = tombstone_filter.create_hasher(site)
    with site.transaction():
        subject, now = _resolve_subject(site, ids), clock.now()
        last_import = erasures.get_last_pending_import(site)
        tombstone_filter.record_erasure(site, hasher, subject, now, last_import)
        sites.bump_erasure_revision(site)
        counts = personal_data.delete_subject(site, subject)
        erasure_id = erasures.add_erasure(site, subject, last_import)
        return purge_jobs.enqueue_erasure(site, now, erasure_id, counts)


def _resolve_subject(site: Site, ids: dict[IdKind, str]) -> DataSubject:
    subject = personal_data.find_subject(site, ids)
    sessions = subject.keys if subject.is_session else []
    if any(len(users.find_session_owners(site, session)) > 1 for session in sessions):
        raise ConflictError("That session has events of several users. Name one of them in `user`.")
    return subject


def _export_records(site: Site, subject: DataSubject) -> dict[str, list[Json]]:
    """Return the subject's rows in the tables that declare `export_columns`, by table."""
    records: dict[str, list[Json]] = {}
    for table in TABLES:
        for row in personal_data.read_records(site, table, subject) if table.export_columns else ():
            if (column := table.time_column) and row[column] is not None:
                row[column] = clock.format_iso(row[column] * table.time_unit_ms)
            records.setdefault(table.name, []).append(row)
    return records


def _export_user(site: Site, user: str) -> Json:
    choices = [
        {
            "community": choice.community_id,
            "choice": "join" if choice.joined else "leave",
            "features": memberships.read_chosen_features(site, choice.community_key),
        }
        for choice in memberships.list_user_choices(site, user)
    ]
    interests = users.read_interests(site, user)
    return users.read_user(site, user) | {"interests": interests, "choices": choices}


def _serialise_event(event: SubjectEvent) -> Json:
    return {
        "time": clock.format_iso(event.time),
        "type": event.type,
        "query" if event.target_kind == IdKind.QUERY else "item": event.target,
        "session": event.session,
        "id": event.id,
    }
