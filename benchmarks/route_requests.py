"""One request for every route and console page of a built site, in dependency order."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from urllib.parse import urlencode

from benchmarks.service_process import ServiceProcess

SITE = "/v1/sites/default"
# Its duration depends on external servers.
UNTIMED_ROUTES = {"POST /fetches"}

type NamedRequest = tuple[str, Callable[[], object]]


def iterate_api_requests(service: ServiceProcess, call_count: int) -> Iterator[NamedRequest]:
    """Yield requests named by their OpenAPI route, with any variant after a comma.

    The caller must send each request `call_count` times before it takes the next.
    """

    def call(method: str, route: str, body: object = None, **query: object) -> Any:
        return service.call(method, SITE + route, body, **query)

    popular = call("GET", "/popular", limit=5)["items"]
    items, user = [item["id"] for item in popular], "benchmark-user"
    path_parameters = {
        "community_id": call("GET", "/communities", based_on="items")["communities"][0]["id"],
        "theme_id": call("GET", "/themes")["themes"][0]["id"],
        "topic_id": call("GET", "/topics", items_per_topic=0)["topics"][0]["id"],
        "number": 1,
        "job_id": 1,
    }
    word = popular[0]["title"].split()[0]

    def create_request(name: str, body: object = None, **query: object) -> NamedRequest:
        method, _, route = name.partition(",")[0].partition(" ")
        return name, partial(call, method, route.format(**path_parameters), body, **query)

    for path in "/healthz", "/readyz", "/metrics", "/v1/sites":
        yield f"GET {path}", partial(service.call, "GET", path)
    yield create_request("GET ")
    yield create_request("PUT ", {"settings": {"keep_models": 9}})
    yield create_request("POST /events", [{"user": user, "item": item} for item in items])
    yield create_request(
        "POST /events, 1,000", [{"user": f"t{n}", "item": items[0]} for n in range(1000)]
    )
    yield create_request("POST /merges", {"user": user, "from_session": "benchmark-session"})
    yield create_request(
        "POST /users", {"user": user, "discoverable": True, "attributes": {"age": 3}}
    )
    yield create_request("POST /profiles", {"user": user, "interests": items[:2]})
    yield create_request("PUT /profile", {"interests": items[:1]}, user=user)
    for route in "/assignments", "/recommendations", "/directory":
        yield create_request(f"GET {route}", user=user)
        yield create_request(f"POST {route}", {"items": items})
    yield create_request("GET /related", item=items[0])
    yield create_request("GET /related, similar", item=items[0], kind="similar")
    yield create_request("GET /query-topics", query=word)
    yield create_request("PUT /communities/{community_id}/choice", {"choice": "join"}, user=user)
    for route in [
        "/profile",
        "/profile/suggestions",
        "/user",
        "/user/choices",
        "/user/export",
        "/peers",
    ]:
        yield create_request(f"GET {route}", user=user)
    yield create_request("DELETE /communities/{community_id}/choice", user=user)
    for route in [
        "/popular",
        "/trending",
        "/items",
        "/topics",
        "/topic-edits",
        "/shortcuts",
        "/themes",
        "/communities",
        "/jobs",
        "/models",
        "/keys",
        "/jobs/{job_id}",
        "/models/{number}",
        "/themes/{theme_id}/communities",
    ]:
        yield create_request(f"GET {route}")
    for suffix in "", "/directory", "/paths", "/members", "/stereotype":
        yield create_request(f"GET /communities/{{community_id}}{suffix}")
    for name in "graph.graphml", "graph.json", "communities.csv":
        yield create_request(f"GET /exports/{name}", largest=100)
    yield create_request("GET /models/{number}/changes", since=1)
    yield create_request("POST /models/{number}/activate")
    yield create_request("POST /keys", {"scopes": ["read"]})
    key_ids = [key["id"] for key in call("GET", "/keys")["keys"]]
    yield "DELETE /keys/{key_id}", lambda: call("DELETE", f"/keys/{key_ids.pop()}")
    yield create_request("POST /items", {"id": items[0], "title": "Renamed"})
    yield create_request("PATCH /topics/{topic_id}", {"label": "Renamed"})
    yield create_request("DELETE /items", id=items[-1])
    for method in "POST", "PUT":
        yield create_request(
            f"{method} /imports", f"user,item\n{user},{items[0]}\n".encode(), wait=600
        )
    # An import can be undone only once, so each call needs a separate one.
    import_ids = [
        call("POST", "/imports", f"user,item\nundone-{n},{items[0]}\n".encode(), wait=600)["id"]
        for n in range(call_count)
    ]
    yield (
        "POST /jobs/{job_id}/undo",
        lambda: call("POST", f"/jobs/{import_ids.pop()}/undo", wait=600),
    )
    yield create_request("POST /builds")
    queued_job_ids = [job["id"] for job in call("GET", "/jobs")["jobs"] if job["kind"] == "build"][
        -2::-1
    ]
    yield (
        "POST /jobs/{job_id}/cancel",
        lambda: service.send("POST", f"{SITE}/jobs/{queued_job_ids.pop()}/cancel"),
    )
    yield create_request("DELETE /user", user=user)
    yield create_request("DELETE ")


def iterate_console_requests(service: ServiceProcess) -> Iterator[NamedRequest]:
    """Yield every page in the menu, and one page of each other kind."""
    form = service.send("GET", "/console/sign-in")
    token = re.findall('name="csrf" value="(.*?)"', form.body.decode())[0]
    headers = {"Cookie": _extract_cookie(form), "Content-Type": "application/x-www-form-urlencoded"}
    body = urlencode({"csrf": token, "key": service.key}).encode()
    headers["Cookie"] = _extract_cookie(
        service.send("POST", "/console/sign-in", body, headers=headers)
    )

    def get_page(path: str) -> str:
        response = service.send("GET", path, headers=headers)
        if response.status != 200:
            raise RuntimeError(f"{path} returned {response.status}")
        return str(response.body.decode())

    site_path = "/console/sites/default"
    menu = re.findall(
        f'href="{site_path}(.*?)"', get_page(f"{site_path}/jobs").partition("</nav>")[0]
    )
    community = service.call("GET", f"{SITE}/communities", based_on="items")["communities"][0]
    word = community["features"][0]["label"].split()[0]
    pages = {path: path for path in [*menu, "/models/1", "/jobs/2"]} | {
        "/communities/{community_id}": f"/communities/{community['id']}",
        "/communities/{theme_id}": f"/communities/{community['parent']}",
        "/map, a search": f"/map?{urlencode({'q': word})}",
        "/topics, a community": f"/topics?community={community['id']}",
        "/playground, a search": "/playground?find=nothing+like+it",
    }
    yield "Sites", partial(get_page, "/console/")
    for name, path in pages.items():
        yield name or "Overview", partial(get_page, site_path + path)


def _extract_cookie(response: Any) -> str:
    return str(response.headers["Set-Cookie"].partition(";")[0])
