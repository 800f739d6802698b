"""Builds on a real cluster of two workers, against the embedded build."""

import itertools
import os
import shutil
import socket
import sys
import threading
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import coterie
from benchmarks.processes import wait_until
from coterie.service import clock, events, sites
from coterie.service.jobs import queue, runs
from coterie.service.privacy import erasure
from coterie.service.training import budget, builds
from coterie.service.training.cluster_usage import PARTITIONS_VARIABLE, SCHEDULER_VARIABLE
from coterie.storage.connection import DATABASE_URL_VARIABLE
from coterie.storage.migrations.schema import open_database
from tests.dask.shop import END_TIMESTAMP, SyntheticShop

dask = pytest.importorskip("dask", reason="needs the extra `dask`")

from distributed import Event  # noqa: E402

from benchmarks.cluster import DaskCluster  # noqa: E402
from coterie.service.training import cluster as dask_backend  # noqa: E402

# Too few sessions to hold any out, which makes a build several times shorter.
RECENT_RECIPE = {"since": clock.format_iso((END_TIMESTAMP - 8 * 86_400) * 1000)}


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    with DaskCluster(tmp_path_factory.mktemp("cluster")) as dask_cluster:
        yield dask_cluster


@pytest.fixture
def cluster(module_cluster, monkeypatch):
    """The module's cluster. Teardown checks that no task or stored value remains."""
    module_cluster.start_missing_workers()
    monkeypatch.setenv(SCHEDULER_VARIABLE, module_cluster.address)
    monkeypatch.setenv(PARTITIONS_VARIABLE, "3")
    yield module_cluster
    wait_until(
        lambda: (
            not module_cluster.client.run_on_scheduler(
                lambda dask_scheduler: len(dask_scheduler.tasks)
            )
        )
    )
    wait_until(lambda: not any(count_stored_values(module_cluster).values()), 10)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return SyntheticShop(open_database(tmp_path_factory.mktemp("shop")))


@pytest.fixture(scope="module")
def expected(shop):
    return build_embedded(shop)


@pytest.fixture
def short_connect_timeout():
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        yield


def build_embedded(shop, **recipe):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv(SCHEDULER_VARIABLE, raising=False)
        return shop.load_build_result(shop.run_build(**recipe))


def count_stored_values(cluster):
    """Count each worker's open, unlinked temporary files, by pid."""
    value_counts = {}
    for worker in cluster.workers:
        process = psutil.Process(worker.pid)
        links = (f"/proc/{process.pid}/fd/{fd}" for fd in range(3, process.num_fds() + 500))
        targets = map(os.path.realpath, links)
        value_counts[worker.pid] = sum(
            path.startswith(str(cluster.directory)) and path.endswith("(deleted)")
            for path in targets
        )
    return value_counts


def kill_most_loaded_worker(cluster):
    value_counts = count_stored_values(cluster)
    assert max(value_counts.values())
    cluster.kill_worker(max(value_counts, key=value_counts.get))


def call_after_loading(monkeypatch, callback):
    """Call `callback` once, after the workers have loaded the partitions."""
    build_model = builds.build_model

    def build_after_callback(*arguments):
        monkeypatch.setattr(builds, "build_model", build_model)
        callback()
        return build_model(*arguments)

    monkeypatch.setattr(builds, "build_model", build_after_callback)


@contextmanager
def set_worker_database_url(cluster, url):
    cluster.client.run(lambda: os.environ.update({DATABASE_URL_VARIABLE: url}))
    try:
        yield
    finally:
        cluster.client.run(lambda: os.environ.pop(DATABASE_URL_VARIABLE))


def assert_builds_match(actual, expected):
    (report, model), (expected_report, expected_model) = actual, expected
    assert len(model.communities.ids) > 3
    assert list(model.communities.ids) == list(expected_model.communities.ids)
    assert np.array_equal(model.item_keys, expected_model.item_keys)
    for name in "counted", "ignored", "communities", "warnings":
        assert report[name] == expected_report[name]
    for kind, metrics in (expected_report["quality"] or {}).items():
        assert report["quality"][kind]["cases"] == metrics["cases"]
        ndcg = report["quality"][kind]["blend"]["ndcg"]
        assert ndcg == pytest.approx(metrics["blend"]["ndcg"], abs=0.002)


