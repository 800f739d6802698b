import json
import random
from collections import Counter

import pytest

from coterie.cli.demo import synthetic
from tests.client import SiteClient, get_ids

VISITOR = {"items": ["black-holes", "croissants"]}
_rng = random.Random(3)
ITEMS = {
    item["id"]: item
    | {
        "attributes": {
            "price": _rng.randint(1, 40),
            "brand": _rng.choice(["Ace", "Bell", "Cole"]),
            "tags": _rng.sample(["new", "sale", "eco"], _rng.randint(0, 2)),
        }
    }
    for item in synthetic.generate_items()
}


def create_shop(service):
    site = SiteClient(service)
    site.post("/items", list(ITEMS.values()))
    site.post("/events", list(synthetic.generate_events(1_768_550_400)))
    site.post("/events", [{"user": user, "item": "unlisted"} for user in "ab"])
    site.run_build()
    return site


@pytest.fixture(scope="module")
def shop(service):
    return create_shop(service)


def get_ranked_ids(site, **parameters):
    return get_ids(site.post("/recommendations", VISITOR | parameters)["items"])


def get_ids_by_query_string(site, route, **parameters):
    encoded = {k: json.dumps(v) if isinstance(v, dict) else v for k, v in parameters.items()}
    return get_ids(site.get(route, **encoded)["items"])


@pytest.mark.parametrize(
    ("parameters", "is_match"),
    [
        ({"filter": {"brand": "ace"}}, lambda _, attributes: attributes["brand"] == "Ace"),
        (
            {"filter": {"tags": ["sale", "eco"]}},
            lambda _, attributes: {"sale", "eco"} & {*attributes["tags"]},
        ),
        (
            {"filter": {"price": {"min": 10, "max": 20}, "brand": ["Bell", "Cole"]}},
            lambda _, attributes: 10 <= attributes["price"] <= 20 and attributes["brand"] != "Ace",
        ),
        (
            {"topic": ["Sport", "Food > Drinks"]},
            lambda path, _: "Sport" in path or "Drinks" in path,
        ),
        ({"catalogue_only": True}, lambda *_: True),
    ],
)
def test_filter_returns_exactly_the_matching_items_on_every_route(shop, parameters, is_match):
    expected = {
        i for i, item in ITEMS.items() if is_match(item["categories"][0], item["attributes"])
    }
    assert set(get_ranked_ids(shop, limit=100, **parameters)) == expected - {*VISITOR["items"]}
    assert len(get_ranked_ids(shop, limit=5, **parameters)) == 5
    for route in "/popular", "/trending":
        assert set(get_ids_by_query_string(shop, route, limit=100, **parameters)) == expected
    for kind in "together", "similar":
        result = get_ids_by_query_string(
            shop, "/related", item="falafel", kind=kind, limit=100, **parameters
        )
        assert set(result) == expected - {"falafel"}


def test_filters_reflect_catalogue_changes_immediately(service):
    shop, parameters = create_shop(service), {"filter": {"stock": {"min": 1}}}
    assert get_ranked_ids(shop, **parameters) == []
    shop.post("/items", [{"id": i, "attributes": {"stock": 2}} for i in ("falafel", "brand-new")])
    assert set(get_ranked_ids(shop, **parameters)) == {"falafel", "brand-new"}
    shop.post("/items", {"id": "falafel", "attributes": {"stock": 0}})
    assert get_ranked_ids(shop, **parameters) == ["brand-new"]


def test_excluded_items_are_replaced(shop):
    top_ids = get_ranked_ids(shop, limit=3)
    result = get_ranked_ids(shop, exclude=[*top_ids, "unknown"])
    assert len(result) == 10
    assert not {*top_ids} & {*result}


def test_boost_reorders_only_the_selected_items(shop):
    unboosted, cheap = get_ranked_ids(shop, limit=100), {"price": {"max": 10}}
    boosted = get_ranked_ids(shop, limit=100, boost=[{"filter": cheap, "by": 100}])
    expensive = [
        item
        for item in unboosted
        if ITEMS.get(item, {}).get("attributes", {}).get("price", 99) > 10
    ]
    assert [item for item in boosted if item in expensive] == expensive
    assert unboosted[0] in expensive or unboosted[1] in expensive
    assert not {*boosted[:2]} & {*expensive}
    demoted = get_ids_by_query_string(
        shop, "/popular", limit=100, boost={"topic": "Science", "by": 0.01}
    )
    assert all(ITEMS[item]["categories"][0][0] != "Science" for item in demoted[:40])


