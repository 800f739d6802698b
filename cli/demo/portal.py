"""The demo's example portal. All personalised content comes from /coterie.js."""

from flask import Blueprint, Response, render_template, request

from coterie.cli.demo import synthetic
from coterie.service.fields import Json

DEMO_SITE = "demo"
PORTAL_PATH = "/portal"
# The demo sets it to the portal's public key. Without it, the portal is not served.
KEY_VARIABLE = "COTERIE_DEMO_KEY"

_CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"


def create_blueprint(key: str) -> Blueprint:
    portal = Blueprint(
        "portal",
        __name__,
        template_folder="portal_files",
        static_folder="portal_files/static",
        static_url_path=f"{PORTAL_PATH}/static",
    )
    articles = {item["url"]: item for item in synthetic.generate_items()}
    sections: dict[str, dict[str, list[Json]]] = {}
    for item in articles.values():
        section, topic = item["categories"][0]
        sections.setdefault(section, {}).setdefault(topic, []).append(item)

    def show_page() -> Response:
        context = {"site": DEMO_SITE, "key": key, "home": PORTAL_PATH, "sections": sections}
        html = render_template("portal.html", article=articles.get(request.path), **context)
        return Response(html, headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})

    for path in PORTAL_PATH, *articles:
        portal.add_url_rule(path, view_func=show_page)
    return portal
