"""A site's settings, as a form generated from their schema."""

from dataclasses import asdict
from typing import Any

import orjson
from flask import flash, render_template, request
from flask.typing import ResponseReturnValue
from marshmallow import fields

from coterie.api.auth.access import ADMIN
from coterie.api.console.pages import SITE, redirect_to, route_page
from coterie.service import sites
from coterie.service.errors import InvalidInputError
from coterie.service.fields import Dict, List, validate_input
from coterie.service.privacy import retention
from coterie.service.settings import SettingsSchema, get_settings
from coterie.storage.repositories.sites import Site

# Section headings, by the first setting of the section.
HEADINGS = {
    "timezone": "Events and models",
    "allowed_origins": "Browsers",
    "visitor_cookie": "Logs and URLs",
    "event_weights": "Ranking, fetching and queries",
}
_FIELDS = SettingsSchema().fields
_WIDGET_BY_FIELD_TYPE = {fields.Boolean: "choice", List: "lines", Dict: "json"}


@route_page(f"{SITE}/settings", ADMIN, "GET POST")
def edit_settings(site: Site) -> ResponseReturnValue:
    stored = {name: _format_value(value) for name, value in asdict(get_settings(site)).items()}
    if request.method != "POST":
        return _render_form(stored, stored)
    # Only edited fields are saved: the others keep newer values, or follow their defaults.
    original = {name: _read_field(f"original.{name}", text) for name, text in stored.items()}
    submitted = {name: _read_field(name, text) for name, text in original.items()}
    edits = {name: text for name, text in submitted.items() if text != original[name]}
    conflicts = [
        f"{name} is now {stored[name] or 'blank'}"
        for name, text in edits.items()
        if _normalise_text(stored[name]) not in (original[name], text)
    ]
    if conflicts:
        message = (
            f"Nothing was saved, because settings changed after this page was loaded: "
            f"{'; '.join(conflicts)}. Save again to overwrite them."
        )
        return _render_form(stored, stored | edits, error=message), 409
    try:
        values = {name: _parse_value(name, text) for name, text in edits.items()}
        changes = validate_input(SettingsSchema(), values)
        days = changes.get("retention_days")
        is_unconfirmed = days and request.form.get("confirmed_retention_days") != str(days)
        if is_unconfirmed and (event_count := retention.count_expired_events(site, days)):
            deletion = {"days": days, "event_count": event_count}
            return _render_form(stored, stored | edits, deletion=deletion), 409
        sites.save_site(site.db, site.name, changes)
    except InvalidInputError as error:
        return _render_form(stored, stored | edits, error=error), 422
    flash("The settings are saved.")
    return redirect_to(".edit_settings")


def _render_form(stored: dict[str, str], displayed: dict[str, str], **notices: Any) -> str:
    rows = [
        (name, _WIDGET_BY_FIELD_TYPE.get(type(field)), field.metadata, displayed[name])
        for name, field in _FIELDS.items()
    ]
    return render_template("settings.html", rows=rows, stored=stored, headings=HEADINGS, **notices)


def _read_field(name: str, default: str) -> str:
    return _normalise_text(request.form.get(name, default))


def _normalise_text(text: str) -> str:
    return text.replace("\r\n", "\n").strip()


def _format_value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return "\n".join(value)
    if isinstance(value, str):
        return value
    return "" if value in (None, {}) else orjson.dumps(value).decode()


def _parse_value(name: str, text: str) -> Any:
    """Parse a field. Empty text returns None, which restores the default."""
    widget = _WIDGET_BY_FIELD_TYPE.get(type(_FIELDS[name]))
    if not text or widget not in ("lines", "json"):
        return text or None
    if widget == "lines":
        return [line.strip() for line in text.split("\n") if line.strip()]
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        raise InvalidInputError([(name, "must be JSON")]) from None
