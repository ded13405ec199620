"""Text as seconds since 1970: epoch numbers, ISO 8601, and the other spellings of a date."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.arrays import contiguous, from_numpy, numbered, scalar, to_numpy
from kgjax.data.numerals import as_numbers

DATE_PATTERN = (
    r"(?i)^\d{1,4}[./-]\d{1,2}[./-]\d{2,4}"
    r"|^(\pL{3,9},? )?(\d{1,2}\pL{0,2}[ ./-]*)?"
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\pL*[ .,/-]+\d"
)
"""How dates start: a cheap test, before any is parsed."""
SMALLEST_EPOCH = 1e8
"""March 1973. Smaller numbers are counters or ratings, more likely than times."""

_ORDERS = {"dmy": "%d/%m/%Y", "mdy": "%m/%d/%Y", "ymd": "%y/%m/%d"}
_DIGIT_DATE = re.compile(r"(?<![\d:./-])(\d\d?)[./ -] ?(\d\d?)[./ -] ?(\d{4}|\d\d)(?![\d:])")
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_CLOCK = (
    r"^(?P<start>(?:.*?[ T])?\d\d?):(?P<minutes>[0-5]\d)"
    r"(?:(?P<colon>:)(?P<seconds>[0-5]\d(?:(?P<point>[.,])\d+)?))?(?P<end>(?:[^:\d].*)?)$"
)
_SHEET_DAY_OF_1970 = 25_569
_NO_YEAR = datetime(4, 1, 1)
_Parser = Callable[[str], datetime]


class DateDoubt(ValueError):
    """The dates do not tell their order. `example` is one of them, as it is written."""

    def __init__(self, example: str, problem: str, formats: Iterable[str]) -> None:
        super().__init__(f"{example!r} {problem}")
        self.example, self.formats = example, list(formats)


def as_seconds(texts: pa.Array, time_format: str | None = None) -> np.ndarray:
    """Float64, with NaN for what is no time. Without an offset, a time is taken as UTC.

    A `time_format` such as `%d/%m/%Y` settles only the order, so any time of day may follow.
    """
    order = _order_in(time_format or "")
    if time_format and not order:
        return _spelled(texts, lambda _: lambda text: datetime.strptime(text, time_format))
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            return _stamp_seconds(texts.cast(kind).cast(pa.int64()))
    seconds = np.full(len(texts), np.nan)
    no_clock = ~to_numpy(pc.match_substring(texts, ":"))
    seconds[no_clock] = as_numbers(texts if no_clock.all() else texts.filter(from_numpy(no_clock)))
    is_text = np.isnan(seconds)
    seconds[~is_text] = _epoch_seconds(seconds[~is_text])
    if is_text.any():
        dates = _spelled(texts.filter(from_numpy(is_text)), partial(_any_spelling, order))
        if np.isfinite(dates).any():  # Among dates, a small number is a slip.
            seconds[np.abs(seconds) < SMALLEST_EPOCH] = np.nan
        seconds[is_text] = dates
    return seconds


def date_order(texts: Iterable[str]) -> str | None:
    """The format that all dates such as `03/04/2024` fit; None if there are none."""
    dates = {match.groups(): match[0] for match in map(_DIGIT_DATE.search, texts) if match}
    readings = {
        order: {parts: day for parts in dates if (day := _iso_date(parts, order))}
        for order in _ORDERS.values()
    }
    valid = [parts for parts in dates if any(parts in days for days in readings.values())]
    if not valid:
        return None
    fitting = [order for order, days in readings.items() if len(days) == len(valid)]
    if not fitting:
        likeliest = max(readings.values(), key=len)
        odd = next(parts for parts in valid if parts not in likeliest)
        problem = "has its day and month in another order than other dates"
        raise DateDoubt(dates[odd], problem, list(readings)[:2])
    for parts in valid:
        if len(days := {readings[order][parts] for order in fitting}) > 1:
            raise DateDoubt(dates[parts], f"could be {' or '.join(sorted(days))}", fitting)
    return fitting[0]


def _order_in(time_format: str) -> str | None:
    match = re.fullmatch(r"%(.)[./-]%(.)[./-]%(.)", time_format)
    return _ORDERS.get("".join(match.groups()).lower()) if match else None


def _iso_date(parts: tuple[str, ...], order: str) -> str:
    """Empty if there is no such day."""
    spelling = order if len(parts[2]) == 4 else order.replace("Y", "y")
    try:
        return datetime.strptime("/".join(parts), spelling).date().isoformat()
    except ValueError:
        return ""


def _stamp_seconds(nanoseconds: pa.Array) -> np.ndarray:
    whole, fraction = np.divmod(to_numpy(nanoseconds), 10**9)
    return whole + fraction / 1e9


def _epoch_seconds(numbers: np.ndarray) -> np.ndarray:
    """Tells `20240131`, a spreadsheet's `45322.5`, and units down to nanoseconds by their size."""
    if not numbers.any():
        return numbers
    low, high = numbers.min(), numbers.max()
    if _SHEET_DAY_OF_1970 <= low <= high < 3 * _SHEET_DAY_OF_1970:
        return (numbers - _SHEET_DAY_OF_1970) * 86_400
    for digits, spelling in _COMPACT_FORMATS.items():
        if 19 <= low / 10 ** (digits - 2) <= high / 10 ** (digits - 2) < 21:
            texts = from_numpy(numbers.astype(np.int64)).cast(pa.string())
            stamps = pc.strptime(texts, spelling, "s", error_is_null=True)
            if not stamps.null_count:
                return to_numpy(stamps.cast(pa.int64()))
    if high < 1e11 or np.abs(numbers[numbers != 0]).min() < SMALLEST_EPOCH:
        return numbers
    return numbers / np.array([1, 1e3, 1e6, 1e9])[np.searchsorted([1e11, 1e14, 1e17], numbers)]


