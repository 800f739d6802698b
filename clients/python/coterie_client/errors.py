"""Exceptions. Each passes its constructor's arguments to `args`, so that it can be pickled."""

from coterie_client.shapes import Event, Job, Problem


class CoterieError(Exception):
    """The base class. Of records sent in batches, the first `stored` are known to be stored."""

    stored = 0


class NoAnswerError(CoterieError):
    """No response arrived. The request may or may not have taken effect."""


class ApiError(CoterieError):
    """An error response, with its RFC 9457 problem details."""

    def __init__(self, problem: Problem, request_id: str | None = None) -> None:
        super().__init__(problem, request_id)
        self.problem, self.request_id = problem, request_id
        self.status, self.detail = problem["status"], problem["detail"]
        self.errors = problem.get("errors", [])

    def __str__(self) -> str:
        return f"{self.status} {self.problem['title']}: {self.detail}"


class JobError(CoterieError):
    """A job failed or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"Job {self.job['id']} {self.job['state']}. {self.job.get('error', '')}".strip()


class UnsentError(CoterieError):
    """A buffer could not deliver `events`. They have ids, so resending them is idempotent."""

    def __init__(self, events: list[Event]) -> None:
        super().__init__(events)
        self.events = events

    def __str__(self) -> str:
        return f"{len(self.events):,} events were not delivered. They are in this error's `events`."
