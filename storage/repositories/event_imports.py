"""What each event import stored, so that it can be undone: event references and robot days.

An import owns a range of arrival numbers, one per line of its file. An import or request that
sends a duplicate gets a reference to the stored event, in `event_references`: a bitmap of arrival
numbers per job. An event is deleted only when no import and no request references it.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from coterie.core.runtime.arrays import Integers, Mask
from coterie.storage.repositories.id_mapping import IdKind
from coterie.storage.repositories.sites import Site, bump_data_revision

# The `job` of all requests' references, and of imports made before jobs were recorded here.
NO_JOB = 0
_BLOCK_BITS = 62


class EventImport(NamedTuple):
    """`digest` covers the first `text_length` characters, which are the whole file.

    `event_count` is the number of events that it owned or referenced when it completed. For an
    import with `NO_JOB`, `end_arrival` is only an upper bound, and the later fields are unknown.
    """

    first_arrival: int
    end_arrival: int
    job: int
    digest: str
    received: int
    has_untimed_rows: bool
    text_length: int
    options: str
    settings_digest: str
    event_count: int = 0
    is_undone: bool = False

    def owns(self, arrivals: Integers) -> Mask:
        return (arrivals >= self.first_arrival) & (arrivals < self.end_arrival)


def list_imports(site: Site) -> list[EventImport]:
    """Return the imports, oldest first. `event_files` has those of earlier releases."""
    sql = f"""SELECT {", ".join(EventImport._fields)} FROM event_imports WHERE site = $1 UNION ALL
              SELECT first_arrival, end_arrival, {NO_JOB}, digest, received, 1, 0, '{{}}', '', 0, 0
              FROM event_files WHERE site = $1 ORDER BY 1"""
    return list(map(EventImport._make, site.fetch_all(sql)))


def find_import(site: Site, job_id: int) -> EventImport | None:
    return next((record for record in list_imports(site) if record.job == job_id), None)


def add_import(site: Site, record: EventImport) -> None:
    """Requires a transaction."""
    sql = f"""INSERT INTO event_imports (site, {", ".join(record._fields)})
              VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)"""
    site.execute(sql, *record)


def set_event_count(site: Site, job_id: int, event_count: int) -> None:
    """Requires a transaction."""
    sql = "UPDATE event_imports SET event_count = $3 WHERE site = $1 AND job = $2"
    site.execute(sql, job_id, event_count)


def mark_undone(site: Site, job_id: int) -> None:
    """The record stays, as other jobs may still reference its events. Requires a transaction."""
    site.execute("UPDATE event_imports SET is_undone = 1 WHERE site = $1 AND job = $2", job_id)
    site.execute("DELETE FROM event_references WHERE site = $1 AND job = $2", job_id)


def add_references(site: Site, job_id: int, arrivals: Integers) -> None:
    """Requires a transaction."""
    blocks, block_index = np.unique(arrivals // _BLOCK_BITS, return_inverse=True)
    bits = np.zeros(len(blocks), np.int64)
    np.bitwise_or.at(bits, block_index, 1 << (arrivals % _BLOCK_BITS))
    sql = f"""INSERT INTO event_references VALUES ($1, {job_id}, $2, $3) ON CONFLICT
              (site, job, block) DO UPDATE SET bits = event_references.bits | excluded.bits"""
    site.execute_many(sql, np.column_stack([blocks, bits]).tolist())


def add_request_references(site: Site, arrivals: Integers) -> None:
    """Reference those of `arrivals` that an import owns. Requires a transaction."""
    source = """json_each($2) WHERE value < (
                    SELECT end_arrival FROM event_imports WHERE site = $1 AND first_arrival <= value
                    ORDER BY first_arrival DESC LIMIT 1)"""
    [imported] = site.fetch_arrays(("value",), source, str(arrivals.tolist()))
    if len(imported):
        add_references(site, NO_JOB, imported)


def read_references(site: Site, job_id: int, among: Integers | None = None) -> Integers:
    """Return the arrival numbers that a job references. With `among`, read only their blocks."""
    source = "event_references WHERE site = $1 AND job = $2"
    values: tuple[object, ...] = (job_id,)
    if among is not None:
        source += " AND block IN (SELECT value FROM json_each($3))"
        values += (str(np.unique(among // _BLOCK_BITS).tolist()),)
    blocks, bits = site.fetch_arrays(("block", "bits"), source, *values)
    block_index, offsets = np.nonzero((bits[:, None] >> np.arange(_BLOCK_BITS)) & 1)
    arrivals: Integers = blocks[block_index] * _BLOCK_BITS + offsets
    return arrivals


def classify_arrivals(
    site: Site, record: EventImport, check_cancelled: Callable[[], None]
) -> tuple[Mask, Mask]:
    """Return two masks by arrival number: the events that `record` references, and those of them
    that no other import does. Requests add references at any time, so the caller checks those.
    """
    records = list_imports(site)
    size = max(other.end_arrival for other in records)
    referenced, exclusive = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    referenced[record.first_arrival : record.end_arrival] = True
    arrivals = read_references(site, record.job)
    referenced[arrivals[arrivals < size]] = True
    for other in records:
        if other.is_undone or other.job == record.job:
            exclusive[other.first_arrival : other.end_arrival] = True
    for other in records:
        if other.job not in (NO_JOB, record.job):
            check_cancelled()
            arrivals = read_references(site, other.job)
            exclusive[arrivals[arrivals < size]] = False
    return referenced, referenced & exclusive


def add_robot_days(site: Site, job_id: int, robot_days: Collection[tuple[str, str, int]]) -> None:
    """Store (visitor field, id, UTC day since 1970) triples, whose events builds will skip.

    The column `jobs` lists the imports that added a row, as in `,5,9,`. It is empty in older rows.
    """
    rows = [(IdKind[field.upper()], visitor_id, day) for field, visitor_id, day in robot_days]
    sql = f"""INSERT INTO robot_days VALUES ($1, $2, $3, $4, ',{job_id},') ON CONFLICT
              (site, kind, name, day) DO UPDATE SET jobs = robot_days.jobs || '{job_id},'
              WHERE robot_days.jobs LIKE ',%' AND robot_days.jobs NOT LIKE '%,{job_id},%'"""
    for batch in site.db.iterate_batches(len(rows)):
        with site.bulk_transaction():
            if site.execute_many(sql, rows[batch]):
                bump_data_revision(site)


def remove_robot_days(site: Site, job_id: int) -> None:
    """Delete the robot days that only `job_id` added."""
    with site.bulk_transaction():
        sql = "UPDATE robot_days SET jobs = replace(jobs, $2, ',') WHERE site = $1 AND jobs LIKE $3"
        site.execute(sql, f",{job_id},", f"%,{job_id},%")
        if site.execute("DELETE FROM robot_days WHERE site = $1 AND jobs = ','"):
            bump_data_revision(site)


def read_robot_days(site: Site) -> tuple[Integers, Integers]:
    source = "robot_days JOIN names USING (site, kind, name) WHERE site = $1"
    visitor_keys, days = site.fetch_arrays(("key", "day"), source)
    return visitor_keys, days