def test_cluster_build_matches_embedded_build(shop, expected, cluster, monkeypatch):
    monkeypatch.setattr(budget, "BYTES_PER_EVENT", 1 << 40)
    actual = shop.load_build_result(shop.run_build())
    assert_builds_match(actual, expected)
    assert actual[0]["dask"] == {"parts": 3, "workers": 2}
    assert "dask" not in expected[0]
    assert expected[0]["quality"]["sessions"]["blend"]["ndcg"] > 0.1


def test_cluster_applies_the_serving_rule_across_partitions(tmp_path, cluster):
    shop = SyntheticShop(open_database(tmp_path))
    sites.save_site(shop.db, "shop", {"min_item_visitors": None, "public_paths": ["/blog/*"]})
    for item, visitor_count, from_public_key in (
        ("/five", 5, False),
        ("/four", 4, False),
        ("/four", 9, True),
        ("/blog/a", 5, True),
    ):
        views = [{"user": f"u{20 * n + 10}", "item": item} for n in range(visitor_count)]
        events.record_events(shop.site, views, from_public_key)
    _, model = shop.load_build_result(shop.run_build(**RECENT_RECIPE))
    assert {item for item in model.item_ids if item.startswith("/")} == {"/five", "/blog/a"}


def test_cluster_supports_other_mining_configs(shop, cluster):
    mining_configs = [
        {"unit": "user", "method": "cobweb"},
        {"based_on": "transitions"},
        {"unit": "query"},
    ]
    recipe = RECENT_RECIPE | {"communities": mining_configs}
    assert_builds_match(
        shop.load_build_result(shop.run_build(**recipe)), build_embedded(shop, **recipe)
    )


def test_workers_read_postgresql_by_their_own_url(shared_shop, cluster, postgres):
    shop, url = shared_shop
    with set_worker_database_url(cluster, url):
        assert_builds_match(
            shop.load_build_result(shop.run_build(**RECENT_RECIPE)),
            build_embedded(shop, **RECENT_RECIPE),
        )
    assert f"same {DATABASE_URL_VARIABLE}" in shop.run_build().error
    with set_worker_database_url(cluster, postgres.create_database()):
        assert f"same {DATABASE_URL_VARIABLE}" in shop.run_build().error
    with set_worker_database_url(cluster, f"{url}_missing"):
        error = shop.run_build().error
    assert "cannot open the database" in error
    assert "127.0.0.1" not in error


def test_build_survives_worker_loss_during_writes(tmp_path, expected, cluster, monkeypatch):
    shop = SyntheticShop(open_database(tmp_path))
    wait_for_tasks, steps = dask_backend.ClusterSession.wait_for_tasks, itertools.count()

    def wait_and_kill_worker(*arguments):
        if next(steps) == 60:
            shop.record_events([{"user": f"u{n}", "item": "a-new-one"} for n in range(600)])
            kill_most_loaded_worker(cluster)
        wait_for_tasks(*arguments)

    monkeypatch.setattr(dask_backend.ClusterSession, "wait_for_tasks", wait_and_kill_worker)
    job = shop.run_build()
    assert (job.attempt, len(cluster.workers)) == (1, 1)
    assert_builds_match(shop.load_build_result(job), expected)


def test_build_restarts_if_lost_partition_had_erased_user(tmp_path, cluster, monkeypatch):
    shop = SyntheticShop(open_database(tmp_path))

    def erase_users_and_kill_workers():
        for reader in range(10, 600, 20):
            erasure.erase_subject(shop.site, user=f"u{reader}")
        for worker in list(cluster.workers):
            cluster.kill_worker(worker.pid)
        cluster.start_missing_workers()

    call_after_loading(monkeypatch, erase_users_and_kill_workers)
    assert shop.run_build(**RECENT_RECIPE).stage == "interrupted"
    actual = shop.load_build_result(shop.resume_build())
    while queue.get_job(shop.site, shop.job.id + 1).finished is None:
        shop.resume_build()
    assert_builds_match(actual, build_embedded(shop, **RECENT_RECIPE))