def iterate_pages(site, on_page=lambda _: None, **parameters):
    response = {"next": True}
    while response["next"]:
        response = site.post("/recommendations", VISITOR | parameters)
        yield get_ids(response["items"])
        on_page(response)
        parameters["cursor"] = response["next"]


def test_pages_concatenate_to_the_full_ranking(shop):
    assert [item for page in iterate_pages(shop, limit=7) for item in page] == get_ranked_ids(
        shop, limit=100
    )


def test_clicks_between_pages_repeat_and_skip_nothing(service):
    shop = create_shop(service)

    def post_click(response):
        shop.post(
            "/events", [{"user": "me", "item": item} for item in get_ids(response["items"])[:1]]
        )

    returned = [
        item for page in iterate_pages(shop, post_click, user="me", limit=9) for item in page
    ]
    assert sorted(returned) == sorted({*ITEMS, "unlisted"} - {*VISITOR["items"]})


def test_max_per_topic_limits_each_page_and_drops_no_item(shop):
    first, *later = iterate_pages(shop, limit=8, max_per_topic=2, catalogue_only=True)
    assert len(first) == 8
    assert first[0] == get_ranked_ids(shop)[0]
    for page in first, *later:
        assert max(Counter(ITEMS[item]["categories"][0] for item in page).values(), default=0) <= 2
    assert len({*first, *(item for page in later for item in page)}) == 56


def test_candidates_are_reordered_and_all_kept(shop):
    results = ["not-ours", "bikepacking", "rye-loaves", "gravel-bikes"]
    result = get_ids(
        shop.post("/recommendations", {"items": ["croissants"], "candidates": results})["items"]
    )
    assert (result[0], result[-1], len(result)) == ("rye-loaves", "not-ours", 4)
    assert (
        get_ids(shop.post("/recommendations", {"candidates": results[1:]})["items"]) == results[1:]
    )


def test_unknown_candidates_are_paged_and_excluded_too(shop):
    candidates = ["n1", "falafel", "n2", "n3", "n4", "n5"]
    result = iterate_pages(shop, items=["n2"], candidates=candidates, limit=2)
    assert list(result) == [["falafel", "n1"], ["n3", "n4"], ["n5"]]


def test_requested_item_fields_are_returned(shop):
    (item,) = shop.get("/recommendations", limit=1, fields=["attributes", "categories"])["items"]
    assert item["attributes"] == ITEMS[item["id"]]["attributes"]


def test_seen_filters_allow_repeat_recommendations(site):
    site.post("/items", [{"id": item} for item in ("milk", "tea", "jam")])
    events = [
        ("milk", "purchase", {"time": 1_700_000_000}),
        ("tea", "purchase", {}),
        ("jam", "view", {}),
    ]
    site.post(
        "/events",
        [{"user": "a", "item": i, "type": kind} | time_field for i, kind, time_field in events],
    )

    def get_recommended_ids(**parameters):
        return set(get_ids(site.get("/recommendations", user="a", **parameters)["items"]))

    assert get_recommended_ids() == set()
    assert get_recommended_ids(seen_within="14d") == {"milk"}
    assert get_recommended_ids(seen_types="Purchase") == {"jam"}
    assert get_recommended_ids(seen_types="purchase", seen_within="14d") == {"milk", "jam"}


@pytest.mark.parametrize(
    ("parameters", "field"),
    [
        ({"filter": {"price": {"over": 3}}}, "filter.price"),
        ({"filter": {"price": {"min": "3"}}}, "filter.price"),
        ({"filter": "price>3"}, "filter"),
        ({"boost": [{"by": 2}]}, "boost[0]"),
        ({"cursor": "é!"}, "cursor"),
        ({"fields": ["hidden"]}, "fields[0]"),
    ],
)
def test_error_names_the_invalid_option(shop, parameters, field):
    assert field in shop.expect_error("POST", "/recommendations", parameters)
    shop.expect_error("POST", "/recommendations", {"topic": "Nothing"}, status=404)


def test_optional_fields_are_absent_unless_requested(shop):
    (item,) = shop.get("/recommendations", limit=1)["items"]
    assert item.keys() == {"id", "title", "url", "score", "source", "community", "because"}
    assert "via" not in shop.get("/topics")["topics"][0]
    assert "best_match" not in shop.get("/themes")["themes"][0]
    assert shop.get("/communities")["communities"][0]["best_match"] is None
