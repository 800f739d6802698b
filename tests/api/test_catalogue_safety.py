"""Hidden and deleted items, files of the wrong kind, and replacing the catalogue."""

import re

import pytest

from tests.client import get_ids, walk_topics


def add_views(site, item_ids):
    site.add_sessions([item_ids] * 6)


def get_served(site):
    return set(get_ids(site.get("/recommendations", limit=100)["items"]))


def get_catalogue(site):
    return {item["id"]: item for item in site.get("/items", limit=1000)["items"]}


def remove_item(site, method, item_id):
    if method == "hide":
        site.post("/items", {"id": item_id, "hidden": True})
    else:
        assert site.send("DELETE", "/items", id=item_id).body == {"deleted": 1}


def get_import_error(site, content, **options):
    return site.expect_error("POST", "/imports", content.encode(), wait=60, **options)


@pytest.mark.parametrize("method", ["hide", "delete"])
def test_url_variants_of_a_removed_item_are_not_served(site, method):
    variants = {"/p/1/", "/p/1?variant=2", "/P/1", "https://www.shop.example/p/1/#top"}
    others = {"/p/10", "/p/1/reviews", "https://other.example/p/1"}
    site.post("/items", {"id": "one", "title": "One", "url": "https://shop.example/p/1"})
    add_views(site, ["/p/1", *variants, *others])
    site.run_build()
    assert get_served(site) == {"one"} | variants | others
    remove_item(site, method, "one")
    assert get_served(site) == others
    site.run_build()
    assert get_served(site) == others
    site.post("/items", {"id": "one", "title": "One", "hidden": False})
    assert get_served(site) >= variants | others


def test_hiding_a_script_url_or_the_root_keeps_different_pages(site):
    others = {"/index.php?id=2", "/index.php?id=11", "/?p=7", "/about", "/watch?v=abc"}
    add_views(site, ["/", "/index.php?id=1", "/index.php?id=1&lang=de", "/watch", *others])
    site.run_build()
    for item_id in "/index.php?id=1", "/", "/watch":
        remove_item(site, "hide", item_id)
    assert get_served(site) == others


def get_label_words(site):
    topics = walk_topics(site.get("/topics")["topics"])
    return set(re.findall(r"\w+", " ".join(" ".join(entry["path"]) for entry in topics).lower()))


@pytest.mark.parametrize("method", ["hide", "delete"])
def test_words_of_removed_items_leave_learned_labels(site, method):
    subjects = {"tea": "tea leaf brew", "bike": "bike wheel chain", "rose": "rose garden soil"}
    items = [
        {"id": f"{name}-{index}", "title": title}
        for name, title in subjects.items()
        for index in range(8)
    ]
    private_ids = get_ids(items[:6])
    for item in items[:6]:
        item |= {"title": "zephyr tea", "text": "zephyr zephyr zephyr leaf brew"}
    site.post("/items", items)
    add_views(site, ["tea-7", "bike-0"])
    site.run_build()
    assert "zephyr" in get_label_words(site)
    for item_id in private_ids:
        remove_item(site, method, item_id)
    assert "zephyr" not in get_label_words(site) != set()
    site.run_build()
    assert "zephyr" not in get_label_words(site) != set()


def test_the_category_of_a_hidden_item_does_not_label_a_visible_one(site):
    site.post(
        "/items",
        [
            {"id": "a", "title": "Copper kettle", "categories": [["Zephyr"]]},
            {"id": "b", "title": "Copper kettle lid"},
            {"id": "c", "title": "Rose seeds", "categories": [["Garden"]]},
        ],
    )
    add_views(site, ["b", "c"])
    site.run_build()
    assert get_label_words(site) == {"zephyr", "garden"}
    remove_item(site, "hide", "a")
    assert get_label_words(site) == {"other", "garden"}
    site.run_build()
    assert get_label_words(site) == {"garden"}


def test_a_partial_update_does_not_republish_a_deleted_item(site):
    site.post("/items", [{"id": name, "title": name} for name in "ab"])
    remove_item(site, "delete", "a")
    for dry_run in "true", "false":
        result = site.import_file("id,stock\na,3\na,\nb,4\n", kind="items", dry_run=dry_run)
        assert (result["accepted"], result["ignored"]) == (1, {"deleted_item": 2})
    update = {"id": "a", "attributes": {"stock": 3}, "hidden": False}
    assert site.post("/items", update) == {"accepted": 0, "ignored": 1}
    assert get_served(site) == get_catalogue(site).keys() == {"b"}
    site.import_file("id,title,stock\na,Again,\na,,5\n", kind="items")
    assert get_catalogue(site)["a"]["attributes"] == {"stock": 5}


