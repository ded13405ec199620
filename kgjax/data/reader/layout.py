"""Where a grid's header is, if it has one, and how wide its rows are."""

from collections import Counter
from typing import NamedTuple

from kgjax.data.notes import listed, log
from kgjax.data.reader.schema import plain_name
from kgjax.data.reader.sheet import Reading

_MOST_TITLE_ROWS = 30
_MOST_TITLES_AS_WIDE_AS_DATA = 2


class Layout(NamedTuple):
    """`header_place` is the header's line, or 0 without one."""

    names: list[str] | None
    width: int
    header_place: int = 0


def find_layout(top: dict[int, list[str]], reading: Reading) -> Layout:
    """The layout of a grid, given its first rows that are not blank, by place."""
    rows = list(top.values())
    width = usual_width(rows, len(reading.schema.roles))
    index = None if reading.options.header is False else _header_index(rows, width, reading)
    if index is None:
        reading.report.may_have_header = reading.options.header is None
        return Layout(None, width)
    reading.report.left_out["title row"] += index
    if width == 1 and reading.options.header is None:
        log.info("%s: took %r as a header; --noheader keeps it.", reading.report.source, rows[0][0])
    names = _with_row_numbers(rows[index], rows[index + 1 :])
    return Layout(names, len(names), list(top)[index])


def usual_width(rows: list[list[str]], expected: int) -> int:
    """The commonest width; the expected one if the first row has it or if it ties."""
    counts = Counter(map(len, rows))
    commonest = max(counts, key=lambda width: (counts[width], width == expected))
    return expected if commonest < expected == len(rows[0]) else commonest


def named_header(rows: list[list[str]], reading: Reading) -> int | None:
    """The index of the row that holds the wanted names, if only titles stand above it."""
    for index, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        if _holds_names(row, reading, is_first=index == 0):
            as_wide = sum(len(title) == len(row) for title in rows[:index])
            allowed = _MOST_TITLES_AS_WIDE_AS_DATA if len(row) > 1 else 0
            return index if as_wide <= allowed else None
    return None


def _holds_names(row: list[str], reading: Reading, is_first: bool) -> bool:
    if wanted := reading.options.wanted_names:
        return set(map(plain_name, wanted)) <= set(map(plain_name, row))
    roles = reading.schema.named_roles(row)
    # Further down, a fact such as `from opposite to` is likelier than a header with a strange name.
    return bool(roles) and (is_first or len(roles) in (len(row), len(reading.schema.roles)))


def _header_index(rows: list[list[str]], width: int, reading: Reading) -> int | None:
    if (index := named_header(rows, reading)) is not None:
        return index
    if reading.options.header or reading.options.wanted_names:
        wide = (i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if len(row) >= width)
        return next(wide, 0)
    if not rows[0][0] and _is_numbered(rows[1:]):
        return 0  # pandas and R leave the name of their index empty.
    if not reading.options.wanted_columns:
        _refuse_likely_header(rows, reading)
    return None


def _refuse_likely_header(rows: list[list[str]], reading: Reading) -> None:
    first, *rest = rows
    if advice := reading.schema.mistaken_for(first):
        raise reading.refusal(f"this table {advice}")
    telltales = reading.schema.telltales.split()
    for position, cell in enumerate(first if len(first) == len(reading.schema.roles) else []):
        below = [row[position] for row in rest if len(row) > position]
        if plain_name(cell) in telltales and len(below) > 1 and cell not in below:
            raise reading.refusal(
                f"the first row, {listed(first)}, may be a header. "
                "Pass --header if it names the columns, or --noheader if it is data."
            )


def _with_row_numbers(names: list[str], body: list[list[str]]) -> list[str]:
    """R's `write.table` numbers the rows, and gives that column no place in the header."""
    is_one_short = all(len(row) == len(names) + 1 for row in body)
    counts_up = [row[0] for row in body] == [str(number + 1) for number in range(len(body))]
    return ["", *names] if body and is_one_short and counts_up else names


def _is_numbered(rows: list[list[str]]) -> bool:
    firsts = [row[0] for row in rows]
    return bool(rows) and all(map(str.isdecimal, firsts)) and len(set(firsts)) == len(firsts)
