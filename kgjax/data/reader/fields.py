"""Lines split into fields.

CSV libraries cannot tell a quoted field, whose spaces count, from an unquoted one, and let a stray
quote swallow the rows below it. So Arrow's string kernels split the lines, and only a line whose
quotes may hide a delimiter or a line end is walked field by field.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.arrays import strings, to_numpy
from kgjax.data.reader import limits
from kgjax.data.reader.grid import Rows
from kgjax.data.reader.text import Block

NO_DELIMITER = "\n\n"
"""A mark that no line holds, for files with one value on each line."""
_WHOLLY_QUOTED = r'^"(?:[^"]|"")*"$'
_QUOTED_TEXT = r'(?:[^"]++|"")*+'


@dataclass(frozen=True)
class Splitter:
    """Splits at `delimiter`, where a space means any run of blanks.

    `width`, the expected number of fields, tells stray quotes from real ones.
    """

    delimiter: str
    width: int | None = None

    def rows(self, blocks: Iterable[Block], first: int = 1) -> Iterator[Rows]:
        """The rows of each block. A quoted field that is open at a block's end waits for more."""
        waiting = strings([])
        for block in chain(blocks, [None]):
            lines = pa.concat_arrays([waiting, block.lines]) if block else waiting
            rows, used = self._split(lines, is_last=block is None)
            yield rows._replace(places=rows.places + first)
            waiting, first = lines[used:], first + used

    def _split(self, lines: pa.Array, is_last: bool) -> tuple[Rows, int]:
        pieces = self._pieces(lines)
        cells = pc.utf8_trim_whitespace(pieces.flatten())
        rows = Rows(cells, np.diff(to_numpy(pieces.offsets)), np.arange(len(lines)))
        opens = pc.starts_with(cells, '"')
        if not opens.true_count:
            return rows, len(lines)
        unclosed = pc.and_not(opens, pc.match_substring_regex(cells, _WHOLLY_QUOTED))
        suspects = np.unique(np.repeat(rows.places, rows.widths)[to_numpy(unclosed)])
        used = len(lines)
        if len(suspects):
            rows, used = self._rejoin(rows, lines.to_pylist(), suspects.tolist(), is_last)
        return rows._replace(cells=_unquoted(rows.cells)), used

    def _pieces(self, lines: pa.Array) -> pa.ListArray:
        if self.delimiter == " ":
            return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        return pc.split_pattern(lines, self.delimiter)

    def _rejoin(
        self, rows: Rows, lines: list[str], suspects: list[int], is_last: bool
    ) -> tuple[Rows, int]:
        """Replaces the rows of lines that were split inside quotes."""
        text, starts = "".join(lines), np.cumsum([0, *map(len, lines)])
        untouched, records, used = np.ones(len(lines), bool), {}, len(lines)
        plain_widths = rows.filled_widths()
        for line in (line for line in suspects if untouched[line]):
            fields, end = self._record(text, int(starts[line]), is_last)
            if end is None:
                untouched[line:], used = False, line
                break
            after = int(starts.searchsorted(end))
            if self._quotes_are_real(fields, plain_widths[line:after]):
                untouched[line:after], records[line] = False, fields
        joined = Rows.of(records.values(), list(records))
        joined = joined._replace(cells=pc.utf8_trim_whitespace(joined.cells))
        return rows.take(np.flatnonzero(untouched)).merged(joined), used

    def _record(self, text: str, start: int, is_last: bool) -> tuple[list[str], int | None]:
        """The fields from `start`, quotes and all, and their end; None if it may lie further on."""
        fields: list[str] = []
        while True:
            near_end = len(text) - start < limits.LONGEST_QUOTED_FIELD
            if near_end and not is_last and self._open_field.fullmatch(text, start):
                return fields, None
            match = self._field.match(text, start)
            assert match, "the pattern's second branch takes any text"
            fields.append(match["field"])
            start = match.end()
            if match["line_end"] is not None:
                return fields, start

    def _quotes_are_real(self, fields: list[str], plain_widths: np.ndarray) -> bool:
        """False for `"Heroes` and a later `12"`, given the lines' widths with quotes as text."""
        if self.width is None:
            return True
        fits = len(fields) >= self.width and not "".join(fields[self.width :]).strip()
        if self.delimiter == "\t" and plain_widths[0] == plain_widths[-1] == self.width:
            # Tab-separated files seldom quote, so rows that are whole as they stand are believed.
            return fits and (len(plain_widths) == 1 or all(f.startswith('"') for f in fields))
        return fits or len(plain_widths) == 1 or plain_widths[0] != self.width

    @cached_property
    def _blank(self) -> str:
        return r"[^\S\r\n\t]" if self.delimiter == "\t" else r"[^\S\r\n]"

    @cached_property
    def _open_field(self) -> re.Pattern[str]:
        return re.compile(f'{self._blank}*+"{_QUOTED_TEXT}')

    @cached_property
    def _field(self) -> re.Pattern[str]:
        mark = {" ": "[ \t]+", NO_DELIMITER: "(?!)"}.get(self.delimiter, re.escape(self.delimiter))
        quoted = f'"{_QUOTED_TEXT}"{self._blank}*?'
        line_end = r"(?P<line_end>\r\n|\n|\r|\Z)"
        return re.compile(rf"{self._blank}*+(?P<field>{quoted}|[^\r\n]*?)(?:{line_end}|{mark})")


def _unquoted(cells: pa.Array) -> pa.Array:
    quoted = pc.match_substring_regex(cells, _WHOLLY_QUOTED)
    inner = pc.binary_slice(cells.view(pa.binary()), 1, -1).view(pa.string())
    return pc.if_else(quoted, pc.replace_substring(inner, '""', '"'), cells)