def _spelled(texts: pa.Array, parser_for: Callable[[list[str]], _Parser]) -> np.ndarray:
    """Python parses each distinct hour once; minutes and seconds are added in bulk."""
    chunks = texts.chunks if isinstance(texts, pa.ChunkedArray) else [texts]
    hours, rests = zip(*map(_to_the_hour, chunks), strict=True)
    ids, distinct = numbered(pa.chunked_array(hours))
    spellings = distinct.to_pylist()
    parse = parser_for(spellings)
    return np.array([_seconds(text, parse) for text in spellings])[ids] + np.concatenate(rests)


def _to_the_hour(texts: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """`10:00:00.0 PM` and 1805.25, for `10:30:05.25 PM`."""
    found = pc.extract_regex(texts, _CLOCK)
    start, minutes, colon, seconds, point, end = found.flatten()
    zeros = [pc.replace_substring(colon, ":", ":00"), point]
    zeros.append(pc.binary_repeat(scalar("0"), pc.binary_length(point)))
    hours = pc.binary_join_element_wise(start, scalar(":00"), *zeros, end, scalar(""))
    rest = 60 * _number_or_zero(minutes) + _number_or_zero(pc.replace_substring(seconds, ",", "."))
    return contiguous(pc.coalesce(hours, texts)), rest


def _number_or_zero(texts: pa.Array) -> np.ndarray:
    padded = pc.ascii_lpad(pc.coalesce(texts, scalar("")), 1, "0")
    return to_numpy(padded.cast(pa.float64()))


def _seconds(text: str, parse: _Parser) -> float:
    try:
        moment = parse(text.strip())
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    except (ValueError, ArithmeticError, re.error):
        return np.nan


def _any_spelling(order: str | None, texts: list[str]) -> _Parser:
    from dateutil import parser

    chosen = order or date_order(texts) or _ORDERS["dmy"]

    def parse(text: str) -> datetime:
        # dateutil would pick an order for each date alone, and reads GMT+1 as an hour behind.
        text = _DIGIT_DATE.sub(lambda date: _iso_date(date.groups(), chosen) or "?", text, count=1)
        text = re.sub(r"(GMT|UTC)(?=[+-]\d)| \(.*\)$", "", text)
        moment = parser.parse(text, default=_NO_YEAR, tzinfos=lambda _, offset: offset)
        if moment.year == _NO_YEAR.year:
            raise ValueError("no year")
        return moment

    return parse
