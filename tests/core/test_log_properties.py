import gzip
import random
from collections import Counter
from itertools import pairwise

import pytest

from coterie.core.ingestion.logs.detection import (
    LOG_FORMATS,
    detect_log_format,
    diagnose_first_line,
)
from coterie.core.ingestion.records.ids import parse_id
from coterie.core.ingestion.records.lines import LineBlock
from tests.core.log_lines import (
    BROWSER_AGENT,
    NOON_TIMESTAMP,
    format_log_line,
    get_header_lines,
    parse_log,
)

RULES = {"visitor_cookie": "uid", "ignore_paths": ("/private/*",), "keep_paths": ("*.pdf",)}
MUTATIONS = [*'"\\[] \t-:/%#{},9\0\udcff\u00e9\u0663', '] "', " - ", "null", "[]", "1e999", ""]
LONG_RUNS = [
    substring * (120_000 // len(substring))
    for substring in [*'"\\ [:', "] ", '" ', "1.", "current"]
]


def generate_mutated_log(format, seed):
    rng = random.Random(seed)

    def generate_line():
        return format_log_line(
            format,
            rng.choice(["/", "/a?b=1", "/a.png", "/a.pdf", "/robots.txt", "/private/a"]),
            f"192.0.2.{rng.randrange(9)}",
            rng.choice(["-", "-", "ann"]),
            rng.choice(["GET"] * 5 + ["POST"]),
            rng.choice([200] * 5 + [302, 404]),
            rng.choice([BROWSER_AGENT] * 5 + ["bingbot/2.0"]),
            NOON_TIMESTAMP + rng.randrange(200_000),
        )

    lines = []
    for _ in range(1500):
        text = generate_line()
        for _ in range(rng.choice([0, 0, 1, 1, 4])):
            index = rng.randrange(len(text) + 1)
            text = text[:index] + rng.choice(MUTATIONS) + text[index + rng.randrange(3) :]
        if rng.random() < 0.1:
            text = text[: rng.randrange(len(text))] + rng.choice(["", generate_line()])
        lines.append(text)
    return lines


def count_data_lines(lines):
    return sum(text.strip()[:1] not in ("", "#") for text in lines)


@pytest.mark.parametrize("format", LOG_FORMATS)
def test_mutated_lines_are_counted_once_and_leak_no_address(format):
    lines = get_header_lines(format) + generate_mutated_log(format, seed=1)
    log = parse_log(lines, format, **RULES)
    assert log.counts.total() == count_data_lines(lines)
    assert min(len(log.views), log.diagnostics.rejected_count, len(log.robot_days)) > 20
    assert all(parse_id(view.item) and parse_id(view.name) for view in log.views)
    assert "192.0.2." not in repr(log)
    for number, text in enumerate(lines[:300]):
        block = LineBlock(number, [text])
        assert detect_log_format(block) or "192" not in diagnose_first_line(block).split(" ", 2)[2]


@pytest.mark.parametrize("format", LOG_FORMATS)
def test_result_is_independent_of_block_and_file_boundaries(format):
    header, lines = get_header_lines(format), generate_mutated_log(format, seed=2)
    expected = parse_log(header + lines, format, **RULES)
    assert parse_log(header + lines, format, block_lines=13, **RULES) == expected
    boundaries = [0, *sorted(random.Random(3).sample(range(len(lines)), 5)), len(lines)]
    files = [parse_log(header + lines[a:b], format, **RULES) for a, b in pairwise(boundaries)]
    assert [view[1:] for file in files for view in file.views] == [v[1:] for v in expected.views]
    assert set().union(*(file.robot_days for file in files)) == expected.robot_days
    assert sum((file.counts for file in files), Counter()) == expected.counts


@pytest.mark.parametrize("format", ["combined", "squid", "w3c", "nginx_json"])
def test_long_repetitions_take_linear_time(format):
    """A quadratic step would take some 10^10 operations on each of these lines."""
    lines = get_header_lines(format)
    for run in LONG_RUNS:
        lines += [run, format_log_line(format) + run, format_log_line(format, agent=run)]
        lines += [
            format_log_line(format, run, method="POST"),
            format_log_line(format, login=run, method="POST"),
        ]
    assert parse_log(lines, format, **RULES).counts.total() == count_data_lines(lines)
    for text in filter(str.strip, lines):
        assert detect_log_format(LineBlock(1, [text])) or diagnose_first_line(LineBlock(1, [text]))


def test_long_runs_in_a_url_or_a_visitor_take_linear_time():
    lines = [format_log_line("nginx_json", f"http://{run}/{run}?a={run}") for run in LONG_RUNS]
    lines += [format_log_line("nginx_json", client=run, login=run) for run in LONG_RUNS]
    assert parse_log(lines, "nginx_json").counts.total() == len(lines)


@pytest.mark.parametrize(
    ("name", "format", "rejected", "top_page"),
    [
        ("blog-combined.log.gz", "combined", 1, "/projects/xdotool/"),
        ("nasa-common.log.gz", "common", 0, "/shuttle/countdown/"),
        ("squid.log", "squid", 0, "www.youtube.com/watch"),
        ("formats/apache-darwin.log", "common", 0, "/"),
        ("formats/iis-changing-fields.log", "w3c", 2, "/"),
        ("formats/iis-ipv6.log", "w3c", 0, "/"),
        ("formats/iis-short.log", "w3c", 0, "/"),
        ("formats/w3c.log", "w3c", 0, None),
    ],
)
def test_real_logs(public_data, name, format, rejected, top_page):
    with (gzip.open if name.endswith(".gz") else open)(public_data / "logs" / name, "rt") as file:
        lines = file.read().split("\n")
    assert detect_log_format(LineBlock(1, lines)) == format
    log = parse_log(lines, format)
    assert (log.counts.total(), log.diagnostics.rejected_count) == (
        count_data_lines(lines),
        rejected,
    )
    assert log.diagnostics.warnings == []
    views = Counter(log.items)
    assert views[top_page] == max(views.values(), default=0)


def test_a_real_log_in_no_known_format(public_data):
    text = (public_data / "logs" / "formats" / "apache-ssl-request.log").read_text()
    block = LineBlock(1, text.splitlines())
    assert detect_log_format(block) is None
    assert diagnose_first_line(block).startswith("Line 1 starts with its [time]")
