"""Logging configuration: JSON Lines on standard error."""

import logging
import os
import re
import traceback
from datetime import UTC, datetime

import orjson

MAX_MESSAGE_LENGTH = 500
# These quote the names of types, attributes and modules. Other errors quote data.
_PROGRAMMING_ERRORS = AttributeError, ImportError, NameError, TypeError
_QUOTED_PATTERN = re.compile(r"""(?<!\w)b?['"].*['"]|(?<!\w)b?['"].*""")
_ADDRESS_PATTERN = re.compile(
    r"\S+(?:@|://)\S+|(?:\d{1,3}\.){3}\d{1,3}|(?:[0-9a-fA-F]*:){2,}[0-9a-fA-F]+"
)


class JsonFormatter(logging.Formatter):
    """Adds the fields in `extra={"fields": ...}`, and an exception's type, message and frames."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["error_message"] = redact_message(error)
            line["frames"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return orjson.dumps(line, option=orjson.OPT_UTC_Z).decode()


def redact_message(error: BaseException) -> str:
    """Return the first line of the message, without the values that may identify a person."""
    message = str(error).partition("\n")[0][:MAX_MESSAGE_LENGTH]
    if not isinstance(error, _PROGRAMMING_ERRORS):
        message = _QUOTED_PATTERN.sub("[redacted]", message)
    return _ADDRESS_PATTERN.sub("[redacted]", message)


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    level = os.environ.get("COTERIE_LOG_LEVEL", "info").upper()
    logging.basicConfig(level=level, handlers=[handler])
    logging.captureWarnings(True)
    # A write error, such as a full disk or a closed pipe, must not fail a request or a job.
    logging.raiseExceptions = False