ORDERS = "id,order_id,customer_id,sku,name,unit_price,quantity\n1,2001,c7,tea,Tea,4.5,2\n"
FILES = [
    ("events", ORDERS),
    ("events", '{"id": "e1", "user": "ada", "item": "tea"}\n'),
    ("events", '192.0.2.1 - - [01/Jul/2026:00:00:01 +0000] "GET /a HTTP/1.1" 200 9\n'),
    ("items", "sku,title,category,price\ntea,Tea,Drinks > Tea,4.5\n"),
    ("items", '{"id": "tea", "title": "Tea"}\n'),
    ("taxonomy", "id,category,subcategory\n1,Drinks,Tea\n"),
    ("taxonomy", "Drinks > Tea\nDrinks > Coffee\n"),
]


@pytest.mark.parametrize(("kind", "content"), FILES)
def test_a_file_of_another_kind_is_refused(site, kind, content):
    for other in {"events", "items", "taxonomy"} - {kind}:
        assert f"Import it with `kind={kind}`" in get_import_error(site, content, kind=other)
    assert site.get_counts()["catalogue"] == site.get_counts()["events"] == 0
    assert site.import_file(content, kind=kind)["accepted"]


def create_table(header):
    return f"{header}\n{','.join('x' for _ in header.split(','))}\n"


@pytest.mark.parametrize(
    "header",
    [
        "id,customer_id,product_name,price,quantity,order_date",
        "id,customer_id,total,created_at",
        "id,user_id,total,created_at",
        "id,customer_name,title,price,date",
        "id,email,sku,title,price,quantity,date",
        "id,name,email,billing_city,total",
        "sku,buyer,quantity,date",
        "ip,item_id,title,time",
    ],
)
def test_an_order_export_without_an_order_id_is_refused(site, header):
    for kind in "items", "taxonomy":
        assert "`kind=events`" in get_import_error(site, create_table(header), kind=kind)


@pytest.mark.parametrize(
    "header",
    [
        "sku,name,price,quantity,created_at",
        "sku,name,price,billing_period,quantity",
        "sku,name,price,ip,release_date",
        "id,title,user_id,price,quantity,created_at",
        "id,title,email,created_at",
        "id,title,customer,date",
        "id,title,session,date,price",
        "sku,title,customer_rating,min_order_quantity,date",
    ],
)
def test_a_catalogue_with_columns_like_those_of_an_order_is_accepted(site, header):
    assert site.import_file(create_table(header), kind="items")["accepted"] == 1


def test_titles_taken_from_an_order_export_come_without_customer_data(site):
    site.import_file(ORDERS, kind="items", id_column="sku", title_column="name")
    assert get_catalogue(site)["tea"]["attributes"] == {"unit_price": 4.5}


def test_force_overrides_the_detected_kind(site):
    assert site.import_file(ORDERS, kind="items", force="true")["accepted"] == 1


def test_a_replace_that_hides_most_items_needs_force(site):
    site.post("/items", [{"id": name, "title": "Old"} for name in "abcde"])
    before, content = get_catalogue(site), "id,title\na,New\nb,New\n"
    for dry_run in "true", "false":
        error = get_import_error(site, content, kind="items", mode="replace", dry_run=dry_run)
        assert "3 of the 5" in error
        assert "`force`" in error
    assert get_catalogue(site) == before
    assert site.import_file(content, kind="items", mode="replace", force="true")["hidden"] == 3


def test_a_replace_clears_blank_and_absent_fields(site):
    site.import_file("id,title,url,category,price,sale_price\na,A,/a,Sale,5,4\n", kind="items")
    content = "id,title,category,price,sale_price\na,A,,5,\na,,,6,\n"
    site.import_file(content, kind="items", mode="replace")
    item = get_catalogue(site)["a"]
    assert (item["title"], item["url"], item["categories"]) == ("A", None, None)
    assert item["attributes"] == {"price": 6}


def test_a_replace_stops_serving_items_known_only_from_events(site):
    add_views(site, ["a", "b", "discontinued"])
    site.run_build()
    assert "discontinued" in get_served(site)
    site.import_file("id\na\nb\n", kind="items", mode="replace")
    assert get_served(site) == {"a", "b"}
    site.run_build()
    assert get_served(site) == {"a", "b"}
    site.post("/items", {"id": "discontinued"})
    assert "discontinued" in get_served(site)
