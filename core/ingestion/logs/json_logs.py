"""JSON logs of nginx, whose keys are its variable names, and of Caddy."""

import re
from collections.abc import Mapping
from datetime import UTC, tzinfo
from typing import Any

from coterie.core.ingestion.logs.requests import LogRequest, TimedRequest
from coterie.core.ingestion.records.diagnostics import ImportDiagnostics
from coterie.core.ingestion.records.times import LogTimeParser

type JsonRecord = Mapping[str, Any]

_TIME_KEYS = ("msec", "time_iso8601", "time_local", "time", "timestamp", "@timestamp", "ts")
_CLIENT_KEYS = ("remote_addr", "client_ip", "remote_ip", "clientip", "client", "ip")
_STATUS_KEYS = ("status", "response_status", "status_code")
_PATH_KEYS = ("uri", "url", "path", "document_uri")
_AGENT_KEYS = ("http_user_agent", "user_agent", "useragent", "agent")
_FORWARDED_FOR_KEYS = ("http_x_forwarded_for", "x_forwarded_for", "forwarded_for", "xff")
_FORWARDED_KEYS = (*_FORWARDED_FOR_KEYS, "http_x_real_ip")
_EVENT_KEYS = ("user", "session", "query", "id")

_PROTOCOL = re.compile(r" HTTP/[\d.]{1,3}\Z")


def detect_json_format(record: JsonRecord) -> str | None:
    """Return the log format of `record`, or None. Events too may have a URL, status and address."""
    if isinstance(request := record.get("request"), dict):
        return "caddy_json" if "uri" in request and "ts" in record else None
    if "item" in record or ("remote_addr" not in record and _get_text(record, *_EVENT_KEYS)):
        return None
    has_target = _get_text(record, "request_uri", "request", *_PATH_KEYS)
    has_visitor = _get_text(record, *_CLIENT_KEYS, *_FORWARDED_KEYS, "remote_user")
    return "nginx_json" if has_target and has_visitor and _get_text(record, *_STATUS_KEYS) else None


def is_caddy_message(record: JsonRecord) -> bool:
    """Whether `record` is a server message, which Caddy writes to the access log by default."""
    return "request" not in record and all(key in record for key in ("level", "ts", "msg"))


class JsonLogParser:
    def __init__(
        self, is_caddy: bool, zone: tzinfo, cookie: str | None, diagnostics: ImportDiagnostics
    ) -> None:
        self._is_caddy, self._zone, self._cookie = is_caddy, zone, cookie
        self._parse_time = LogTimeParser(zone).parse_json_value
        self._diagnostics = diagnostics

    def parse_record(self, record: JsonRecord) -> TimedRequest | None:
        if is_caddy_message(record):
            self._diagnostics.ignored["not_a_request"] += 1
            return None
        return (self._parse_caddy_record if self._is_caddy else self._parse_nginx_record)(record)

    def _parse_nginx_record(self, record: JsonRecord) -> TimedRequest:
        method, target = _parse_nginx_target(record)
        cookies = _get_text(record, "http_cookie", "cookie")
        if self._cookie:
            variable = f"cookie_{self._cookie}"
            if value := _get_text(record, variable, variable.lower(), self._cookie):
                cookies = f"{self._cookie}={value}"
        return self._parse_time(_get_text(record, *_TIME_KEYS), self._zone), LogRequest(
            method,
            target,
            _get_text(record, *_STATUS_KEYS),
            _get_text(record, *_CLIENT_KEYS),
            _get_text(record, "remote_user"),
            _get_text(record, *_AGENT_KEYS),
            _get_text(record, "host", "http_host", "server_name", "vhost"),
            _get_text(record, *_FORWARDED_KEYS),
            cookies,
            _get_text(record, "sent_http_content_type"),
        )

    def _parse_caddy_record(self, record: JsonRecord) -> TimedRequest:
        request = _get_object(record, "request")
        if "uri" not in request:
            raise ValueError("has no `request` with a `uri`")
        headers = _get_object(request, "headers")
        return self._parse_time(_get_text(record, "ts"), UTC), LogRequest(
            _get_text(request, "method"),
            _get_text(request, "uri"),
            _get_text(record, "status"),
            _get_text(request, "client_ip", "remote_ip", "remote_addr"),
            _get_text(record, "user_id"),
            _get_text(headers, "User-Agent"),
            _get_text(request, "host"),
            _get_text(headers, "X-Forwarded-For"),
            _get_text(headers, "Cookie"),
            _get_text(_get_object(record, "resp_headers"), "Content-Type"),
        )


def _parse_nginx_target(record: JsonRecord) -> tuple[str, str]:
    """Return the method and target. `$uri` has the lowest precedence, as it may be rewritten."""
    method, _, target = _PROTOCOL.sub("", _get_text(record, "request")).partition(" ")
    if method.startswith("/"):
        method, target = "", method
    target = _get_text(record, "request_uri") or target
    if not target:
        if not any(key in record for key in ("request_uri", "request", *_PATH_KEYS)):
            raise ValueError("has no `request`, `request_uri` or `uri`")
        target = _get_text(record, *_PATH_KEYS)
        query = _get_text(record, "args", "query_string", "query")
        target = f"{target}?{query}" if query and "?" not in target else target
    return _get_text(record, "request_method", "method") or method or "GET", target


def _get_object(record: JsonRecord, key: str) -> JsonRecord:
    return value if isinstance(value := record.get(key), dict) else {}


def _get_text(record: JsonRecord, *keys: str) -> str:
    """Return the first non-empty value of `keys`. A list is joined as a multi-value header."""
    for key in keys:
        if (value := record.get(key)) is None:
            continue
        if isinstance(value, list):
            value = ", ".join(line for line in value if isinstance(line, str))
        if isinstance(value, str | int | float) and value not in ("", "-"):
            return str(value)
    return ""
