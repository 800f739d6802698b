from itertools import combinations
from urllib.parse import urlencode

from playwright.sync_api import expect

from coterie.storage.backends.sqlite import SqliteDatabase
from coterie.storage.repositories import models, sites

MARKUP = "<img src=x onerror=alert(1)>"
TEA, BIKES = ["teapot", "kettle", "cups"], ["saddle", "pedals", "chain"]


def open_page(console, site, path, **query):
    return console.goto(f"{site.service.url}/console/sites/{site.name}{path}?{urlencode(query)}")


def locate_card(console, heading):
    return console.locator("section", has=console.get_by_role("heading", name=heading))


def find_community(site, feature, **query):
    communities = site.get("/communities", **query)["communities"]
    return next(
        entry for entry in communities if feature in [member["id"] for member in entry["features"]]
    )


def test_the_map_leads_through_a_theme_to_a_community_and_its_playground(console, portal):
    themes = portal.get("/themes")["themes"]
    open_page(console, portal, "/map")
    expect(console.locator(".island")).to_have_count(len(themes))
    boxes = [link.bounding_box() for link in console.locator(".node > a:first-child").all()]
    for entry, other in combinations(boxes, 2):
        assert any(
            entry[axis] + entry[span] <= other[axis] or other[axis] + other[span] <= entry[axis]
            for axis, span in (("x", "width"), ("y", "height"))
        )

    console.locator(".node > a").first.press("Enter")
    expect(console.locator("h1")).to_have_text(themes[0]["label"])
    expect(console.locator(".disc")).to_have_count(min(30, len(themes[0]["children"])))
    console.locator(".disc").first.click()
    expect(locate_card(console, "Directory").locator("li").first).to_be_visible()
    entry = portal.get(f"/communities/{console.url.rpartition('/')[2]}")
    assert entry["id"] in themes[0]["children"]
    expect(locate_card(console, "Features").get_by_role("link")).to_have_text(
        [feature["label"] for feature in entry["features"][:25]]
    )
    console.get_by_role("link", name="Try its items").click()
    expect(console.locator("h1")).to_have_text("Playground")
    assert "item=" in console.url


def test_search_marks_its_hits_shows_markup_as_text_and_skips_hidden_items(console, site):
    site.post("/items", [{"id": "teapot", "title": f"{MARKUP} Brown Betty"}])
    site.add_sessions([TEA] * 6 + [BIKES] * 4)
    site.run_build()
    tea = find_community(site, "teapot")
    for text in "brown bet", "TEAPOT", "cups kettle", MARKUP, tea["label"], tea["id"]:
        open_page(console, site, "/map", q=text)
        expect(console.get_by_role("status")).to_contain_text(f"1 community match “{text}”")
        assert console.locator(".hit a:has(.disc)").get_attribute("href").endswith(tea["id"])
        expect(locate_card(console, "Matching communities").get_by_role("link")).to_have_text(
            tea["label"]
        )
    for path in "/communities", f"/communities/{tea['id']}", f"/communities/{tea['parent']}":
        open_page(console, site, path)
        expect(console.locator("main")).to_contain_text(MARKUP)
        expect(console.locator("main img")).to_have_count(0)
    assert open_page(console, site, f"/communities/{MARKUP}").status == 404
    expect(console.locator("main code")).to_have_text(MARKUP)
    assert open_page(console, site, "/map", q="x" * 201).status == 422

    site.post("/items", [{"id": "teapot", "hidden": True}])
    for text in "teapot", "ettle", "cups saddle":
        open_page(console, site, "/map", q=text)
        expect(console.get_by_role("status")).to_contain_text("No theme or community")
        expect(console.locator("main")).not_to_contain_text("Betty")


def test_many_communities_are_paged_filtered_and_drawn_as_dots(console, site):
    site.add_sessions([[f"left{pair}", f"right{pair}"] for pair in range(60)] * 3)
    site.run_build({}, {"based_on": "transitions"})
    rows = console.locator(".listing a")
    open_page(console, site, "/communities")
    console.get_by_label("Features").select_option("items")
    console.get_by_role("button", name="Find").click()
    expect(console.get_by_role("heading", name="60 communities")).to_be_visible()
    labels = rows.all_inner_texts()
    console.get_by_role("link", name="Next page").click()
    expect(rows).to_have_count(10)
    expected = site.get("/communities", based_on="items")["communities"]
    assert labels + rows.all_inner_texts() == [entry["label"] for entry in expected]
    console.get_by_label("Search").fill("right59")
    console.keyboard.press("Enter")
    expect(rows).to_have_count(1)

    open_page(console, site, "/map", q="right59")
    expect(console.locator(".dot")).to_have_count(site.get("/communities")["total"])
    console.locator(".dot.hit").first.click()
    expect(console.locator("h1")).to_contain_text("right59")


def test_a_community_shows_its_paths_stereotype_and_history(console, site):
    users = [(f"{drink}{n}", drink) for drink in ("tea", "water") for n in range(30)]
    site.post("/users", [{"user": user, "attributes": {"drinks": drink}} for user, drink in users])
    site.add_sessions([BIKES] * 3)
    site.run_build({})
    site.add_sessions([TEA[:2]] * 3)
    site.run_build({})
    site.post(
        "/events",
        [
            {"user": user, "item": item, "time": 1_700_000_000 + step}
            for user, drink in users
            for step, item in enumerate(TEA if drink == "tea" else BIKES)
        ],
    )
    site.run_build({}, {"based_on": "transitions"})

    open_page(console, site, f"/communities/{find_community(site, 'cups', based_on='items')['id']}")
    expect(locate_card(console, "Stereotype")).to_contain_text("drinks tea")
    expect(locate_card(console, "History").locator("tr")).to_contain_text(
        ["Found", "This community", "67% of the features", "Nothing like it"]
    )
    open_page(console, site, f"/communities/{find_community(site, 'teapot -> kettle')['id']}")
    expect(locate_card(console, "Paths")).to_contain_text("Link teapot to cups")
    expect(locate_card(console, "History")).to_contain_text("Not mined this way")


def test_pages_explain_no_model_no_communities_no_themes_and_damage(console, site):
    main = console.locator("main")

    def assert_pages_contain(text):
        for path in "/map", "/communities":
            assert open_page(console, site, path).status == 200
            expect(main).to_contain_text(text)

    assert_pages_contain("no model yet")
    site.add_sessions([["alone"]])
    site.run_build()
    assert_pages_contain("Model 1 has no communities")
    site.add_sessions([TEA] * 8 + [BIKES] * 8)
    site.run_build({"method": "cobweb"})
    open_page(console, site, "/map")
    expect(main).to_contain_text("this model shows none")
    console.locator(".disc").first.click()
    expect(main).to_contain_text("Category utility")

    stored = sites.find_site(SqliteDatabase(site.service.data_directory), site.name)
    site.run_build({"method": "cobweb"})
    site.post("/models/2/activate")
    models.get_model_path(stored, 3).unlink()
    console.reload()
    expect(locate_card(console, "History")).to_contain_text("The model cannot be read")
    models.get_model_path(stored, 2).unlink()
    open_page(console, site, "/map")
    expect(main).to_contain_text("The active model, 2, cannot be read")
