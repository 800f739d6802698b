"""The client for one site's routes."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, Self, Unpack, cast
from urllib.parse import quote

from coterie_client import batches, shapes
from coterie_client.encoding import encode_json, encode_query
from coterie_client.errors import CoterieError, JobError
from coterie_client.shapes import Id, Job, Recommendations
from coterie_client.transport import Transport

_CHUNK_BYTES = 1 << 18
_MAX_POLL_SECONDS = 1.0


class Client:
    """A thread-safe and fork-safe client. `timeout` is in seconds, per attempt."""

    def __init__(
        self, url: str, key: str, site: str, *, timeout: float = 30, retries: int = 3
    ) -> None:
        self._transport = Transport(url, key, timeout, retries)
        self._site_path = f"/v1/sites/{quote(site, safe='')}"

    def request(
        self,
        method: str,
        route: str,
        body: object = None,
        *,
        repeatable: bool | None = None,
        **query: object,
    ) -> Any:
        """Call any route of the site, or an absolute path that starts with /v1/.

        The body is sent as JSON, unless it is bytes. Only a GET is `repeatable` by default.
        """
        method = method.upper()
        return self._transport.send(
            method,
            self._build_path(route, query),
            body if body is None or isinstance(body, bytes) else encode_json(body),
            method == "GET" if repeatable is None else repeatable,
        )

    def each(self, route: str, field: str, **query: object) -> Iterator[dict[str, Any]]:
        """Yield the entries in `field` of every page of a list, all from the first page's model."""
        while True:
            page = self._get(route, query)
            yield from page[field]
            if not page.get("next"):
                return
            query["cursor"] = page["next"]
            if "total" in page and not route.startswith("/models"):
                query["model"] = page.get("model")

    def site(self) -> shapes.Site:
        return cast(shapes.Site, self._get("", {}))

    def configure(self, **settings: object) -> shapes.Site:
        """Create the site, or update its settings."""
        return cast(shapes.Site, self.request("PUT", "", {"settings": settings}, repeatable=True))

    def send_events(self, events: Iterable[shapes.Event]) -> shapes.Receipt:
        """Send events in order. Those retried after a lost response count as duplicates."""
        receipts = self._post_batches("/events", batches.split_event_batches(events))
        return {
            "accepted": sum(receipt["accepted"] for receipt in receipts),
            "duplicates": sum(receipt["duplicates"] for receipt in receipts),
        }

    def save_items(self, items: Iterable[shapes.Item]) -> int:
        """Create or update items, and return their count."""
        return self._save_records("/items", items)

    def delete_item(self, item: Id) -> None:
        self.request("DELETE", "/items", repeatable=True, id=item)

    def save_profiles(self, profiles: Iterable[shapes.Profile]) -> int:
        return self._save_records("/profiles", profiles)

    def profile(self, user: Id) -> shapes.Profile:
        return cast(shapes.Profile, self._get("/profile", {"user": user}))

    def merge(
        self, user: Id, *, from_session: Id | None = None, from_user: Id | None = None
    ) -> None:
        """Attribute a guest's events to `user`."""
        self._post("/merges", {"user": user, "from_session": from_session, "from_user": from_user})

    def recommendations(self, **options: Unpack[shapes.RecommendationRequest]) -> Recommendations:
        return cast(Recommendations, self._post("/recommendations", options))

    def directory(self, **options: Unpack[shapes.DirectoryRequest]) -> shapes.Directory:
        return cast(shapes.Directory, self._post("/directory", options))

    def assignments(self, **options: Unpack[shapes.AssignmentRequest]) -> shapes.Assignments:
        return cast(shapes.Assignments, self._post("/assignments", options))

    def related(
        self,
        item: Id,
        kind: Literal["together", "similar"] = "together",
        **controls: Unpack[shapes.Controls],
    ) -> Recommendations:
        query = {"item": item, "kind": kind, **controls}
        return cast(Recommendations, self._get("/related", query))

    def popular(
        self, community: str | None = None, **controls: Unpack[shapes.Controls]
    ) -> Recommendations:
        return cast(Recommendations, self._get("/popular", {"community": community, **controls}))

    def trending(
        self, community: str | None = None, **controls: Unpack[shapes.Controls]
    ) -> Recommendations:
        return cast(Recommendations, self._get("/trending", {"community": community, **controls}))

    def start_import(self, file: str | os.PathLike[str] | BinaryIO, **options: object) -> Job:
        """Stream a file, plain or compressed. The options are those of /imports, such as `kind`."""
        path = self._build_path("/imports", options)
        source = Path(file).open("rb") if isinstance(file, str | os.PathLike) else nullcontext(file)  # noqa: SIM115
        with source as stream:
            chunks = iter(partial(stream.read, _CHUNK_BYTES), b"")
            return cast(Job, self._transport.send("POST", path, chunks, repeatable=False))

    def start_build(self, **recipe: object) -> Job:
        """Start a build. After a NoAnswerError, /jobs shows whether it was queued."""
        return cast(Job, self.request("POST", "/builds", recipe))

    def start_undo(self, job_id: int) -> Job:
        """Undo the import `job_id`. Raises ApiError with status 409 if it cannot be undone."""
        return cast(Job, self.request("POST", f"/jobs/{job_id}/undo"))

    def job(self, job_id: int) -> Job:
        return cast(Job, self._get(f"/jobs/{job_id}", {}))

    def wait(self, job: Job, timeout: float = float("inf")) -> Job:
        """Poll until the job succeeds. Raises JobError, or TimeoutError after `timeout` seconds."""
        deadline, interval = time.monotonic() + timeout, 0.02
        while job["state"] in ("queued", "running"):
            if (remaining := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"Job {job['id']} is still {job['state']}.")
            time.sleep(min(interval, remaining))
            job, interval = self.job(job["id"]), min(1.5 * interval, _MAX_POLL_SECONDS)
        if job["state"] != "succeeded":
            raise JobError(job)
        return job

    def export_user(
        self, user: Id | None = None, *, session: Id | None = None, ip: str | None = None
    ) -> shapes.Person:
        query = {"user": user, "session": session, "ip": ip}
        return cast(shapes.Person, self._get("/user/export", query))

    def erase_user(
        self, user: Id | None = None, *, session: Id | None = None, ip: str | None = None
    ) -> Job:
        """Remove the user from all responses immediately. The job purges the stored bytes.

        `job["result"]["erased"]` counts the deleted `events` and other rows. All counts are 0 if
        nobody matched, which is also the case when a request whose response was lost is retried.
        """
        job = self.request("DELETE", "/user", repeatable=True, user=user, session=session, ip=ip)
        return cast(Job, job)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _build_path(self, route: str, query: Mapping[str, object]) -> str:
        if route and not route.startswith("/"):
            raise ValueError(f"A route starts with a slash, as in /{route}.")
        return ("" if route.startswith("/v1/") else self._site_path) + route + encode_query(query)

    def _get(self, route: str, query: Mapping[str, object]) -> Any:
        return self._transport.send("GET", self._build_path(route, query), None, repeatable=True)

    def _post(self, route: str, options: Mapping[str, object]) -> Any:
        body = {name: value for name, value in options.items() if value is not None}
        return self.request("POST", route, body, repeatable=True)

    def _save_records(self, route: str, records: Iterable[object]) -> int:
        receipts = self._post_batches(route, batches.split_batches(map(encode_json, records)))
        return sum(receipt["accepted"] for receipt in receipts)

    def _post_batches(
        self, route: str, record_batches: Iterable[list[bytes]]
    ) -> list[dict[str, int]]:
        receipts, stored = [], 0
        try:
            for batch in record_batches:
                receipts.append(
                    self.request("POST", route, batches.encode_array(batch), repeatable=True)
                )
                stored += len(batch)
        except CoterieError as error:
            error.stored = stored
            if stored:
                error.add_note(f"The first {stored:,} were stored. Indexes start after them.")
            raise
        return receipts
