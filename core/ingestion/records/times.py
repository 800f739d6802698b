"""Time parsing for the API, tables and logs. Results are Unix milliseconds."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import repeat
from operator import attrgetter

import numpy as np
from dateutil import parser

from coterie.core.ingestion.records.columns import EncodedColumn, RowValidator
from coterie.core.ingestion.records.diagnostics import UnreadableFileError, quote_sample
from coterie.core.ingestion.records.ids import is_null_token
from coterie.core.runtime.arrays import Integers

MINUTE_MS = 60_000
DAY_MS = 86_400_000
MAX_TIME_MS = 7_258_118_400_000  # 2200-01-01
# As seconds this is in the year 5138, and as milliseconds in 1973.
MIN_MILLISECONDS = 1e11
# 1990-01-01. A smaller number is a date such as 20260325, a counter or a default value.
EARLIEST_UNIX_MS = 631_152_000_000
MAX_CLOCK_SKEW_MS = 10 * MINUTE_MS
FUTURE_REASON = (
    f"is more than {MAX_CLOCK_SKEW_MS // MINUTE_MS} minutes in the future; check the sender's "
    "clock and the site's `timezone`"
)
TIME_FORMAT_HINT = "use ISO 8601, such as 2026-03-31T09:30:00Z, or Unix seconds or milliseconds"


NO_TIME = -1
DATE_STYLES = ("day_first", "month_first", "spreadsheet", "unix")

_EPOCH = datetime(1970, 1, 1)
_SERIAL_EPOCH = datetime(1899, 12, 30)
_MILLISECOND = timedelta(milliseconds=1)
_MIN_NANOSECONDS = 1e17
_DATE_NAMES = parser.parserinfo()
_CLOCK = re.compile(
    r"(?:^|(?<=\d)T|[\s,:]+)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?:\s*\([^)]*\))?(?=\s|$)",
    re.I,
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d\d?)[-/. ]+(\d\d?)\.?")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)\.?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])(?:\d{6})?")
_SERIAL_DATE = re.compile(r"[345]\d{4}(?:[.,]\d+)?")
_LOG_TIME = re.compile(r"\[?(\d\d?/\w{3}/\d{4}):([\d:.]++) ?([^\]]*+)\]?")
_LOG_DATE = re.compile(r"(\d\d?)[/-]([a-z]{3})[/-](\d{4})")
_LOG_OFFSET = re.compile(r"([+-]?)([01]?\d|2[0-3])(?::?([0-5]\d))?")


class ImplausibleTimeError(ValueError):
    """A Unix time before `EARLIEST_UNIX_MS`."""


def parse_time(value: object, zone: tzinfo) -> int:
    """Parse ISO 8601, or Unix seconds or milliseconds. `zone` applies to naive times."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"is not a time; {TIME_FORMAT_HINT}")
    if not isinstance(value, str) or value.replace(".", "", 1).isdecimal():
        milliseconds = unix_to_ms(float(value) if isinstance(value, str) else value)
        if milliseconds < EARLIEST_UNIX_MS:
            raise ImplausibleTimeError(
                "is a number that as a Unix time is before 1990; write a date as in 2026-03-25"
            )
        return milliseconds
    try:
        parsed = datetime.fromisoformat(value.upper())
    except ValueError:
        raise ValueError(f"is not a time; {TIME_FORMAT_HINT}") from None
    return datetime_to_ms(parsed, zone)


def parse_uniform_times(texts: list[str], zone: tzinfo) -> Integers | None:
    """Vectorised `parse_time`. Return None unless all `texts` are valid and in one format."""
    try:
        if "".join(texts).replace(".", "").isdecimal():
            numbers = np.fromiter(map(float, texts), np.float64, len(texts))
            times = np.where(numbers < MIN_MILLISECONDS, numbers * 1000, numbers)
            if (times < EARLIEST_UNIX_MS).any():
                return None
        elif any(map(str.isdecimal, texts)):
            return None
        else:
            datetimes = list(map(datetime.fromisoformat, texts))
            zones = set(map(attrgetter("tzinfo"), datetimes))
            if zones == {None}:
                clocks = map(datetime.time, datetimes)
                datetimes = list(map(datetime.combine, datetimes, clocks, repeat(zone)))
            elif None in zones:
                return None
            times = np.fromiter(map(datetime.timestamp, datetimes), np.float64, len(texts)) * 1000
    except ValueError:
        return None
    return times.round().astype(np.int64) if ((times >= 0) & (times < MAX_TIME_MS)).all() else None


def unix_to_ms(number: float) -> int:
    return _validate_range(number * 1000 if number < MIN_MILLISECONDS else number)


def datetime_to_ms(parsed: datetime, zone: tzinfo) -> int:
    if parsed.tzinfo is None:
        parsed = datetime.combine(parsed, parsed.time(), zone)
    return _validate_range(parsed.timestamp() * 1000)


def _validate_range(milliseconds: float) -> int:
    if not 0 <= milliseconds < MAX_TIME_MS:
        raise ValueError(f"is not between 1970 and 2200; {TIME_FORMAT_HINT}")
    return round(milliseconds)


