"""The one way in for every table: opens it, picks the columns, and checks the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import is_empty
from kgjax.data.reader import limits
from kgjax.data.reader.columns import choose_columns
from kgjax.data.reader.files import is_path, shown
from kgjax.data.reader.formats import open_sheet
from kgjax.data.reader.options import ReadOptions
from kgjax.data.reader.schema import Schema
from kgjax.data.reader.sheet import Batch, Reading, Report, Sheet


class TableReader:
    """Iterates once over a source, as tables of non-empty strings named by the schema's roles.

    `report` says how the source was understood, and is complete when the iteration ends.
    """

    def __init__(self, source: Any, schema: Schema, options: ReadOptions) -> None:
        self.options = options
        self.report = Report(shown(source) if is_path(source) else f"The {type(source).__name__}")
        self._source = source
        self._reading = Reading(schema, options, self.report)

    def __iter__(self) -> Iterator[pa.Table]:
        with open_sheet(self._source, self._reading) as sheet:
            if sheet is not None:
                yield from self._tables(sheet)
        self._reading.stop_if_malformed()
        self._reading.note_left_out()

    def _tables(self, sheet: Sheet) -> Iterator[pa.Table]:
        chosen = choose_columns(sheet, self._reading)
        for role, position in chosen.items():
            self.report.columns[role] = sheet.names[position] if sheet.names else str(position + 1)
        held_bytes = 0
        for batch in sheet.read(list(chosen.values())):
            table = pa.table(self._complete(batch).columns, names=list(chosen))
            self._reading.stop_if_malformed()
            self.report.rows += len(table)
            held_bytes += table.nbytes + limits.BYTES_PER_ROW * len(table)
            limits.check_memory(self.report.source, held_bytes)
            if len(table):
                yield table

    def _complete(self, batch: Batch) -> Batch:
        """The rows that have a value in every column."""
        empty = np.stack([is_empty(column) for column in batch.columns])
        lacking = np.asarray(empty.any(axis=0))
        if not lacking.any():
            return batch
        first = int(lacking.argmax())
        role = list(self.report.columns)[int(empty[:, first].argmax())]
        cause = f"the {role} has no value"
        self._reading.malformed(int(batch.places[first]), cause, int(lacking.sum()))
        return batch.without(lacking)
