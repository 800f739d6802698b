import json
import os
import re
import signal
import subprocess

from playwright.sync_api import expect

from benchmarks.processes import list_children
from coterie.cli.demo import synthetic
from tests.client import SiteClient, get_ids

XSS_MARKUP = """<img src=x onerror=alert(1)>"'><script>alert(2)</script>"""


def click_by_role(page, name, role="link"):
    page.get_by_role(role, name=name, exact=True).first.click()


def choose_file(page, text):
    file = {"name": "data", "mimeType": "text/plain", "buffer": text.encode()}
    page.locator("[type=file]").set_input_files(file)


def locate_figure(page, label):
    return (
        page.locator(".figures div").filter(has=page.get_by_text(label, exact=True)).locator("dd")
    )


def open_site(page, site, path=""):
    return page.goto(f"{site.service.url}/console/sites/{site.name}{path}")


def test_from_an_empty_site_to_the_playground(console, service):
    console.get_by_label("name").fill("first-steps")
    click_by_role(console, "Make the site", "button")
    site = SiteClient(service, "first-steps")
    expect(console.get_by_role("button", name="Build the first model")).to_be_disabled()

    click_by_role(console, "Import items")
    choose_file(console, "\n".join(map(json.dumps, synthetic.generate_items())))
    click_by_role(console, "Import", "button")
    expect(locate_figure(console, "Accepted")).to_have_text(
        str(len(list(synthetic.generate_items())))
    )

    click_by_role(console, "Overview")
    click_by_role(console, "Import events")
    events = list(synthetic.generate_events(1_768_550_400))
    rows = "".join(f"{entry['user']};{entry['item']};{entry['time']}\n" for entry in events)
    choose_file(console, f"Customer;SKU;Date\n{rows}ada;tea;never\n")
    click_by_role(console, "Preview", "button")
    expect(console.locator("#job")).to_contain_text(
        re.compile("nothing was stored.*the column SKU", re.S)
    )
    expect(console.get_by_role("row", name=f"Line {len(events) + 2:,}")).to_contain_text("never")
    assert site.get_counts()["events"] == 0
    click_by_role(console, "Import", "button")
    click_by_role(console, "Build a model", "button")
    click_by_role(console, "See what it found")
    expect(locate_figure(console, "Events")).to_have_text(f"{len(events):,}")

    largest = site.get("/communities", limit=1, based_on="items")["communities"][0]
    console.locator(f"a[href$='/{largest['id']}']").first.click()
    expect(console.get_by_role("heading", level=1)).to_have_text(largest["label"])

    click_by_role(console, "Playground")
    console.get_by_label("Find an item").fill("black hol")
    console.keyboard.press("Enter")
    console.locator(".chip", has_text="Black holes").click()
    expected = site.get("/recommendations", item="black-holes")["items"]
    expect(console.locator("#recommended li > a")).to_have_text(
        [entry["title"] for entry in expected]
    )
    expect(console.locator("#recommended li").first).to_contain_text("because of Black holes")
    expect(console.locator("#directory")).to_contain_text("Astronomy")
    responses = [
        json.loads(subprocess.check_output(["bash", "-c", f"KEY={service.key}; {line} -sf"]))
        for line in console.locator("pre").all_text_contents()
    ]
    assert get_ids(responses[0]["items"]) == get_ids(expected)
    assert responses[1]["communities"] and responses[2]["topics"]


def test_an_unreadable_file_shows_the_reason(console, site):
    open_site(console, site, "/import")
    choose_file(console, "user,item\n")
    click_by_role(console, "Import", "button")
    expect(console.locator("#job")).to_contain_text("no rows")
    console.get_by_text("Options").click()
    console.get_by_label("Encoding").fill("klingon")
    click_by_role(console, "Import", "button")
    expect(console.locator("#job")).to_contain_text("is not an encoding")


