import random

import pytest
from playwright.sync_api import expect

from tests.browser.test_console import XSS_MARKUP, click_by_role, open_site
from tests.client import SiteClient, walk_topics

GROUPS = {"Tea": "abcd", "Tools": "efgh", XSS_MARKUP: "ijkl"}


@pytest.fixture
def shop(site):
    """Three synthetic groups of shoppers, each using one category."""
    site.post(
        "/items",
        [
            {
                "id": item,
                "title": f"{category} {item}",
                "categories": [[category, f"Shelf {index % 2}"]],
            }
            for category, items in GROUPS.items()
            for index, item in enumerate(items)
        ],
    )
    rng = random.Random(1)
    sessions = [rng.sample(items, rng.choice([2, 3])) for items in [*GROUPS.values()] * 40]
    events = [
        {"session": f"s{number}", "item": item}
        for number, items in enumerate(sessions)
        for item in items
    ]
    site.post("/events", events)
    return site


def click_and_await_model(page, site, button):
    button.click()
    expect(page.get_by_role("link", name="See what it found")).to_be_visible()
    model = site.get("/models")["models"][0]
    assert model["active"]
    return model


@pytest.mark.parametrize(("run_index", "parameter"), [(0, "threshold"), (1, "alpha")])
def test_the_next_model_is_built_at_the_selected_point(console, shop, run_index, parameter):
    before = shop.run_build({"min_support": 3}, {"method": "cobweb"}, since="90d")
    mining = before["communities"][run_index]
    target = next(entry for entry in mining["curve"] if entry["count"] not in (0, mining["count"]))
    open_site(console, shop, "/curves")
    chart = console.locator(".curve").nth(run_index)
    assert float(chart.locator("select").input_value()) == mining[parameter]

    chart.locator("select").select_option(str(target[parameter]))
    after = click_and_await_model(
        console, shop, chart.get_by_role("button", name="Build at this point")
    )
    assert {name: after["communities"][run_index][name] for name in target} == target
    assert after["communities"][1 - run_index] == before["communities"][1 - run_index]
    assert after["communities"][0]["min_support"] == 3
    assert after["recipe"]["since"] > before["recipe"]["since"]

    open_site(console, shop, "/curves")
    unpin = console.get_by_role("button", name="let the data choose")
    assert click_and_await_model(console, shop, unpin)["communities"] == before["communities"]


def test_points_are_read_by_pointer_and_keyboard(console, shop):
    mining = shop.run_build({})["communities"][0]
    first, second = mining["curve"][:2]
    open_site(console, shop, "/curves")
    plot = console.locator(".plot svg")
    box = plot.bounding_box()
    console.mouse.click(
        box["x"] + box["width"] * (1 - first["distinctiveness"]),
        box["y"] + box["height"] * (1 - first["coverage"]),
    )
    expect(console.locator("select")).to_have_value(str(first["threshold"]))
    console.locator("select").press("ArrowDown")
    expect(console.locator("option:checked")).to_contain_text(
        f"{second['threshold']}: {second['count']} communit"
    )
    expect(console.locator("output")).to_contain_text(f"Coverage {second['coverage']:.0%}")
    assert float(plot.locator(".ring").get_attribute("cy")[:-1]) == pytest.approx(
        100 - 100 * second["coverage"], abs=0.01
    )

    shop.run_build({"based_on": "topics"})
    click_by_role(console, "Build at this point", "button")
    expect(console.get_by_role("alert")).to_contain_text("Model 1 is not the active one")


def test_cobweb_is_added_to_the_automatic_recipe_and_drawn(console, shop):
    before = shop.run_build()["communities"]
    open_site(console, shop, "/cobweb")
    model = click_and_await_model(console, shop, console.get_by_role("button", name="Add COBWEB"))
    assert model["communities"][:-1] == before

    communities = shop.get("/communities", limit=1000)["communities"]
    nodes = {entry["id"]: entry for entry in communities if entry["method"] == "cobweb"}
    assert any(XSS_MARKUP in entry["label"] for entry in nodes.values())
    open_site(console, shop, "/cobweb")
    listed = {
        link.get_attribute("href").rpartition("/")[2]: link.text_content()
        for link in console.locator(".outline .box a").all()
    }
    assert listed == {key: entry["label"] for key, entry in nodes.items()}
    widths = {
        block.get_attribute("href").rpartition("/")[2]: float(
            block.locator("svg").get_attribute("width")[:-1]
        )
        for block in console.locator(".icicle a").all()
    }
    assert widths == pytest.approx(
        {key: entry["size"] / 1.2 for key, entry in nodes.items()}, abs=0.01
    )


