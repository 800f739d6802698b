from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.core.preprocessing.order import analyse_sequences
from coterie.core.preprocessing.sessions import split_sessions
from coterie.core.runtime.partitions import to_partitioned
from coterie.core.runtime.progress import NO_PROGRESS
from tests.core.sites import HOUR_MS, make_site, make_usage


def group_sessions(events, gap=HOUR_MS):
    """Return each visitor's sessions, in an order that does not depend on keys."""
    sessions = split_sessions(make_usage(events), gap, NO_PROGRESS)
    visitors = {}
    for visitor, (start, end) in zip(sessions.visitor, pairwise(sessions.starts), strict=True):
        visitors.setdefault(visitor, []).append(sessions.items[start:end].tolist())
    return sorted(sorted(visitor_sessions) for visitor_sessions in visitors.values())


def group_sessions_reference(events, gap):
    events = sorted(events, key=lambda event: event[3])
    first_user = {}
    for visitor, session, _, _ in events:
        if session not in (0, visitor):
            first_user.setdefault(session, visitor)
    visitors, last_time, gap_counts = {}, {}, {}
    for visitor, session, item, time in events:
        if visitor == session:
            visitor = first_user.get(session, visitor)
        if session == 0:
            gap_counts[visitor] = gap_counts.get(visitor, 0) + (
                time - last_time.get(visitor, time) > gap
            )
            last_time[visitor], session = time, -gap_counts[visitor]
        visitors.setdefault(visitor, {}).setdefault(session, []).append(item)
    return sorted(sorted(visitor_sessions.values()) for visitor_sessions in visitors.values())


def test_only_an_interval_longer_than_the_gap_starts_a_session():
    events = [(1, 0, 0, 0), (1, 0, 1, HOUR_MS), (1, 0, 2, 2 * HOUR_MS + 1)]
    assert group_sessions(events) == [[[0, 1], [2]]]


def test_explicit_session_is_not_split_by_a_gap():
    assert group_sessions([(1, 7, 1, 9 * HOUR_MS), (1, 7, 0, 0)]) == [[[0, 1]]]


def test_equal_times_keep_arrival_order():
    assert group_sessions([(1, 0, 2, 5), (1, 0, 0, 5), (1, 0, 1, 5)]) == [[[2, 0, 1]]]


def test_logging_in_keeps_one_session_and_one_visitor():
    assert group_sessions([(7, 7, 0, 0), (1, 7, 1, 1), (1, 8, 2, 2)]) == [[[0, 1], [2]]]


visitor_session_pairs = st.one_of(
    st.tuples(st.integers(1, 4), st.sampled_from([0, 11, 12, 13])),
    st.integers(11, 14).map(lambda session: (session, session)),
)


@given(
    st.lists(st.tuples(visitor_session_pairs, st.integers(0, 5), st.integers(0, 30)), max_size=40)
)
def test_partitioned_sessions_match_the_reference_implementation(rows):
    events = [(*keys, item, time) for keys, item, time in rows]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("coterie.core.preprocessing.sessions.EVENTS_PER_PARTITION", 6)
        assert group_sessions(events, gap=4) == group_sessions_reference(events, gap=4)


def compute_recency_exponent(sessions, step_ms):
    usage, items = make_site(sessions, step_ms=step_ms)
    return analyse_sequences(
        to_partitioned(split_sessions(usage, HOUR_MS, NO_PROGRESS)), items.in_catalogue, NO_PROGRESS
    ).recency_exponent


def test_recency_exponent_is_high_only_for_timed_link_following():
    random = np.random.default_rng(0)
    links = random.integers(200, size=(200, 4))
    walks, unordered_sessions = [], []
    for _ in range(2000):
        walk = [random.integers(200)]
        for _ in range(5):
            walk.append(random.choice(links[walk[-1]]))
        walks.append([str(page) for page in walk])
        unordered_sessions.append(
            [str(page) for page in random.integers(20) * 10 + random.permutation(10)[:6]]
        )
    assert compute_recency_exponent(walks, step_ms=1000) > 1.5
    assert compute_recency_exponent(unordered_sessions, step_ms=1000) < 0.1
    assert compute_recency_exponent(walks, step_ms=0) == 0
