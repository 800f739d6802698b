"""Running each kernel once at startup, so that no request waits for it to compile or load."""

import gc
import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from coterie.core.communities.assignment.matching import VisitorFeatures, assign_communities
from coterie.core.communities.registry import METHODS
from coterie.core.directory.selection import build_community_directory, build_personal_directory
from coterie.core.model.recipe import MiningConfig
from coterie.core.preprocessing.events import EventLog
from coterie.core.ranking.holdout import HoldoutCase
from coterie.core.ranking.recommend import recommend_items
from coterie.core.serving.serving_model import ServingModel, build_serving_model
from coterie.core.sparse.csr import create_identity_csr
from coterie.core.sparse.products import compute_gram_matrix
from coterie.core.training.inputs import BuildItems
from coterie.core.training.pipeline import build_model
from coterie.core.training.reranker import build_training_set
from coterie.storage.backends.database import Database
from coterie.storage.system.locks import lock_file, try_lock_file

RETRY_SECONDS = 5
_SAMPLE_FEATURES = VisitorFeatures(np.zeros(1, np.int32))

log = logging.getLogger(__name__)


def start_warm_up(db: Database, for_builds: bool = False) -> threading.Event:
    """Return an event that is set once the request kernels, and any build kernels, are loaded."""
    loaded, steps = threading.Event(), [compile_serving_kernels, _compile_mining_kernels]
    if for_builds:
        steps = [_compile_mining_kernels, _compile_training_kernels, compile_serving_kernels]

    def load_kernels() -> None:
        while not loaded.is_set():
            try:
                _run_steps_with_locks(db.data_directory, steps)
                # A full collection would traverse all of numba's objects, and stall every thread.
                gc.freeze()
                loaded.set()
            except OSError as error:  # The lock files may be on a full disk.
                log.warning("kernels not loaded", extra={"fields": {"reason": error.strerror}})
                time.sleep(RETRY_SECONDS)

    threading.Thread(target=load_kernels, daemon=True).start()
    return loaded


def _run_steps_with_locks(lock_directory: Path, steps: list[Callable[[], None]]) -> None:
    """Compile the steps that no other process has locked, then load the rest from numba's cache."""
    locked_steps = {}
    for step in steps:
        path = lock_directory / f"compile-{step.__name__.strip('_')}.lock"
        with try_lock_file(path) as is_acquired:
            if is_acquired:
                step()
            else:
                locked_steps[path] = step
    for path, step in locked_steps.items():
        with lock_file(path):
            step()


def compile_serving_kernels() -> None:
    """These kernels share most of their code, which one process compiles only once."""
    serving_model, features = _build_sample_model([]), _SAMPLE_FEATURES
    recommend_items(serving_model, features, features.items, "blend", 1)
    assign_communities(serving_model, features, 1)
    build_personal_directory(serving_model, features, features.items, "community", 1, 1, False)


def _compile_mining_kernels() -> None:
    build_community_directory(_build_sample_model(None), 0, 1)


def _compile_training_kernels() -> None:
    """Compile what reranker fitting and the other community methods add to a default build."""
    case = HoldoutCase(_SAMPLE_FEATURES, _SAMPLE_FEATURES.items)
    build_training_set(_build_sample_model([]), [case])
    compute_gram_matrix(create_identity_csr(1).to_scipy(1))
    _build_sample_model([MiningConfig(method) for method in METHODS])


def _build_sample_model(configs: list[MiningConfig] | None) -> ServingModel:
    visitor, arrival = np.array([1, 1, 2, 2]), np.arange(4)
    event_log = EventLog(visitor, visitor, np.array([0, 1, 0, 1], np.int32), arrival, arrival)
    items = BuildItems(np.array([1, 2]), ["a", "b"], np.ones(2, np.bool_), [[("A",)], [("B",)]])
    model = build_model(event_log, items, configs, 1, lambda *_: None)
    return build_serving_model(model, np.ones(2, np.bool_))
