import pytest

TEA = {
    "id": "tea",
    "title": "Tea",
    "url": "/tea",
    "text": "Leaves.",
    "categories": [["Drinks", "Hot"]],
    "attributes": {"price": 4.5, "brand": "Assam"},
    "hidden": True,
}


def get_tea(site):
    (item,) = site.get("/items", id="tea")["items"]
    return item


def test_omitted_field_keeps_its_value_and_null_clears_it(site):
    site.post("/items", TEA)
    site.post("/items", [{"id": "tea", "url": None}, {"id": "tea", "attributes": {"price": None}}])
    assert get_tea(site) == TEA | {"url": None, "attributes": {"brand": "Assam"}}


def test_blank_cell_keeps_its_value(site):
    site.post("/items", TEA)
    site.import_file(
        "id,title,url,categories,price,hidden\ntea,,null,A > B | C,5,No\n", kind="items"
    )
    changes = {"url": None, "categories": [["A", "B"], ["C"]], "hidden": False}
    assert get_tea(site) == TEA | changes | {"attributes": {"price": 5, "brand": "Assam"}}


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"id": None}, "[1].id"),
        ({"categories": ["Drinks"]}, "[1].categories[0]"),
        ({"categories": [["Drinks", " "]]}, "[1].categories[0][1]"),
        ({"categories": [["a"] * 21]}, "[1].categories[0]"),
        ({"attributes": {"a": {"b": 1}}}, "[1].attributes.a"),
        ({"hidden": "perhaps"}, "[1].hidden"),
        ({"title": 5}, "[1].title"),
    ],
)
def test_invalid_item_is_named_and_no_item_is_stored(site, change, field):
    assert field in site.expect_error("POST", "/items", [TEA, TEA | change])
    assert site.get_counts()["items"] == 0


def get_hidden_ids(site):
    return {item["id"] for item in site.get("/items")["items"] if item["hidden"]}


def test_replace_mode_hides_missing_items_until_they_are_listed_again(site):
    site.post("/items", [{"id": name} for name in "abcd"] + [{"id": "e", "hidden": True}])
    partial = "id,hidden\na,\nb,perhaps\n"
    assert site.import_file(partial, kind="items", mode="replace", dry_run="true")["hidden"] == 2
    assert get_hidden_ids(site) == {"e"}
    assert site.import_file(partial, kind="items", mode="replace")["hidden"] == 2
    assert [item["id"] for item in site.get("/recommendations")["items"]] == ["a", "b"]
    site.post("/items", [{"id": "c", "title": "Still gone"}, {"id": "d", "hidden": True}])
    assert get_hidden_ids(site) == {"c", "d", "e"}
    site.import_file("id\na\nb\nc\nd\ne\n", kind="items", mode="replace")
    assert get_hidden_ids(site) == {"d", "e"}


def test_malformed_file_hides_nothing(site):
    site.post("/items", [{"id": name} for name in "abc"])
    assert site.import_file('{"id": "a"}\n{"id": "b\n', kind="items", mode="replace")["warnings"]
    site.expect_error("POST", "/imports", b"id\n", kind="items", mode="replace", wait=60)
    assert get_hidden_ids(site) == set()


def test_only_unambiguous_numbers_are_parsed(site):
    site.import_file(
        "id;a;b;c;d;e\ntea;4,5;1.234,5;1,234.5;007;1,234\nTotal;4,5;;;;\n", kind="items"
    )
    assert get_tea(site)["attributes"] == {
        "a": 4.5,
        "b": 1234.5,
        "c": 1234.5,
        "d": "007",
        "e": "1,234",
    }
    assert site.get_counts()["catalogue"] == 1


def test_large_batch_holds_in_the_next_request_on_every_worker(site):
    site.add_sessions([["x", "y"]] * 3)
    site.run_build()
    for is_hidden in False, True, False:
        site.post("/items", [{"id": f"new{index}", "hidden": is_hidden} for index in range(200)])
        for _ in range(10):
            response = site.get("/recommendations", candidates=["new0", "new199"])
            assert len(response["items"]) == (0 if is_hidden else 2)
