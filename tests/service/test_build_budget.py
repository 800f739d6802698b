import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from coterie.service import sites
from coterie.service.imports import import_jobs
from coterie.service.jobs import queue
from coterie.service.jobs.runs import JobFailedError
from coterie.service.training import budget as build_budget
from coterie.service.training import builds
from coterie.service.training.budget import MEMORY_VARIABLE, BuildBudget
from coterie.service.worker import dispatch
from coterie.storage.system.memory import get_available_bytes


@pytest.fixture
def build(db):
    """Builds a site of 40,000 events, and gives the ended job."""
    sites.save_site(db, "shop", {})
    rows = (f"u{n // 4},i{n % 40}\n" for n in range(40_000))
    import_jobs.enqueue_import(
        sites.get_site(db, "shop"), {"kind": "events"}, [f"user,item\n{''.join(rows)}".encode()]
    )
    dispatch.run_next_job(db)

    def run(recipe=(), **settings):
        sites.save_site(db, "shop", settings)
        job = builds.enqueue_build(sites.get_site(db, "shop"), dict(recipe, activate=True))
        dispatch.run_next_job(db)
        return queue.get_job(sites.get_site(db, "shop"), job.id)

    return run


def test_a_build_with_too_many_events_for_its_memory_stops_before_it_mines(build, monkeypatch):
    monkeypatch.setenv(MEMORY_VARIABLE, "1")
    job = build()
    assert job.state == "failed"
    for words in "1 MB", "'loading'", "`since` or `types`", f"raise {MEMORY_VARIABLE}":
        assert words in job.error
    monkeypatch.delenv(MEMORY_VARIABLE)
    assert build().result["model"] == 1


@pytest.mark.parametrize("recipe", [{"since": "2099-01-01"}, {"types": ["purchase"]}])
def test_events_that_the_recipe_leaves_out_are_not_held_against_it(build, monkeypatch, recipe):
    monkeypatch.setattr(build_budget, "BYTES_PER_EVENT", 1 << 40)
    assert "memory" in build().error
    assert "No event is left" in build(recipe).error


def test_a_build_stops_at_the_time_that_its_site_allows(build, monkeypatch):
    ticks = itertools.count(step=10)
    monkeypatch.setattr(build_budget, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    assert "`max_build_minutes`" in build(max_build_minutes=1).error
    assert build(max_build_minutes=10_000).state == "succeeded"


def test_memory_that_is_taken_counts_against_what_was_free(monkeypatch):
    monkeypatch.setattr(build_budget, "get_available_bytes", lambda: 100 << 20)
    budget = BuildBudget(60)
    budget.check_limits("graph")
    taken = np.ones(200 << 20, np.uint8)
    with pytest.raises(JobFailedError, match=r"60 MB.*give Coterie more memory"):
        budget.check_limits("graph")
    del taken


@pytest.mark.parametrize("value", ["4G", "0", "-1"])
def test_a_memory_limit_that_is_no_number_is_refused(monkeypatch, value):
    monkeypatch.setenv(MEMORY_VARIABLE, value)
    with pytest.raises(JobFailedError, match="must be a number of megabytes"):
        BuildBudget(60)


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/app\n",
            "sys/fs/cgroup/pod/app/memory.max": "max\n",
            "sys/fs/cgroup/pod/memory.max": "5000\n",
            "sys/fs/cgroup/pod/memory.stat": "anon 2000\nfile 2900\n",
        },
        {
            "proc/self/cgroup": "5:cpu,cpuacct:/docker/f0\n4:memory:/docker/f0\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "5000\n",
            "sys/fs/cgroup/memory/memory.stat": "rss 1\ntotal_cache 2900\ntotal_rss 2000\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_free_memory_is_that_of_the_tightest_cgroup_with_its_cache_counted_free(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert get_available_bytes(tmp_path) == 3000
