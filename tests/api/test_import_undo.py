import pytest

from tests.client import get_ids

HEADER = "user,item,time\n"
ADA, BO, CY = (f"{user},item-{user},2026-03-01T10:00:00Z\n" for user in ("ada", "bo", "cy"))
ADA_EVENT = {"user": "ada", "item": "item-ada", "time": "2026-03-01T10:00:00Z"}


def import_file(site, text, **options):
    return site.post("/imports", text.encode(), wait=60, **options)["id"]


def undo_import(site, job_id):
    job = site.post(f"/jobs/{job_id}/undo", wait=60)
    assert (job["kind"], job["result"]["job"]) == ("undo", job_id)
    return job["result"]["removed"], job["result"]["kept"]


@pytest.mark.parametrize(
    "text", [HEADER + ADA + BO, "user,item\na,x\nb,y\n", "id,session,item\n1,s,x\n1,s,y\n"]
)
def test_undo_restores_the_counts_and_allows_a_new_import(site, text):
    site.post("/events", {"user": "earlier", "item": "x"})
    counts = site.get_counts()
    job_id = import_file(site, text)
    assert undo_import(site, job_id) == (2, 0)
    assert site.get_counts() == counts
    assert "already undone" in site.expect_error("POST", f"/jobs/{job_id}/undo", status=409)
    assert site.import_file(text)["accepted"] == 2


def test_undo_keeps_events_that_requests_brought(site):
    site.post("/events", ADA_EVENT | {"user": "bo", "item": "item-bo"})
    job_id = import_file(site, HEADER + ADA + BO + CY)
    assert site.post("/events", ADA_EVENT)["duplicates"] == 1
    assert undo_import(site, job_id) == (1, 2)
    assert site.get_counts()["events"] == 2
    assert not site.get("/user/export", user="cy")["events"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    "texts",
    [
        (HEADER + ADA + BO, HEADER + BO + CY),
        ("user,item\na,x\nb,y\nc,z\n", "user,item\nb,y\nc,z\nd,w\n"),
    ],
)
def test_a_shared_event_is_removed_with_its_last_import(site, texts, order):
    job_ids = [import_file(site, text) for text in texts]
    shared_count = texts[0].count("\n") - 2
    assert undo_import(site, job_ids[order[0]]) == (1, shared_count)
    assert undo_import(site, job_ids[order[1]]) == (shared_count + 1, 0)
    assert not any(site.get_counts().values())


def test_undo_refuses_with_the_reason(site):
    dry_run_id = import_file(site, HEADER + ADA, dry_run=True)
    assert "dry run" in site.expect_error("POST", f"/jobs/{dry_run_id}/undo", status=409)
    failed_id = site.send("POST", "/imports", b"user,item\na,\n", wait=60).body["job"]["id"]
    assert "left nothing" in site.expect_error("POST", f"/jobs/{failed_id}/undo", status=409)
    undo_id = site.post(f"/jobs/{import_file(site, HEADER + ADA)}/undo", wait=60)["id"]
    assert "Only an import" in site.expect_error("POST", f"/jobs/{undo_id}/undo", status=409)
    site.expect_error("POST", "/jobs/999999999/undo", status=404)
    reader = site.copy_with_key(site.create_key("read")["key"])
    reader.expect_error("POST", f"/jobs/{dry_run_id}/undo", status=403)


def test_a_model_stops_serving_the_items_of_an_undone_import(site):
    site.add_sessions([["tea", "jam"]] * 6)
    counts = site.get_counts()
    job_id = import_file(site, "user,item\n" + "".join(f"u{n},wrong\n" for n in range(6)))
    site.run_build()
    assert "wrong" in get_ids(site.get("/popular")["items"])
    undo_import(site, job_id)
    assert set(get_ids(site.get("/popular")["items"])) == {"tea", "jam"}
    assert site.get_counts() == counts


def test_a_model_stops_serving_an_item_that_an_undo_leaves_with_too_few_visitors(site):
    site.add_sessions([["tea", "jam"]] * 6)
    site.post("/events", {"user": "ada", "item": "/private"})
    rows = "".join(f"u{n},/private\nu{n},tea\n" for n in range(6))
    job_id = import_file(site, "user,item\n" + rows)
    site.run_build()
    assert "/private" in get_ids(site.get("/popular")["items"])
    undo_import(site, job_id)
    assert set(get_ids(site.get("/popular")["items"])) == {"tea", "jam"}