@dataclass
class DateParser:
    """Parser for the time column of one table. It never guesses the order of day and month.

    The order may be evident only from the last row, so each cell is parsed both day first and month
    first, and `resolve_date_order` selects one result at the end.
    """

    zone: tzinfo
    style: str | None = None
    _is_style_checked: bool = False
    _order_examples: dict[str, str] = field(default_factory=dict)

    def parse_column(self, column: EncodedColumn, validator: RowValidator) -> Integers:
        """Return each row's day-first and month-first time, and reject rows that have neither."""
        self._reject_ambiguous_numbers(column.values)
        is_serial = self.style == "spreadsheet"
        times = None if is_serial else parse_uniform_times(column.values, self.zone)
        if times is not None:
            return np.column_stack([times[column.codes]] * 2)
        pairs = validator.parse_column("time", column, self.parse_cell, (NO_TIME, NO_TIME))
        return np.array(pairs, np.int64).reshape(-1, 2)[column.codes]

    def _reject_ambiguous_numbers(self, cells: Sequence[str]) -> None:
        """Check the first non-empty block: 46112.4 may be a serial date or a Unix time."""
        if self.style is not None or self._is_style_checked or not any(cells):
            return
        self._is_style_checked = True
        if all(_SERIAL_DATE.fullmatch(cell.strip()) for cell in cells if cell):
            raise UnreadableFileError(
                f"Times such as {quote_sample(max(cells))} could be a spreadsheet's day numbers or "
                "Unix seconds. Set the option `dates` to spreadsheet or unix."
            )

    def parse_cell(self, cell: str) -> tuple[int, int]:
        """Return the day-first and the month-first time of `cell`, or raise ValueError."""
        text = cell.strip()
        if not text or is_null_token(text):
            return NO_TIME, NO_TIME
        try:
            if "/" not in text:
                try:
                    return (milliseconds := self._parse_unambiguous(text)), milliseconds
                except ImplausibleTimeError:
                    raise
                except ValueError:
                    pass
            return self._parse_localised(text)
        except ImplausibleTimeError as error:
            raise ValueError(f"{quote_sample(text)} {error}, or set `dates` to unix") from None
        except ValueError, OverflowError:
            style = f" with `dates` {self.style}" if self.style in DATE_STYLES else ""
            message = f"{quote_sample(text)} is not a time{style}; {TIME_FORMAT_HINT}"
            raise ValueError(message) from None

    def resolve_date_order(self) -> int:
        """Return the index of the `parse_cell` result that is valid for the whole file."""
        day, month, ambiguous = map(
            self._order_examples.get, ("day_first", "month_first", "either")
        )
        if day and month:
            problem = f"has dates both like {day} and like {month}"
        elif ambiguous and not day and not month:
            problem = f"does not show whether the day or the month is first in {ambiguous}"
        else:
            return 1 if month else 0
        remedy = "Set the option `dates` to day_first or month_first."
        raise UnreadableFileError(f"The file {problem}. {remedy}")

    def _parse_unambiguous(self, text: str) -> int:
        if self.style == "spreadsheet":
            seconds = round(float(text.replace(",", ".")) * 86_400)
            return datetime_to_ms(_SERIAL_EPOCH + timedelta(seconds=seconds), self.zone)
        if self.style != "unix" and _COMPACT_DATE.fullmatch(text):
            return parse_time(f"{text[:8]}T{text[8:] or '00'}", self.zone)
        if len(text) in (16, 19) and text.isdecimal():  # Unix microseconds or nanoseconds
            return unix_to_ms(int(text[:13]))
        if self.style == "unix" and text.replace(".", "", 1).isdecimal():
            return unix_to_ms(float(text))
        return parse_time(text, self.zone)

    def _parse_localised(self, text: str) -> tuple[int, int]:
        match = _CLOCK.search(text[:100])
        date_text = f"{text[: match.start()]} {text[match.end() :]}".strip(" ,") if match else text
        dates = dict(_parse_date_candidates(date_text[:100]))
        if self.style in ("day_first", "month_first") and "any" not in dates:
            dates = {"any": dates[self.style]} if self.style in dates else {}
        if not dates:
            raise ValueError(text)
        clock = _parse_clock(match) if match else time()
        times = [datetime_to_ms(datetime.combine(day, clock), self.zone) for day in dates.values()]
        order = "either" if len(dates) == 2 else next(iter(dates))
        if order not in self._order_examples:
            self._order_examples[order] = quote_sample(date_text)
        return times[0], times[-1]


@lru_cache(maxsize=8192)
def _parse_date_candidates(text: str) -> tuple[tuple[str, date], ...]:
    """Return each valid interpretation of `text` as (order of day and month, date)."""
    if match := _YEAR_FIRST.fullmatch(text):
        return (("any", date(int(match[1]), int(match[2]), int(match[3]))),)
    if not (match := _YEAR_LAST.fullmatch(text)):
        return (("any", _parse_month_name_date(text)),)
    first, second, year = map(int, match.groups())
    if year < 100:
        year += 1900 if year >= 70 else 2000
    if first == second:
        return (("any", date(year, first, first)),)
    orders = (("day_first", second, first), ("month_first", first, second))
    return tuple((order, date(year, month, day)) for order, month, day in orders if month <= 12)


