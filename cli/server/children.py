"""The entry point of the supervisor's child processes: the web server and the job worker.

A child's standard input is a pipe from the supervisor. It closes when the supervisor exits or is
killed, and the child then stops, so no process is orphaned.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

from coterie.cli.server import service_log
from coterie.cli.server.web_server import GRACE_SECONDS, CoterieServer
from coterie.service.jobs.runs import shutdown_event
from coterie.storage.connection import open_store


def _run_job_worker() -> None:
    # At a lower priority, the worker would be starved of CPU while it holds the write lock.
    os.nice(4)
    from coterie.service.worker import dispatch, replication, warm_up

    db = open_store(Path(os.environ["COTERIE_DATA"]), "jobs")
    warm_up.start_warm_up(db, for_builds=True)
    replication.start_replication(db, serves=False)
    with db.hold_worker_lock():
        signal.signal(signal.SIGTERM, lambda *_: shutdown_event.set())
        dispatch.run_worker(db)
    # A normal exit would finalise the interpreter while a thread is still compiling kernels.
    os._exit(0)


def _stop_with_supervisor() -> None:
    os.read(sys.stdin.fileno(), 1)
    shutdown_event.set()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS + 2)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    service_log.configure_logging()
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    if sys.argv[1] == "web":
        CoterieServer(int(sys.argv[2]), int(sys.argv[3])).run()
    else:
        _run_job_worker()
