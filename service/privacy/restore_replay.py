"""Restoring a backup, and replaying the erasures and revocations that were made after it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from coterie.service import clock, tombstone_filter
from coterie.service.sites import delete_site
from coterie.storage.maintenance import backups, restore_sources
from coterie.storage.maintenance.restore_sources import Snapshot
from coterie.storage.migrations.schema import open_database
from coterie.storage.repositories import erasures, keys, personal_data, purge_jobs, sites
from coterie.storage.repositories.sites import Site


@dataclass
class RestoreReport:
    """No erasure or revocation after `known_until`, in Unix milliseconds, was applied."""

    known_until: int
    sources: list[Path]
    warnings: list[str]
    erased_events: int = 0
    revoked_keys: int = 0
    deleted_sites: list[str] = field(default_factory=list)
    replaced_secrets: list[str] = field(default_factory=list)


def restore_backup(
    backup: Path,
    output_directory: Path,
    originals: Sequence[Path] = (),
    keep_deleted_sites: bool = False,
) -> RestoreReport:
    """The changes are applied before the database appears in `output_directory`."""
    with backups.stage_backup(backup, output_directory) as staging:
        restored, later, warnings = restore_sources.read_snapshots(backup, staging, originals)
        known_until = max(snapshot.time for snapshot in [restored, *later])
        report = RestoreReport(known_until, [snapshot.path for snapshot in later], warnings)
        if later:
            if restored.tombstones is None:
                report.warnings.append(
                    "The backup's release kept no record of erasures. Repeat those that were made "
                    "between the backup and the upgrade."
                )
            restore_sources.reserve_site_keys(staging, later)
            report.replaced_secrets = _replace_secrets(staging, restored, later[-1])
            _apply_changes(staging, restored, later, keep_deleted_sites, report)
    return report


def _replace_secrets(directory: Path, restored: Snapshot, newest: Snapshot) -> list[str]:
    """Replacing a secret file, such as admin.key, revoked its old value. Return the file names."""
    names = [name for name, old in restored.secrets.items() if newest.secrets.get(name, old) != old]
    for name in names:
        (directory / name).write_bytes(newest.secrets[name] + b"\n")
    return names


def _apply_changes(
    directory: Path,
    restored: Snapshot,
    later: list[Snapshot],
    keep_deleted_sites: bool,
    report: RestoreReport,
) -> None:
    site_keys = [key for key, is_deleted in restored.sites.items() if not is_deleted]
    deleted_keys = [key for key in site_keys if any(snapshot.sites.get(key) for snapshot in later)]
    tombstones = {key: _get_new_tombstones(key, restored, later) for key in site_keys}
    revoked_keys = [
        (key_id, site_key)
        for digest, (key_id, site_key) in restored.api_keys.items()
        if any(snapshot.has_revoked(digest, key_id) for snapshot in later)
    ]
    if not (deleted_keys or revoked_keys or any(tombstones.values())):
        return  # Opening the database would migrate it.
    with closing(open_database(directory)) as db:
        for key_id, site_key in revoked_keys:
            keys.delete_key(sites.get_site_by_key(db, site_key), key_id)
        report.revoked_keys = len(revoked_keys)
        for site in [sites.get_site_by_key(db, key) for key in site_keys]:
            if site.key in deleted_keys and not keep_deleted_sites:
                delete_site(site)
                report.deleted_sites.append(site.name)
                continue
            if site.key in deleted_keys:
                report.warnings.append(
                    f"The deleted site {site.name} was kept. Its record of erasures was deleted "
                    "with it: repeat those made after the last backup that has the site."
                )
            if tombstones[site.key]:
                report.erased_events += _replay_erasures(site, tombstones[site.key])


def _get_new_tombstones(site_key: int, restored: Snapshot, later: list[Snapshot]) -> dict[str, int]:
    old_times, new_times = (restored.tombstones or {}).get(site_key, {}), dict[str, int]()
    for snapshot in later:
        for digest, time in (snapshot.tombstones or {}).get(site_key, {}).items():
            if time > max(old_times.get(digest, 0), new_times.get(digest, 0)):
                new_times[digest] = time
    return new_times


def _replay_erasures(site: Site, erasure_times: dict[str, int]) -> int:
    """Erase each subject with a tombstone in `erasure_times`, and return the event count."""
    hasher, event_count = tombstone_filter.create_hasher(site), 0
    with site.transaction():
        erasures.add_tombstones(site, erasure_times)
        sites.bump_erasure_revision(site)
        for subject in tombstone_filter.iterate_erased_subjects(site, hasher, erasure_times):
            event_count += personal_data.delete_subject(site, subject)["events"]
            erasures.add_erasure(site, subject, last_import=0)
        purge_jobs.enqueue_purge(site, clock.now())
    return event_count
