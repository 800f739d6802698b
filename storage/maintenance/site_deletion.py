"""Site deletion: the name is freed at once, and a purge deletes the rows and files.

The site's row stays, without name or settings, and so does the purge's job, because requests in
progress still look them up.
"""

import shutil
from collections.abc import Callable

from coterie.storage.repositories import models, table_rows
from coterie.storage.repositories.sites import Site
from coterie.storage.tables import JOBS, TABLES


def mark_site_deleted(site: Site, now: int) -> list[str | None]:
    """Free the site's name, revoke its keys and cancel its jobs. Requires a transaction.

    Return the uploads of the jobs that had not started.
    """
    changes = "deleted = 1, name = '/' || key, settings = '{}', active_model = NULL"
    site.execute(f"UPDATE sites SET {changes} WHERE key = $1")
    site.db.execute("INSERT INTO sites (name) VALUES ('default') ON CONFLICT DO NOTHING")
    site.execute("DELETE FROM keys WHERE site = $1")
    site.execute("UPDATE jobs SET cancel_requested = 1 WHERE site = $1 AND finished IS NULL")
    sql = """UPDATE jobs SET state = 'cancelled', finished = $2 WHERE site = $1 AND state = 'queued'
             RETURNING upload"""
    return site.fetch_column(sql, now)


def delete_site_data(site: Site, purge_id: int, check_cancelled: Callable[[], None]) -> None:
    """Delete the site's rows and model files, except the jobs from `purge_id` on."""
    for table in TABLES:
        if table.site_column:
            condition = f"{table.site_column} = $1" + f" AND id < {purge_id}" * (table is JOBS)
            table_rows.delete_in_batches(site, table, (condition, (site.key,)), check_cancelled)
    if (directory := models.get_model_path(site, 0).parent).exists():
        shutil.rmtree(directory)
