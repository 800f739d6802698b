"""Running a job to completion from the command line, with a progress bar."""

import threading
import time
from concurrent.futures import Future

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from coterie.service.fields import Json
from coterie.service.jobs import queue
from coterie.service.worker import dispatch
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site


def follow_job(site: Site, job: Job, title: str) -> Json:
    """Return the job's result. It runs in this process, unless a job worker claims it first."""
    future: Future[None] = Future()
    runner = threading.Thread(target=_run_until_done, args=[site, job, future], daemon=True)
    runner.start()
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    bar = Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with bar:
        task = bar.add_task(title, total=1)
        while runner.is_alive():
            try:
                runner.join(0.1)
                job = queue.get_job(site, job.id)
                description = f"{title}: {job.stage or job.state}"
                bar.update(task, description=description, completed=job.progress)
            except KeyboardInterrupt:
                queue.cancel_job(site, job.id)
    future.result()
    job = queue.get_job(site, job.id)
    if job.state != "succeeded" or job.result is None:
        raise click.ClickException(f"{title}: {job.state}. {job.error or ''}".strip())
    return job.result


def _run_until_done(site: Site, job: Job, future: Future[None]) -> None:
    try:
        while queue.get_job(site, job.id).finished is None:
            if not dispatch.run_next_job(site.db, site.key):
                time.sleep(queue.POLL_SECONDS)
        future.set_result(None)
    except Exception as error:
        future.set_exception(error)
