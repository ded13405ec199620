"""Delimited text: which mark separates the fields."""

from collections.abc import Iterator
from itertools import chain

from kgjax.data.notes import listed
from kgjax.data.reader.fields import NO_DELIMITER, Splitter
from kgjax.data.reader.grid import grid_sheet
from kgjax.data.reader.layout import named_header, usual_width
from kgjax.data.reader.options import DELIMITER_NAMES
from kgjax.data.reader.sheet import SAMPLE_ROWS, Reading, Sheet
from kgjax.data.reader.text import Block

_MARKS = ("\t", ",", ";", "|", "::")
_Rows = list[list[str]]


def delimited_sheet(
    top: Block, rest: Iterator[Block], suffix: str, reading: Reading
) -> Sheet | None:
    """Opens text whose first block, `top`, starts with a line that is not blank."""
    sample = Block(top.lines[:SAMPLE_ROWS], top.first)
    delimiter = reading.options.mark or _find_delimiter(sample, suffix, reading)
    name = DELIMITER_NAMES.get(delimiter, delimiter)
    reading.report.format = "lines" if delimiter == NO_DELIMITER else f"{name}-separated text"
    splitter = Splitter(delimiter, _expected_width(sample, delimiter, reading))
    return grid_sheet(splitter.rows(chain([top], rest), top.first), reading)


def _sample_rows(sample: Block, splitter: Splitter) -> _Rows:
    return [row for rows in splitter.rows([sample]) for row in rows.first(SAMPLE_ROWS).values()]


def _expected_width(sample: Block, delimiter: str, reading: Reading) -> int | None:
    """The width of the header or of most rows; failing that, of lines with quotes taken as text."""
    expected = len(reading.schema.roles)
    rows = _sample_rows(sample, Splitter(delimiter))
    if (index := named_header(rows, reading)) is not None:
        return len(rows[index])
    if rows and (width := usual_width(rows, expected)) >= expected:
        return width
    plain = [line.split(delimiter) for line in sample.lines.to_pylist()]
    return expected if all(len(row) == expected for row in plain) else None


def _find_delimiter(sample: Block, suffix: str, reading: Reading) -> str:
    is_list = len(reading.schema.roles) == 1 and not reading.options.wanted_columns
    marks = _MARKS if is_list else (*_MARKS, " ")
    readings = {mark: _sample_rows(sample, Splitter(mark)) for mark in marks}
    for mark, rows in readings.items():
        index = named_header(rows, reading)
        # A spreadsheet may end each row of a single column with its delimiter.
        if index is not None and (len(rows[index]) > 1 or mark in sample.lines[0].as_py()):
            return mark
    lines = [line for line in sample.lines.to_pylist() if line.strip()]
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        return "\t"
    if is_list:
        return NO_DELIMITER
    splitting = _splits(readings, _MARKS) or _splits(readings, " ")
    if "\t" in splitting or not splitting:
        return "\t"
    return _most_regular({mark: readings[mark] for mark in splitting}, suffix, reading)


def _splits(readings: dict[str, _Rows], marks: str | tuple[str, ...]) -> list[str]:
    """The marks that split at least half of the rows."""
    rows_of = {mark: readings[mark] for mark in marks if readings[mark]}
    return [m for m, rows in rows_of.items() if 2 * sum(len(r) > 1 for r in rows) >= len(rows)]


def _most_regular(readings: dict[str, _Rows], suffix: str, reading: Reading) -> str:
    expected = len(reading.schema.roles)

    def regularity(rows: _Rows) -> tuple[bool, float]:
        width = usual_width(rows, expected)
        return width >= expected, sum(len(row) == width for row in rows) / len(rows)

    best = max(map(regularity, readings.values()))
    marks = [mark for mark, rows in readings.items() if regularity(rows) == best]
    if suffix == ".csv":
        marks = [mark for mark in marks if mark in ",;"] or marks
    if len(marks) > 1:
        raise reading.refusal(
            f"its fields could be separated by any of {listed(marks)}. Say which with --delimiter."
        )
    return marks[0]