def test_a_build_is_cancelled_while_it_waits_for_busy_workers(shop, cluster, monkeypatch):
    release, blockers = Event("release", cluster.client), []

    def block_workers_and_cancel():
        for address in cluster.client.nthreads():
            future = cluster.client.submit(
                lambda: Event("release").wait(), workers=[address], pure=False, priority=9
            )
            blockers.append(future)
        threading.Timer(0.3, queue.cancel_job, [shop.site, shop.job.id]).start()

    call_after_loading(monkeypatch, block_workers_and_cancel)
    try:
        assert shop.run_build().state == "cancelled"
    finally:
        release.set()
        blockers.clear()


def test_shutdown_requeues_the_build(shop, cluster, monkeypatch):
    def request_shutdown():
        runs.shutdown_event.set()

    call_after_loading(monkeypatch, request_shutdown)
    try:
        assert shop.run_build().stage == "interrupted"
    finally:
        runs.shutdown_event.clear()
    queue.cancel_job(shop.site, shop.job.id)
    assert shop.resume_build().state == "cancelled"


def test_build_fails_after_max_build_minutes(shop, cluster, monkeypatch):
    call_after_loading(
        monkeypatch, lambda: monkeypatch.setattr(budget.BuildBudget, "elapsed_seconds", 1e9)
    )
    assert "`max_build_minutes`" in shop.run_build().error


def test_recipe_that_excludes_all_events_reports_the_cause(shop, cluster):
    assert "events of other types" in shop.run_build(types=["unheard-of"]).error


def test_worker_of_another_version_is_rejected(shop, cluster, monkeypatch):
    def set_worker_version(version):
        workers = list(cluster.client.nthreads())[:1] if version == "0.0.1" else None
        cluster.client.run(lambda: setattr(coterie, "__version__", version), workers=workers)

    try:
        set_worker_version("0.0.1")
        assert "has 0.0.1. Install the same version" in shop.run_build().error
        set_worker_version(coterie.__version__)
        call_after_loading(monkeypatch, lambda: set_worker_version("0.0.2"))
        assert "has 0.0.2" in shop.run_build().error
    finally:
        set_worker_version(coterie.__version__)


def test_worker_with_another_data_directory_is_rejected(shop, cluster, tmp_path, monkeypatch):
    copy = shutil.copytree(shop.db.data_directory, tmp_path / "copy")
    locator_class = builds.cluster_usage._DatabaseLocator
    for directory in copy, tmp_path / "absent":
        with monkeypatch.context() as patch:
            original_map = dask_backend.DaskDataset.map

            def map_with_other_directory(
                dataset, function, locator, *rest, directory=directory, original_map=original_map
            ):
                assert isinstance(locator, locator_class)
                return original_map(
                    dataset, function, locator._replace(data_directory=directory), *rest
                )

            patch.setattr(dask_backend.DaskDataset, "map", map_with_other_directory)
            assert "does not have this service's database" in shop.run_build().error
    assert not (tmp_path / "absent").exists()


def test_missing_workers_or_scheduler_fail_the_build(
    shop, tmp_path, monkeypatch, short_connect_timeout
):
    with DaskCluster(tmp_path, workers=0) as dask_cluster:
        monkeypatch.setenv(SCHEDULER_VARIABLE, dask_cluster.address)
        assert "has no workers" in shop.run_build().error
    with socket.socket() as unlistening_socket:
        unlistening_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            SCHEDULER_VARIABLE, f"tcp://127.0.0.1:{unlistening_socket.getsockname()[1]}"
        )
        assert "cannot be reached" in shop.run_build().error


def test_scheduler_crash_fails_the_build(shop, tmp_path, monkeypatch, short_connect_timeout):
    with DaskCluster(tmp_path, workers=1) as dask_cluster:
        monkeypatch.setenv(SCHEDULER_VARIABLE, dask_cluster.address)
        call_after_loading(
            monkeypatch, lambda: (dask_cluster.client.close(), dask_cluster.scheduler.kill())
        )
        assert "cannot be reached" in shop.run_build().error


def test_invalid_settings_and_missing_extra_are_reported(shop, cluster, monkeypatch):
    monkeypatch.setenv(PARTITIONS_VARIABLE, "many")
    assert "must be a number" in shop.run_build().error
    monkeypatch.setenv(SCHEDULER_VARIABLE, "pigeon://127.0.0.1")
    assert "must be an address" in shop.run_build().error
    monkeypatch.delitem(sys.modules, dask_backend.__name__)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "needs the extra `dask`" in shop.run_build().error
