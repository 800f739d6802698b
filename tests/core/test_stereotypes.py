import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.analysis.stereotypes import AttributeValue, ValueRange, find_stereotype


def find_traits(members, others, alpha=0.15):
    """Return the traits of one attribute, given each user's value."""
    inside, outside = ([{"x": value} for value in group] for group in (members, others))
    return find_stereotype(inside, inside + outside, alpha)


def test_a_value_needs_ten_users():
    assert find_traits(["a"] * 9 + ["b"], ["b"] * 90) == []
    assert [trait.value.raw for trait in find_traits(["a"] * 10, ["b"] * 90)] == ["a"]


@given(*[st.integers(0, 60)] * 4)
def test_counts_are_rounded_to_tens(matching, others, matching_outside, others_outside):
    traits = find_traits(
        ["a"] * matching + [[]] * others, ["a"] * matching_outside + [[]] * others_outside, alpha=0
    )
    for trait in traits:
        user_count = matching + others + matching_outside + others_outside
        assert matching / (matching + others) > (matching + matching_outside) / user_count
        assert trait.user_count % 10 == 0
        assert abs(trait.user_count - matching) <= 5
        assert round(trait.user_count / trait.share) % 10 == 0


def test_rounding_hides_a_few_exceptions():
    assert find_traits(["a"] * 38 + ["b"] * 2, ["b"] * 60) == find_traits(["a"] * 40, ["b"] * 60)


def test_true_differs_from_1_and_few_distinct_numbers_are_categorical():
    assert [trait.value for trait in find_traits([True] * 20, [1] * 80)] == [
        AttributeValue(True, True)
    ]
    assert [trait.value for trait in find_traits([2] * 20, [1, 3] * 40)] == [
        AttributeValue(2, False)
    ]


def test_both_tails_of_a_numeric_attribute_can_be_traits():
    traits = find_traits([*range(20), *range(80, 100)], range(20, 80))
    assert {trait.value for trait in traits} == {
        ValueRange(-math.inf, 20),
        ValueRange(80, math.inf),
    }


def test_range_bounds_are_rounded():
    salaries = [20_017 + 1_003 * step for step in range(100)]
    assert [trait.value for trait in find_traits(salaries[80:], salaries[:80])] == [
        ValueRange(100_000, math.inf)
    ]


def test_a_mostly_zero_attribute_has_a_positive_range():
    [trait] = find_traits(range(1, 21), [0] * 180)
    assert 0 < trait.value.low <= 1
    assert (trait.share, trait.overall_share) == (1, pytest.approx(0.1))
