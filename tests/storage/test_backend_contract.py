"""The contract that both backends satisfy. `--postgres` runs it on PostgreSQL."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from coterie.core.ingestion.records.events import build_event_batch
from coterie.service import items
from coterie.storage.repositories import aliases, events, id_mapping, memberships, sites, users
from coterie.storage.repositories.id_mapping import IdKind

EDGE_CASE_IDS = ["B", "a", "é", "a b", "'); --", '"\\', "{1,2}", "?1 $1 user", "null", "007", "😀"]
EDGE_CASE_IDS.append("x" * 1024)


@pytest.fixture
def site(db):
    return sites.find_site(db, "default")


def test_statements_reach_the_database_unchanged(db):
    literal = "user ? $1 min(a, b) group_concat(x)"
    assert db.fetch_all(f"SELECT '{literal}', $2, $1, $2", (1, "b")) == [(literal, "b", 1, "b")]


@pytest.mark.parametrize("numbers", [[], [0], [2**63 - 1, -5, 2**62 - 1, -5]])
def test_integer_arrays_round_trip(db, numbers):
    [array] = db.fetch_arrays(("value",), "json_each($1)", (str(numbers),))
    assert array.tolist() == numbers


def test_json_extract_returns_integers_and_booleans(db):
    document = '{"a": {"yes": true, "no": false}, "number": 120}'
    paths = "a.yes", "a.no", "number", "missing"
    values = [db.fetch_value(f"SELECT json_extract($1, '$.{path}')", (document,)) for path in paths]
    assert values == [1, 0, 120, None]


def test_ids_round_trip_and_sort_by_bytes(site):
    with site.transaction():
        keys = id_mapping.intern_ids(site, IdKind.ITEM, [*EDGE_CASE_IDS, "", "a"]).tolist()
    assert keys[-2:] == [0, keys[1]]
    assert list(id_mapping.read_keys_by_id(site, IdKind.ITEM).items()) == sorted(
        zip(EDGE_CASE_IDS, keys, strict=False), key=lambda pair: pair[0].encode()
    )


def test_an_exception_rolls_back_the_transaction(site):
    with pytest.raises(KeyError), site.transaction():
        id_mapping.intern_ids(site, IdKind.USER, ["ada"])
        raise KeyError
    assert id_mapping.read_keys_by_id(site, IdKind.USER) == {}
    assert id_mapping.count_ids(site) == (0, 0)


@pytest.mark.parametrize("batch_size", [7, 700])
def test_concurrent_writers_store_each_event_once(site, batch_size):
    rng = np.random.default_rng(batch_size)
    samples = [rng.choice(3 * batch_size, batch_size, replace=False).tolist() for _ in range(8)]

    def post_events(numbers):
        records = [
            {"user": f"u{n % 50}", "item": f"i{n}", "type": "view", "time": n} for n in numbers
        ]
        with site.transaction():
            return events.add_events(site, build_event_batch(records), 0)

    with ThreadPoolExecutor(4) as pool:
        accepted = sum(pool.map(post_events, samples))
    stored = np.concatenate([page["time"] for page in events.iterate_event_pages(site)])
    assert sorted(stored) == sorted(set().union(*samples))
    assert accepted == len(stored) == sites.find_site(site.db, site.name).events


def test_an_item_url_may_exceed_the_alias_limit(site):
    path = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(120))
    items.save_items(site, [{"id": "long", "url": f"/{path}"}, {"id": "short", "url": "/s"}])
    assert aliases.count_listed(site, ["long", "/s", "/t"]) == 2


def test_a_chosen_community_may_have_many_features(site):
    features = [hashlib.sha256(bytes([n])).hexdigest() for n in range(200)]
    with site.transaction():
        for user in "ada", "bob":
            memberships.add_choice(site, user, "c1", features, True)
    choices = memberships.list_user_choices(site, "ada")
    assert choices == memberships.list_user_choices(site, "bob") != []


def test_no_site_has_a_name_with_nul(db):
    assert sites.find_site(db, "default\0") is None


def test_a_users_attributes_are_merged_in_order(site):
    changes = [
        {"attributes": {"a": 1, "b": [2]}, "discoverable": True},
        {"attributes": {"a": None}},
    ]
    with site.transaction():
        users.upsert_users(site, [{"user": "ada"} | change for change in changes])
    assert users.read_user(site, "ada") == {
        "user": "ada",
        "discoverable": True,
        "attributes": {"b": [2]},
    }
    with site.transaction():
        users.upsert_users(site, [{"user": "ada", "attributes": None, "discoverable": None}])
    assert users.read_user(site, "ada") == {"user": "ada", "discoverable": False, "attributes": {}}