def test_a_build_can_be_cancelled_and_a_model_rolled_back(console, portal, service):
    (worker,) = list_children(service.process.pid, "children jobs")
    open_site(console, portal, "/build")
    os.kill(worker, signal.SIGSTOP)
    try:
        click_by_role(console, "Build", "button")
        click_by_role(console, "Cancel", "button")
        expect(console.locator("#job .tag")).to_have_text("cancelled")
    finally:
        os.kill(worker, signal.SIGCONT)

    click_by_role(console, "Build")
    console.get_by_text("Choose how").click()
    console.get_by_label("COBWEB of items").check()
    console.get_by_label("Events since").fill("whenever")
    click_by_role(console, "Build", "button")
    expect(console.get_by_role("alert")).to_contain_text("since must be")
    console.get_by_label("Events since").fill("")
    click_by_role(console, "Build", "button")
    click_by_role(console, "Its quality")
    expect(console.locator("main")).to_contain_text(
        re.compile("COBWEB of items.*since model 1", re.S)
    )
    click_by_role(console, "Models")
    click_by_role(console, "Roll back to 1", "button")
    expect(console.get_by_role("status")).to_have_text("Model 1 now serves.")
    assert portal.get()["active_model"] == 1


def test_keys_and_settings(console, site):
    open_site(console, site, "/keys")
    console.get_by_label("Name").fill(XSS_MARKUP)
    console.get_by_role("checkbox", name="read").check()
    click_by_role(console, "Make the key", "button")
    caller = site.copy_with_key(console.locator("#made").inner_text())
    assert caller.get()["name"] == site.name
    expect(console.get_by_role("table")).to_contain_text(XSS_MARKUP)
    click_by_role(console, "Revoke", "button")
    expect(console.get_by_role("status")).to_contain_text("Revoked")
    caller.expect_error("GET", status=401)

    site.update_settings(keep_parameters=[], synonyms={"couch": ["sofa"]})
    before = site.get()["settings"]
    click_by_role(console, "Settings")
    console.get_by_label("allowed_origins").fill("https://a.example\n\nhttps://b.example ")
    console.get_by_label("keep_models").fill("many")
    click_by_role(console, "Save", "button")
    expect(console.get_by_role("alert")).to_contain_text("keep_models")
    console.get_by_label("keep_models").fill("3")
    click_by_role(console, "Save", "button")
    expect(console.get_by_role("status")).to_contain_text("saved")
    origins = ["https://a.example", "https://b.example"]
    assert site.get()["settings"] == before | {"keep_models": 3, "allowed_origins": origins}


def test_markup_in_titles_ids_and_queries_is_text(console, site):
    names = [f"{letter}{XSS_MARKUP}" for letter in "abc"]
    site.post("/items", [{"id": name, "title": name, "categories": [[name]]} for name in names])
    site.post(
        "/events", [{"user": f"{n}{XSS_MARKUP}", "item": name} for n in "xyz" for name in names]
    )
    site.run_build()
    bad_file = site.post(
        "/imports", f"user\titem\ttime\nu\ti\t{XSS_MARKUP}\nu\ti\t1700000000\n".encode(), wait=60
    )
    open_site(console, site, "/playground")
    for label in "User", "Session", "Has searched for":
        console.get_by_label(label, exact=True).fill(XSS_MARKUP)
    console.keyboard.press("Enter")
    console.wait_for_url("**/playground?*")
    expect(console.get_by_label("Has searched for")).to_have_value(XSS_MARKUP)
    console.locator(".chip").first.click()
    for selector in "#recommended", "#assigned", "#directory":
        expect(console.locator(selector)).to_contain_text(XSS_MARKUP)
    line = console.locator("pre").first.text_content()
    assert json.loads(
        subprocess.check_output(["bash", "-c", f"KEY={site.service.key}; {line} -sf"])
    )["items"]
    for path in "", f"/jobs/{bad_file['id']}":
        open_site(console, site, path)
        expect(console.locator("main")).to_contain_text("<img src=x")
        assert console.locator("main img, main script").count() == 0


def test_pages_fit_a_phone(console, portal):
    console.set_viewport_size({"width": 360, "height": 700})
    open_site(console, portal)
    for link in console.locator("nav[aria-label=Site] a").evaluate_all(
        "all => all.map(a => a.href)"
    ):
        assert console.goto(link).status == 200
        assert console.evaluate("document.documentElement.scrollWidth") <= 360, link


def test_swagger_ui_works_from_local_files(page, service):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(f"{service.url}/docs")
    page.get_by_text("Whether the service responds").click()
    click_by_role(page, "Try it out", "button")
    click_by_role(page, "Execute", "button")
    expect(page.locator(".live-responses-table")).to_contain_text('"status": "ok"')
    assert [url for url in requested_urls if not url.startswith((service.url, "data:"))] == []
