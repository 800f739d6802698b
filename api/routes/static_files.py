"""Static files: Swagger UI, from an installed package, and the browser client."""

from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, render_template, send_file

_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "frame-ancestors 'none'; base-uri 'none'"
)

blueprint = Blueprint(
    "static_files", __name__, str(files("flask_swagger_ui") / "dist"), "/docs/files"
)


@blueprint.get("/docs")
def show_docs() -> Response:
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    return Response(render_template("docs.html"), headers=headers)


@blueprint.get("/coterie.js")
def get_script() -> Response:
    response = send_file(Path(__file__).with_name("coterie.js"), "text/javascript", max_age=3600)
    # For pages that use subresource integrity or Cross-Origin-Embedder-Policy.
    response.access_control_allow_origin = "*"
    response.headers["Cross-Origin-Resource-Policy"] = "cross-origin"
    return response
