from tests.api.test_console import Operator


def test_a_collapsed_model_fails_its_job_until_it_is_activated(site):
    site.post("/items", [{"id": item} for item in "ab"])
    old_events = [
        {"user": user, "item": item, "time": 1_700_000_000} for user in "xyz" for item in "ab"
    ]
    site.post("/events", [*old_events, {"user": "new", "item": "a"}])
    site.run_build()

    response = site.send("POST", "/builds", {"since": "30m"}, wait=120)
    assert response.status == 422
    assert f"POST {site.path}/models/2/activate" in response.body["detail"]
    job = response.body["job"]
    assert (job["state"], job["result"]["model"], job["result"]["rejected"]) == ("failed", 2, True)
    assert site.send("GET", f"/jobs/{job['id']}", wait=1).status == 422
    assert site.get("/related", item="a")["model"] == 1
    assert site.get("/models/2")["rejected"]

    operator, console = Operator(site.service, site.service.key), f"/console/sites/{site.name}"
    page = operator.send("GET", f"{console}/jobs/{job['id']}").body.decode()
    assert "built but not activated" in page
    assert "Review or activate it" in page
    assert "Activate 2" in operator.send("GET", f"{console}/models/2").body.decode()

    assert not site.run_build(since="30m", activate=False).get("rejected")
    assert "rejected" not in site.post("/models/2/activate")
    assert site.get("/related", item="a")["model"] == 2
