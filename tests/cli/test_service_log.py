import json
import logging

import pytest

from coterie.cli.server.service_log import JsonFormatter


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (AttributeError("'dict' object has no attribute 'starts'"), None),
        (IndexError("index 7 is out of bounds for axis 0 with size 3"), None),
        (RuntimeError("can't start new thread"), None),
        (KeyError("o'brien"), "[redacted]"),
        (
            ValueError("invalid literal for int(): 'ada' in row 3"),
            "invalid literal for int(): [redacted] in row 3",
        ),
        (ValueError("duplicate key\nDETAIL: Key (name)=(ada) exists"), "duplicate key"),
        (TypeError("ada@example.com at 203.0.113.9"), "[redacted] at [redacted]"),
        (OSError("2001:db8::1 refused https://example.com/?q=x"), "[redacted] refused [redacted]"),
    ],
)
def test_a_crash_is_logged_with_its_message_but_no_personal_value(error, expected):
    record = logging.makeLogRecord({"levelname": "ERROR", "exc_info": (type(error), error, None)})
    line = json.loads(JsonFormatter().format(record))
    assert line["error"] == type(error).__name__
    assert line["error_message"] == (expected or str(error))