def _parse_month_name_date(text: str) -> date:
    """Parse with two defaults, so that a partial date gives two results and raises ValueError."""
    names, words = _DATE_NAMES, re.findall(r"[^\W\d]+", text)
    others = [word for word in words if not names.month(word)]
    is_valid = all(names.weekday(word) is not None or names.jump(word) for word in others)
    if others == words or not is_valid:
        raise ValueError(text)
    defaults = datetime(2000, 1, 1), datetime(2004, 3, 2)
    (day,) = {parser.parse(text, default=default, dayfirst=True).date() for default in defaults}
    return day


def _parse_clock(match: re.Match[str]) -> time:
    hours, minutes, seconds, fraction, am_pm, utc, sign, zone_hours, zone_minutes = match.groups("")
    hour = int(hours) % 12 + 12 * (am_pm in "pP") if am_pm else int(hours)
    zone = UTC if utc else None
    if sign:
        offset = timedelta(hours=int(zone_hours), minutes=int(zone_minutes or 0))
        zone = timezone(offset if sign == "+" else -offset)
    return time(hour, int(minutes), int(seconds or 0), int(fraction[:6].ljust(6, "0")), zone)


@lru_cache(maxsize=4096)
def _parse_log_date(text: str) -> int:
    try:
        if match := _LOG_DATE.fullmatch(text.lower()):
            day = date(int(match[3]), _DATE_NAMES.month(match[2]) or 0, int(match[1]))
        else:
            day = date.fromisoformat(text)
    except ValueError:
        raise ValueError("has no date like 31/Mar/2026 or 2026-03-31") from None
    midnight = (day - _EPOCH.date()).days * DAY_MS
    # A margin of one day at each end keeps every clock time and offset within range.
    if not DAY_MS <= midnight < MAX_TIME_MS - DAY_MS:
        raise ValueError("is not between 1970 and 2200")
    return midnight


def _parse_log_clock(text: str) -> int:
    try:
        clock = time.fromisoformat(text)
    except ValueError:
        raise ValueError("has no time of day like 09:30:00") from None
    return ((clock.hour * 60 + clock.minute) * 60 + clock.second) * 1000 + clock.microsecond // 1000


@lru_cache(maxsize=4096)
def _parse_log_offset(text: str) -> int:
    if text in ("", "Z", "GMT", "UTC"):
        return 0
    if not (match := _LOG_OFFSET.fullmatch(text)):
        raise ValueError("has no offset from UTC like +0100")
    minutes = int(match[2]) * 60 + int(match[3] or 0)
    return (-minutes if match[1] == "-" else minutes) * MINUTE_MS


class LogTimeParser:
    """Parser for the times of one log. `zone` applies to times without an offset.

    Date, clock time and offset each have few distinct values, so they are cached separately.
    """

    def __init__(self, zone: tzinfo = UTC) -> None:
        self._zone = zone
        self._parse_clock = lru_cache(maxsize=100_000)(_parse_log_clock)

    def parse_parts(self, day: str, clock: str, offset: str) -> int:
        try:
            # The slice bounds the size of cache keys: ISO 8601 allows any number of decimals.
            local = _parse_log_date(day) + self._parse_clock(clock[:64])
            return local - (_parse_log_offset(offset) if offset else self._get_zone_offset(local))
        except ValueError as error:
            raise ValueError(f"time {error}") from None

    def parse_json_value(self, text: str, iso_zone: tzinfo) -> int:
        """Parse a Common Log Format time, Unix nanoseconds, or what `parse_time` accepts."""
        if not text:
            raise ValueError("has no time")
        if match := _LOG_TIME.fullmatch(text):
            return self.parse_parts(*match.groups())
        try:
            if text.isdecimal() and float(text) >= _MIN_NANOSECONDS:
                return parse_time(float(text) / 1e6, iso_zone)
            return parse_time(text.replace("/", "-"), iso_zone)
        except ValueError as error:
            raise ValueError(f"time {error}") from None

    def parse_columns(
        self, day: EncodedColumn, clock: EncodedColumn, offset: EncodedColumn, rows: RowValidator
    ) -> Integers:
        def parse(column: EncodedColumn, parse_part: Callable[[str], int]) -> Integers:
            return np.array(rows.parse_column("time", column, parse_part, 0), int)[column.codes]

        local = parse(day, _parse_log_date) + parse(clock, _parse_log_clock)
        offsets = parse(offset, _parse_log_offset)
        is_naive = ~offset.is_nonempty() & rows.is_valid
        minutes, codes = np.unique(local[is_naive] // MINUTE_MS * MINUTE_MS, return_inverse=True)
        offsets[is_naive] = np.fromiter(map(self._get_zone_offset, minutes.tolist()), int)[codes]
        return local - offsets

    def _get_zone_offset(self, local_ms: int) -> int:
        offset = self._zone.utcoffset(_EPOCH + local_ms * _MILLISECOND)
        return offset // _MILLISECOND if offset else 0
