from benchmarks import model_swaps
from benchmarks.crash_recovery import CrashTrial


def test_kills_at_random_moments_lose_nothing(tmp_path):
    trial = CrashTrial(tmp_path / "data", seed=1)
    trial.run_kills(kills=3)
    assert trial.violations == []
    assert (
        trial.counts["acknowledged events"] and trial.counts["imports"] and trial.counts["builds"]
    )


def test_no_read_fails_while_models_are_swapped(service):
    assert model_swaps.count_read_statuses(service, builds=5).keys() == {200}
