"""What every format is opened as, and the record of how it was read."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from kgjax.data.reader import limits
from kgjax.data.reader.schema import ReadOptions, Schema, plain_name
from kgjax.errors import UserError
from kgjax.messages import counted, listed, log, option

SAMPLE_ROWS = 200
_FEW_BAD = 0.25  # Skipping a larger share of malformed rows would hide a wrong reading.
_MALFORMED = "malformed row"
Batch = tuple[list[pa.Array], np.ndarray]
"""Some rows of the chosen columns as strings, and each row's line or number from 1."""


@dataclass(frozen=True)
class Sheet:
    """An open table whose columns have yet to be chosen.

    Attributes:
      names: a name for each column, or None without a header.
      sample: some rows, all as wide as the table.
      read: yields the columns at the given positions.
    """

    names: list[str] | None
    sample: list[list[str]]
    read: Callable[[Sequence[int]], Iterator[Batch]]

    @property
    def width(self) -> int:
        return len(self.names) if self.names else max(map(len, self.sample), default=0)

    @property
    def is_named(self) -> bool:
        """False too for the numbers that pandas gives to columns without names."""
        return any(name and not name.isdecimal() for name in self.names or ())

    def title(self, position: int) -> str:
        """What messages call a column: its name, or else its position from 1."""
        return (self.names[position] if self.names and self.is_named else "") or str(position + 1)

    def plain(self, position: int) -> str:
        return plain_name(self.title(position))

    def top(self, position: int) -> list[str]:
        """A column's values in the sample, without the empty ones."""
        return [row[position] for row in self.sample if row[position]]


@dataclass
class Report:
    """How one input was understood.

    Attributes:
      columns: for each role, its column's name or position from 1.
      left_out: counts of the rows that were not kept, by the reason.
      unread: the columns, and other parts of the file or its folder, that were not used.
      may_have_header: whether the first row was taken as data only for want of known names.
      literals: RDF's, as strings subject, predicate, value, datatype and language.
    """

    source: str
    format: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    rows: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    unread: list[str] = field(default_factory=list)
    may_have_header: bool = False
    literals: pa.Table | None = field(default=None, repr=False)

    def summary(self) -> dict[str, Any]:
        kept = {key: getattr(self, key) for key in ("source", "format", "columns", "rows")}
        return kept | {"left_out": dict(+self.left_out), "unread": self.unread}


def reading_summary(reports: Sequence[Report]) -> dict[str, Any]:
    """How several inputs were read, as plain values. `columns` are those of the first."""
    return {
        "format": ", ".join(dict.fromkeys(report.format for report in reports)),
        "columns": reports[0].columns if reports else {},
        "left_out": sum(sum(report.left_out.values()) for report in reports),
        "inputs": [report.summary() for report in reports],
    }


@dataclass
class Reading:
    """One input being read. `chosen` is the position in `sheet` of each role's column."""

    schema: Schema
    options: ReadOptions
    report: Report
    unit: str = "line"
    sheet: Sheet = Sheet(None, [], lambda _: iter(()))
    chosen: dict[str, int] = field(default_factory=dict)
    _first_fault: tuple[int, str, str] | None = None
    _details: dict[str, str] = field(default_factory=dict)

    def refusal(self, message: str, place: int | None = None) -> UserError:
        """The error to raise about this input, or about one of its lines."""
        where = "" if place is None else f", {self.unit} {place}"
        return UserError(f"{self.report.source}{where}: {message}")

    def note(self, message: str) -> None:
        log.info("%s: %s", self.report.source, message)

    def leave_out(self, noun: str, count: Any = 1, detail: str = "") -> None:
        """Counts rows for the closing warning. `detail` follows the noun there."""
        self.report.left_out[noun] += int(count)
        self._details[noun] = detail

    def check_memory(self, needed: int) -> None:
        limits.check_memory(self.report.source, needed)

    def question(self, doubt: str, advice: str = "") -> UserError:
        """The error for a doubt about the columns, which shows them."""
        first = self.sheet.names or next(iter(self.sheet.sample), [])
        if len(first) == 1 and self.report.format.endswith("text"):
            advice = f"Pass {option('delimiter')} to say what separates the fields."
            advice += self.layout_advice()
        usage = option("columns", self.schema.usage)
        advice = advice or f"Pass {usage}, each a name or a position from 1.{self.layout_advice()}"
        seen = f"It has {counted(len(first), 'column')}: {listed(first, 24)}"
        return self.refusal(f"{doubt}. {seen}. {advice}")

    def layout_advice(self) -> str:
        has_lists = any(cell.startswith("[") for row in self.sheet.sample[:1] for cell in row)
        layouts = self.schema.layouts if has_lists or not self.sheet.names else {}
        return "".join(f" If a row is {v}, pass {option('layout', k)}." for k, v in layouts.items())

    def malformed(self, places: Sequence[int] | np.ndarray, cause: str, advice: str = "") -> None:
        """Records bad rows. `cause` is the first one's; `advice` is for when there are many."""
        fault = (int(places[0]), cause, advice)
        self.report.left_out[_MALFORMED] += len(places)
        self._first_fault = min(self._first_fault or fault, fault)
        if self.report.left_out[_MALFORMED] > max(100_000, _FEW_BAD * places[-1]):
            self._stop_if_malformed(good=0)

    def finish(self, rows: int) -> Report:
        """Raises for the first malformed row, or else logs what was left out."""
        self._stop_if_malformed(rows)
        self.report.rows = rows
        for noun, count in (+self.report.left_out).items():
            first = self._first_fault if noun == _MALFORMED else None
            detail = self._details.get(noun, "")
            detail += f" (first at {self.unit} {first[0]}: {first[1]})" if first else ""
            log.warning("%s: left out %s%s.", self.report.source, counted(count, noun), detail)
        if self.report.unread:
            self.note(f"not using {listed(self.report.unread, 24)}.")
        return self.report

    def _stop_if_malformed(self, good: int) -> None:
        if not self._first_fault or self.options.bad_rows == "skip":
            return
        (place, cause, advice), bad = self._first_fault, self.report.left_out[_MALFORMED]
        way_out = f"Mend it, or pass {option('bad_rows', 'skip')} to skip {bad:,} in all."
        way_out += self.layout_advice() * (" fields " in cause)
        if not good or bad > max(1, _FEW_BAD * (bad + good)):
            way_out = f"Too many rows are malformed to skip them.{advice or ' Mend the file.'}"
        raise self.refusal(f"{cause}. {way_out}", place)
