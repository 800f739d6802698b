"""Jobs: imports, undos, fetches, builds and purges, which run in the order given."""

from flask import Response, request
from marshmallow import fields
from werkzeug.exceptions import UnsupportedMediaType

from coterie.api.auth.access import BUILD, CANCEL_JOBS, READ_JOBS, WRITE
from coterie.api.bodies import stream_upload
from coterie.api.context import get_context
from coterie.api.problems import build_problem
from coterie.api.routing import SITE, Resource, build_json_response
from coterie.api.schemas.paging import INT_CONVERTER, Page, PageQuery
from coterie.service.crawler import fetches
from coterie.service.crawler.fetches import FetchSchema
from coterie.service.fields import Json, Schema, doc, in_range, one_of
from coterie.service.imports import import_jobs, undo
from coterie.service.imports.options import ImportOptions
from coterie.service.jobs import queue
from coterie.service.models.recipes import RecipeSchema
from coterie.service.training import builds
from coterie.storage.repositories.jobs import Job
from coterie.storage.repositories.sites import Site

resource = Resource("Jobs", "Imports, fetches, builds and purges. A site's jobs run in order.")

_JOB_STATES = ("queued", "running", "succeeded", "failed", "cancelled")
_JOB = f"{SITE}/jobs/<{INT_CONVERTER}:job_id>"


class WaitQuery(Schema):
    wait = fields.Float(
        validate=in_range(0, 86_400),
        metadata=doc("Seconds to wait: 200 if the job succeeds, 422 if not, 202 if time runs out."),
    )


class ImportQuery(ImportOptions, WaitQuery): ...


class JobSchema(Schema):
    id = fields.Integer(required=True, metadata=doc("Unique in the service.", 7))
    kind = fields.String(required=True, metadata=doc("import, undo, fetch, build or purge."))
    state = fields.String(required=True, validate=one_of(_JOB_STATES))
    stage = fields.String(allow_none=True, metadata=doc("The current step.", "communities"))
    progress = fields.Float(required=True, metadata=doc("From 0 to 1.", 0.4))
    created = fields.DateTime(required=True)
    started = fields.DateTime(allow_none=True)
    finished = fields.DateTime(allow_none=True)
    result = fields.Dict(
        metadata=doc(
            "Of a build: model, communities, warnings. Of an import: rows, which is the sum of "
            "accepted, duplicates, ignored (by reason) and rejected; errors (line, reason); "
            "warnings. Of an undo: job, removed, kept, and for items restored; "
            "for a taxonomy, job and topics. "
            "Of a fetch: fetched, skipped (by reason), remaining, errors (item, reason, "
            "detail), and a note if pages remain. Of a purge: expired_events, names, "
            "stall_seconds, warnings, and for an erasure, erased (counts by kind).",
            {"model": 3, "communities": 64, "warnings": []},
        )
    )
    error = fields.String(metadata=doc("Why it failed, and how to fix that."))


class JobListSchema(Page):
    jobs = fields.List(fields.Nested(JobSchema), required=True)


JOB_RESPONSES: dict[int, type[Schema]] = {200: JobSchema, 202: JobSchema}
_IMPORT_ROUTE = f"{SITE}/imports", JOB_RESPONSES, WRITE, ImportQuery


@resource.route("POST", *_IMPORT_ROUTE, upload=True, operation_id="post_file_import")
@resource.route("PUT", *_IMPORT_ROUTE, upload=True, operation_id="put_file_import")
def import_file(site: Site, query: Json) -> Response:
    """Import a file

    The body is the file's bytes, plain or compressed. PUT does the same as POST, for `curl -T`.
    """
    if request.mimetype == "multipart/form-data":
        raise UnsupportedMediaType("Send the file itself as the body, not a form: curl -T FILE.")
    wait = query.pop("wait", None)
    job = import_jobs.enqueue_import(site, query, stream_upload(request))
    return build_job_response(site, job, wait)


@resource.route("POST", f"{SITE}/fetches", JOB_RESPONSES, BUILD, WaitQuery, body=FetchSchema)
def post_fetch(site: Site, query: Json, body: Json) -> Response:
    """Fetch the text of the site's pages

    409 until the setting `fetch_hosts` lists a host. Run it again while `remaining` is above 0.
    """
    return build_job_response(site, fetches.enqueue_fetch(site, body), query.get("wait"))


@resource.route("POST", f"{SITE}/builds", JOB_RESPONSES, BUILD, WaitQuery, body=RecipeSchema)
def post_build(site: Site, query: Json, body: Json) -> Response:
    """Build a model

    With no body, everything is chosen from the data. A build that fails changes nothing.
    """
    return build_job_response(site, builds.enqueue_build(site, body), query.get("wait"))


@resource.route("GET", f"{SITE}/jobs", JobListSchema, READ_JOBS, PageQuery)
def get_job_list(site: Site, query: Json) -> Json:
    """List the jobs, newest first"""
    return queue.list_jobs(site, **query)


@resource.route("GET", _JOB, JOB_RESPONSES, READ_JOBS, WaitQuery)
def get_job(site: Site, job_id: int, query: Json) -> Json | Response:
    """A job's state, progress and result"""
    job = queue.get_job(site, job_id)
    return build_job_response(site, job, query["wait"]) if query else queue.serialise_job(job)


@resource.route(
    "POST", f"{_JOB}/cancel", JOB_RESPONSES, CANCEL_JOBS, operation_id="post_job_cancel"
)
def cancel_job(site: Site, job_id: int) -> Response:
    """Cancel a job

    200 if it is now cancelled, 202 if its worker is about to stop it, 409 if it had already ended.
    """
    job = queue.cancel_job(site, job_id)
    return build_json_response(queue.serialise_job(job), 202 if job.finished is None else 200)


@resource.route(
    "POST", f"{_JOB}/undo", JOB_RESPONSES, WRITE, WaitQuery, operation_id="post_job_undo"
)
def undo_job(site: Site, job_id: int, query: Json) -> Response:
    """Undo an import

    A job that removes what the import added. Events that a request or another import also brought
    are kept. 409, with the reason, if the job cannot be undone.
    """
    job = undo.start_undo(site, queue.get_job(site, job_id))
    return build_job_response(site, job, query.get("wait"))


def build_job_response(site: Site, job: Job, wait: float | None) -> Response:
    """Wait up to `wait` seconds, if a wait slot is free, and return the job with its status."""
    wait_slots = get_context().wait_slots
    if wait and wait_slots.acquire(blocking=False):
        try:
            job = queue.wait_for_job(site, job, wait, get_context().shutdown_event)
        finally:
            wait_slots.release()
    if job.state in ("failed", "cancelled"):
        errors = (job.result or {}).get("errors", [])
        detail = job.error or "The job was cancelled."
        response = build_problem(422, detail, errors=errors, job=queue.serialise_job(job))
    else:
        status = 200 if job.state == "succeeded" else 202
        response = build_json_response(queue.serialise_job(job), status)
    response.location = f"{request.script_root}/v1/sites/{site.name}/jobs/{job.id}"
    return response
