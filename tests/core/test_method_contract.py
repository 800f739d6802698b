"""The contract of a community method. Every registered method, and a toy one, must pass it."""

from dataclasses import fields, replace

import numpy as np
import pytest

from coterie.core.communities.assignment.matching import VisitorFeatures, assign_communities
from coterie.core.communities.assignment.overrides import apply_membership_overrides
from coterie.core.communities.membership import get_member_keys
from coterie.core.communities.registry import METHODS
from coterie.core.model.recipe import MiningConfig
from coterie.core.model.validation import validate_model
from coterie.core.runtime.partitions import LocalDataset
from coterie.core.training.pipeline import build_model
from coterie.storage.files import model_file
from tests.core.sites import (
    HOUR_MS,
    generate_planted_sessions,
    get_feature_sets,
    get_item_indexes,
    make_model,
    make_serving_model,
    make_site,
)
from tests.core.toy_method import COMPONENTS

GROUPS, SESSIONS = generate_planted_sessions(seed=0, groups=5, sessions=600, keep=0.7, noise=0.5)


class CancelledError(Exception):
    pass


@pytest.fixture(scope="module", params=[*METHODS.values(), COMPONENTS], ids=lambda m: m.name)
def method(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(METHODS, request.param.name, request.param)
        yield request.param


@pytest.fixture(scope="module")
def model(method):
    return make_model(SESSIONS, [MiningConfig(method.name)])


def summarise_communities(model):
    """Return the mining output that must be bit-identical between equivalent builds."""
    communities = model.communities
    members = [get_member_keys(model, community) for community in range(len(communities.ids))]
    arrays = communities.size, communities.parent, communities.utility, communities.features
    return communities.ids, arrays, members, model.report["communities"]


def compute_jaccard(first, second):
    return len(first & second) / len(first | second)


def test_parameters_are_optional_fields_of_the_configuration(method):
    defaults = {field.name: field.default for field in fields(MiningConfig)}
    assert all(defaults[parameter.name] is None for parameter in method.parameters)
    assert method.has_parameter(method.sweep_parameter.name)


def test_planted_groups_are_recovered(model):
    feature_sets = get_feature_sets(model)
    for group in GROUPS:
        assert max(compute_jaccard(group, features) for features in feature_sets) >= 0.8


def test_a_visitor_is_assigned_to_the_community_of_their_group(model):
    serving_model, feature_sets = make_serving_model(model), get_feature_sets(model)
    for group in GROUPS:
        visitor = VisitorFeatures(get_item_indexes(model, sorted(group)[:4]))
        visitor = apply_membership_overrides(serving_model, visitor)
        (community,) = assign_communities(serving_model, visitor, 1).communities
        assert compute_jaccard(group, feature_sets[community]) >= 0.8


def test_the_result_is_deterministic(method, model):
    rebuilt = make_model(SESSIONS, [MiningConfig(method.name)])
    np.testing.assert_equal(summarise_communities(rebuilt), summarise_communities(model))


def test_the_resolved_configuration_reproduces_the_result(model):
    rebuilt = make_model(SESSIONS, [model.mining_results[0].config])
    np.testing.assert_equal(summarise_communities(rebuilt), summarise_communities(model))


@pytest.mark.parametrize("partition_count", [2, 5])
def test_partitioning_does_not_change_the_result(method, model, partition_count):
    events, items = make_site(SESSIONS)
    # The last partition is empty.
    partitions = [events.visitor % partition_count == n for n in range(partition_count + 1)]
    dataset = LocalDataset([events.select(mask) for mask in partitions])
    rebuilt = build_model(dataset, items, [MiningConfig(method.name)], HOUR_MS, lambda *_: None)
    np.testing.assert_equal(summarise_communities(rebuilt), summarise_communities(model))


def test_sizes_agree_with_members(model):
    sizes = model.communities.size.tolist()
    assert sizes == sorted(sizes, reverse=True)
    assert sizes == [get_member_keys(model, community)[1].sum() for community in range(len(sizes))]
    assert sizes[-1] > 0


def test_the_curve_contains_the_reported_quality(method, model):
    (report,) = model.report["communities"]
    parameter = method.sweep_parameter.name
    (point,) = (point for point in report["curve"] if point[parameter] == report[parameter])
    assert point == {name: report[name] for name in point}


def test_only_flat_communities_have_themes_and_no_parents(method, model):
    communities = model.communities
    if method.is_hierarchical:
        assert not len(model.themes.columns)
        has_parent = communities.parent >= 0
        parent_sizes = communities.size[communities.parent[has_parent]]
        assert (parent_sizes >= communities.size[has_parent]).all()
    else:
        assert set(model.themes.columns) == set(range(len(communities.ids)))
        assert (communities.parent == -1).all()


def test_the_model_file_round_trips(model, tmp_path):
    model_file.write_model(tmp_path / "1.model", model)
    loaded = model_file.read_model(tmp_path / "1.model")
    validate_model(loaded)
    np.testing.assert_equal(loaded, model)


def test_mining_can_be_cancelled(method, monkeypatch):
    def raise_cancelled(*_):
        raise CancelledError

    def mine_with_cancellation(mining, space, progress):
        return method.mine(mining, space, replace(progress, callback=raise_cancelled))

    monkeypatch.setitem(METHODS, method.name, replace(method, mine=mine_with_cancellation))
    with pytest.raises(CancelledError):
        make_model(SESSIONS, [MiningConfig(method.name)])


@pytest.mark.parametrize(
    ("sessions", "options"),
    [
        pytest.param(["a", "b"], {"catalogue": {"z": ()}}, id="no_servable_item_is_used"),
        pytest.param(["a"], {}, id="one_event"),
        pytest.param(["ab"] * 9 + ["cd"] * 9, {"users": [1] * 18}, id="one_visitor"),
    ],
)
def test_input_without_shared_patterns_gives_a_warning(method, sessions, options):
    model = make_model(sessions, [MiningConfig(method.name)], **options)
    assert not any(get_feature_sets(model))
    assert model.report["communities"][0]["count"] == 0
    assert any("No communities of items" in warning for warning in model.report["warnings"])
