"""Test sites from literal sessions, and sites with planted communities."""

import numpy as np

from coterie.core.model.schema import get_community_features
from coterie.core.model.validation import validate_model
from coterie.core.preprocessing.events import EventLog, find_logins, resolve_visitors
from coterie.core.preprocessing.profiles import UserProfiles
from coterie.core.preprocessing.servable import ServingRule
from coterie.core.serving.serving_model import build_serving_model
from coterie.core.training.inputs import BuildItems
from coterie.core.training.pipeline import build_model

HOUR_MS = 3_600_000


def make_usage(events):
    """Return an event log of (visitor, session, item, time) rows, in order of arrival."""
    visitor, session, item, time = np.array(events, np.int64).reshape(-1, 4).T
    columns = {
        "visitor": visitor,
        "session": session,
        "time": time,
        "arrival": np.arange(len(item)),
    }
    columns["visitor"] = resolve_visitors(find_logins(columns), columns)
    return EventLog(item=item.astype(np.int32), **columns)


def make_site(sessions, catalogue=None, users=None, step_ms=0):
    """Return the event log and the items of `sessions`, each a sequence of item ids.

    `catalogue` maps ids to category paths like "a/b"; by default every used item is listed.
    `users` gives each session's user index; by default each has its own visitor.
    """
    used_ids = {item for session in sessions for item in session}
    catalogue = dict.fromkeys(used_ids, ()) if catalogue is None else catalogue
    ids = sorted(used_ids | set(catalogue))
    item_indexes = {item: index for index, item in enumerate(ids)}
    events = [
        (10**6 + (users[index] if users else index), index + 1, item_indexes[item], step * step_ms)
        for index, session in enumerate(sessions)
        for step, item in enumerate(session)
    ]
    return make_usage(events), BuildItems(
        keys=np.arange(len(ids)) + 100,
        ids=ids,
        in_catalogue=np.array([item in catalogue for item in ids], np.bool_),
        categories=[[tuple(path.split("/")) for path in catalogue.get(item, ())] for item in ids],
        rule=ServingRule(min_visitors=2),
    )


def make_profiles(interests):
    """Return profiles in which the visitor of session n declares `interests[n]`."""
    names = sorted({name for names in interests for name in names})
    pairs = [
        (10**6 + user, names.index(name))
        for user, declared in enumerate(interests)
        for name in declared
    ]
    user, interest = np.array(pairs, np.int64).reshape(-1, 2).T
    return UserProfiles(user, interest.astype(np.int32), names)


def make_model(sessions, minings=None, profiles=(), **options):
    usage, items = make_site(sessions, **options)
    model = build_model(usage, items, minings, HOUR_MS, lambda *_: None, make_profiles(profiles))
    validate_model(model)
    return model


def make_serving_model(model, hidden=()):
    return build_serving_model(
        model, np.array([item not in hidden for item in model.item_ids], np.bool_)
    )


def get_item_indexes(model, items):
    return np.array([model.item_ids.index(item) for item in items], np.int32)


def get_item_ids(model, items):
    return [model.item_ids[item] for item in items]


def get_topic_path(model, topic):
    return "/".join(
        model.topics.labels[ancestor] for ancestor in model.topics.ancestors.get_row(topic)[0]
    )


def get_feature_name(model, feature):
    """Return a feature's name, which for a transition is its two item ids concatenated."""
    kind, index = model.vocabulary.layout.locate_feature(feature)
    if kind == "topics":
        return get_topic_path(model, index)
    if kind == "interests":
        return model.vocabulary.interest_names[index]
    return "".join(get_item_ids(model, model.vocabulary.components.get_row(feature)[0]))


def get_feature_names(model, features):
    return [get_feature_name(model, feature) for feature in features]


def get_feature_sets(model):
    return [
        frozenset(get_feature_names(model, get_community_features(model, community)[0]))
        for community in range(len(model.communities.ids))
    ]


def generate_planted_sessions(
    seed, groups=8, size=6, overlap=0, strays=30, sessions=1500, keep=0.6, noise=1.0
):
    """Return item groups, and sessions that each have part of a group and some random items."""
    random = np.random.default_rng(seed)
    stride = size - overlap
    items = [f"i{index:04}" for index in range(groups * stride + overlap + strays)]
    planted_groups = [items[group * stride : group * stride + size] for group in range(groups)]
    item_lists = [
        [item for item in planted_groups[random.integers(groups)] if random.random() < keep]
        + [items[index] for index in random.integers(len(items), size=random.poisson(noise))]
        for _ in range(sessions)
    ]
    return [frozenset(group) for group in planted_groups], item_lists
