"""Deduplication against earlier imports, for rows that the events' primary key cannot match.

These are rows without a time, and rows of a file that is imported again under other settings.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.overlap import OverlapFinder, fingerprint_rows, pair_rows
from coterie.core.runtime.arrays import Integers
from coterie.storage.repositories import event_imports, events
from coterie.storage.repositories.event_imports import NO_JOB, EventImport
from coterie.storage.repositories.event_rows import ARRIVAL, CONTENT, ID, REPEAT
from coterie.storage.repositories.sites import Site


@dataclass
class FileMatcher:
    """`is_duplicate` is a mask by line. `references` has the matched events' arrival numbers."""

    site: Site
    current: EventImport
    diagnostics: ImportDiagnostics
    check_cancelled: Callable[[], None]

    def __post_init__(self) -> None:
        line_count = self.current.end_arrival - self.current.first_arrival
        self.is_duplicate = np.zeros(line_count, np.bool_)
        self.references: Integers = np.zeros(0, np.int64)

    def match_lines(self, prefixes: Sequence[EventImport], is_dry_run: bool) -> None:
        """Match by line number against `prefixes`: imports of a prefix of this file."""
        prefixes = [record for record in prefixes if _has_same_mapping(record, self.current)]
        if not prefixes:
            return
        stored = events.read_arrivals(self.site, self.check_cancelled)
        outdated_jobs = []
        for record in prefixes:
            end_arrival = min(record.end_arrival, record.first_arrival + len(self.is_duplicate))
            arrivals = stored[(stored >= record.first_arrival) & (stored < end_arrival)]
            self.is_duplicate[arrivals - record.first_arrival] = True
            if record.job != NO_JOB and not record.is_undone:
                referenced = event_imports.read_references(self.site, record.job)
                arrivals = np.append(arrivals, stored[np.isin(stored, referenced)])
                has_other_options = record.options != self.current.options
                has_other_settings = record.settings_digest != self.current.settings_digest
                # After erasure or retention, the missing rows go through the usual checks.
                is_complete = len(arrivals) == record.event_count > 0
                if is_complete and has_other_settings and not has_other_options:
                    self.is_duplicate[: end_arrival - record.first_arrival] = True
                if has_other_options or has_other_settings:
                    outdated_jobs.append(record.job)
            self.references = np.append(self.references, arrivals)
        if outdated_jobs:
            # An event stays until every import that references it is undone.
            job_ids = [old.job for old in prefixes if old.job != NO_JOB and not old.is_undone]
            job_ids += [] if is_dry_run or self.current.job in job_ids else [self.current.job]
            self.diagnostics.add_warning(
                f"Job {outdated_jobs[0]} imported these lines under other settings or options, and "
                "its events are unchanged. To replace them, undo each import of these lines "
                f"(job {', '.join(map(str, job_ids))}), then import the file again."
            )

    def match_untimed_rows(self, records: Sequence[EventImport], pages: Iterable[Integers]) -> None:
        """Match the rows in `pages` that have neither a time nor an id against earlier imports."""
        site, current = self.site, self.current
        records = [old for old in records if old.has_untimed_rows and old.job != current.job]
        if not current.has_untimed_rows or not records:
            return
        parts = [np.zeros((0, 2), np.int64)]
        for page in pages:
            rows = page[(page[:, REPEAT] < 0) & (page[:, ID] == 0)]
            fingerprints = fingerprint_rows(rows[:, CONTENT]).view(np.int64)
            parts.append(np.column_stack([rows[:, ARRIVAL] - current.first_arrival, fingerprints]))
        lines, signed_hashes = np.concatenate(parts).T
        if self.is_duplicate[lines].all():
            return
        order = np.argsort(lines)
        lines, new_hashes = lines[order], signed_hashes[order].view(np.uint64)
        arrivals, times, hashes = events.read_untimed(site, self.check_cancelled)
        finder, is_paired = OverlapFinder(new_hashes), np.isin(arrivals, self.references)
        for record in reversed(records):
            self.check_cancelled()
            owned = np.arange(*arrivals.searchsorted([record.first_arrival, record.end_arrival]))
            owned, referenced = owned[times[owned] == record.received], owned[:0]
            if record.job != NO_JOB:
                references = event_imports.read_references(site, record.job)
                referenced = np.flatnonzero(np.isin(arrivals, references))
            earlier = np.append(referenced, owned)
            overlap = finder.find_overlap(hashes[earlier], hashes[np.append(owned, referenced)])
            if len(candidates := np.flatnonzero(overlap & ~self.is_duplicate[lines])):
                earlier = earlier[~is_paired[earlier]]
                pairs = pair_rows(new_hashes[candidates], hashes[earlier])
                self.is_duplicate[lines[candidates[pairs >= 0]]] = True
                is_paired[earlier[pairs[pairs >= 0]]] = True
        self.references = np.append(self.references, arrivals[is_paired])


def _has_same_mapping(earlier: EventImport, current: EventImport) -> bool:
    """With another `type` or other columns, the same line is another event."""

    def get_mapping(record: EventImport) -> dict[str, str]:
        options = orjson.loads(record.options).items()
        return {name: value for name, value in options if name == "type" or "_column" in name}

    return earlier.job == NO_JOB or get_mapping(earlier) == get_mapping(current)