def test_cobweb_zooms_in_and_marks_miscellaneous_nodes(console, shop):
    shop.run_build({"method": "cobweb", "level": 2, "alpha": 0.9})
    nodes = shop.get("/communities", limit=1000)["communities"]
    open_site(console, shop, "/cobweb")
    miscellaneous_count = sum(entry["miscellaneous"] for entry in nodes)
    assert 0 < miscellaneous_count < len(nodes)
    expect(console.locator(".outline .miscellaneous")).to_have_count(miscellaneous_count)
    click_by_role(console, "Zoom in")
    expect(console.locator(".outline li")).to_have_count(len(nodes[0]["children"]))


def test_a_community_directory_is_overlaid_on_the_topic_tree(console, shop):
    shop.run_build({})
    communities = shop.get("/communities")["communities"]
    community = next(entry for entry in communities if XSS_MARKUP in entry["label"])["id"]
    directory = list(walk_topics(shop.get(f"/communities/{community}/directory")["topics"]))
    open_site(console, shop, "/topics")
    console.get_by_label("Community").select_option(community)
    click_by_role(console, "Show its directory", "button")
    expect(console.locator(".marked")).to_have_text([topic["label"] for topic in directory])
    assert sorted(console.locator(".muted").all_text_contents()) == ["Tea", "Tools"]

    click_by_role(console, XSS_MARKUP)
    expect(console.locator(".marked")).to_have_count(len(directory) - 1)
    expect(console.locator(".ranked li")).to_have_text(
        [item["title"] for item in directory[0]["items"]]
    )

    hidden = directory[1]
    shop.service.call("PATCH", f"{shop.path}/topics/{hidden['id']}", {"hidden": True})
    console.reload()
    expect(console.locator(".box")).to_have_text([directory[2]["label"]])


def test_a_large_tree_is_reached_by_paging_and_drilling_down(console, shop):
    lines = [f"Wide > Part {part} > Leaf {leaf}" for part in range(70) for leaf in range(75)]
    shop.import_file("\n".join(lines), kind="taxonomy")
    shop.run_build({})
    open_site(console, shop, "/topics")
    click_by_role(console, "Wide")
    expect(console.get_by_role("heading", name="Wide")).to_be_visible()
    assert console.locator(".box").count() <= 200
    parts = console.locator(".outline > li > .node .box")
    first_page = parts.all_text_contents()
    click_by_role(console, "Next page")
    expect(parts).to_have_count(20)
    assert sorted(first_page + parts.all_text_contents()) == sorted(
        f"Part {part}" for part in range(70)
    )


def test_a_reader_gets_no_buttons_and_cannot_build(page, shop):
    shop.run_build({"threshold": 0.3})
    page.goto(f"{shop.service.url}/console")
    page.get_by_label("Key").fill(shop.create_key("read")["key"])
    page.keyboard.press("Enter")
    token = page.locator("header [name=csrf]").get_attribute("value")
    for path, text in [("/curves", "Distinctiveness"), ("/cobweb", "without COBWEB")]:
        open_site(page, shop, path)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main button")).to_have_count(0)
        form = {"csrf": token, "model": "1", "way": "0", "value": "0.2"}
        assert "does not allow" in page.request.post(page.url, form=form).text()


def test_pages_explain_missing_data(console, service):
    site = SiteClient(service)
    for path in "/curves", "/cobweb", "/topics":
        open_site(console, site, path)
        expect(console.locator("main")).to_contain_text("no model yet")
    site.add_sessions([["a"], ["a"], ["b"]])
    site.run_build()
    for path, text in [("/curves", "found no communities"), ("/topics", "has no topics")]:
        open_site(console, site, path)
        expect(console.locator("main")).to_contain_text(text)
