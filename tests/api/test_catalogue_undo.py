"""Undoing imports of items and taxonomies."""

from tests.api.test_catalogue_safety import add_views, get_catalogue, get_label_words, get_served


def import_file(site, content, kind="items", **options):
    return site.post("/imports", content.encode(), wait=60, kind=kind, **options)["id"]


def undo_job(site, job_id):
    return site.post(f"/jobs/{job_id}/undo", wait=60)["result"]


def get_conflict(site, job_id):
    return site.expect_error("POST", f"/jobs/{job_id}/undo", status=409)


def test_undo_restores_what_a_replace_changed(site):
    import_file(site, "id,title,url,category,price\na,A,/a,Tea,1\nb,B,/b,Tea,2\nc,C,/c,Jam,3\n")
    site.post("/items", {"id": "deleted", "url": "/deleted"})
    add_views(site, ["a", "b", "c", "from-events", "unlisted", "deleted"])
    site.run_build()
    site.send("DELETE", "/items", id="deleted")

    def get_state():
        items = site.get("/recommendations", limit=100)["items"]
        return get_catalogue(site), items, site.get_counts(), get_label_words(site)

    before = get_state()
    content = "id,title,url,category\na,X,/x,Wrong\nb,,,\nnew,N,/n,\nfrom-events,F,,\ndeleted,D,,\n"
    job_id = import_file(site, content, mode="replace")
    for _ in range(4):  # Each web worker applies the import to its view.
        assert get_served(site) == {"a", "b", "new", "from-events", "deleted"}
    assert undo_job(site, job_id) == {"job": job_id, "removed": 3, "restored": 3, "kept": 0}
    for _ in range(4):
        assert get_state() == before
    assert "already undone" in get_conflict(site, job_id)


def test_undo_keeps_later_edits_and_deletions(site):
    import_file(site, "id,title,price\na,A,1\nb,B,2\n")
    job_id = import_file(site, "id,title,price\na,X,9\nb,Y,9\nc,Z,9\n")
    site.post("/items", [{"id": "a", "title": "Edited"}, {"id": "c", "title": "Edited"}])
    site.send("DELETE", "/items", id="b")
    assert undo_job(site, job_id)["kept"] == 2
    stored = {
        key: (entry["title"], entry["attributes"]) for key, entry in get_catalogue(site).items()
    }
    assert stored == {"a": ("Edited", {"price": 1}), "c": ("Edited", {"price": 9})}


def test_undo_keeps_hidden_the_items_that_a_later_request_also_hid(site):
    import_file(site, "id,title\na,A\nb,B\n")
    add_views(site, ["a", "b", "from-events"])
    job_id = import_file(site, "id,title,hidden\na,X,true\nb,Y,true\nfrom-events,,true\n")
    site.post("/items", [{"id": item_id, "hidden": True} for item_id in ("a", "from-events")])
    assert undo_job(site, job_id) == {"job": job_id, "removed": 0, "restored": 1, "kept": 2}
    assert get_served(site) == {"b"}
    assert get_catalogue(site)["a"]["title"] == "A"


def test_undo_after_a_build_removes_new_items_and_keeps_popular_ones(site):
    add_views(site, ["a", "b"])
    job_id = import_file(site, "id,title\na,A\nwrong,Wrong\n")
    site.run_build()
    assert get_served(site) == {"a", "b", "wrong"}
    undo_job(site, job_id)
    assert get_served(site) == {"a", "b"}


def test_only_recent_imports_can_be_undone_newest_first(site):
    job_ids = [import_file(site, f"id,price\na,{price}\n") for price in range(7)]
    assert f"Undo import {job_ids[-1]} first" in get_conflict(site, job_ids[-2])
    for job_id in reversed(job_ids[2:]):
        undo_job(site, job_id)
    assert get_catalogue(site)["a"]["attributes"] == {"price": 1}
    assert "last 5 imports" in get_conflict(site, job_ids[1])


def test_undo_restores_the_previous_taxonomy(site):
    import_file(site, "Drinks > Tea\n", kind="taxonomy")
    job_id = import_file(site, "Wrong > Tree\n", kind="taxonomy")
    assert get_label_words(site) == {"wrong", "tree"}
    undo_job(site, job_id)
    add_views(site, ["a", "b"])
    site.run_build()
    assert get_label_words(site) == {"drinks", "tea"}
