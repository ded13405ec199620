"""Tables that come in columns: Arrow, Parquet, pandas."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import as_cells, as_strings
from kgjax.data.reader import limits
from kgjax.data.reader.sheet import BATCH_ROWS, SAMPLE_ROWS, Batch, Reading, Sheet


def column_sheet(names: list[str] | None, columns: Sequence[Any], reading: Reading) -> Sheet | None:
    """A sheet of columns that can be sliced: Arrow arrays, NumPy arrays or lists."""
    if len({len(column) for column in columns}) > 1:
        raise reading.refusal("its columns differ in length. Give each a value for every row.")

    def pieces(positions: Sequence[int]) -> Iterator[list[Any]]:
        for start in range(0, len(columns[0]), BATCH_ROWS):
            yield [columns[position][start : start + BATCH_ROWS] for position in positions]

    has_rows = len(columns) and len(columns[0])
    return _sheet(names, columns, pieces, reading) if has_rows else None


def pandas_sheet(frame: Any, reading: Reading) -> Sheet | None:
    """A named index counts as columns when the table lacks the wanted ones without it."""
    schema, options = reading.schema, reading.options
    is_whole = len(frame.columns) >= len(schema.roles) and not options.wanted_names
    wants_more = schema.open_ended and not options.wanted_columns
    if any(frame.index.names) and (wants_more or not is_whole):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [arrow_if_uniform(series) for _, series in frame.items()]
    return column_sheet([str(name) for name in frame.columns], columns, reading)


def arrow_if_uniform(values: Any) -> Any:
    """A pandas or NumPy column in Arrow, which is faster; as a list if its types are mixed."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        return values.tolist()


def parquet_sheet(stream: IO[bytes], reading: Reading) -> Sheet | None:
    import pyarrow.parquet as pq

    def batches(size: int, names: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        try:
            file = pq.ParquetFile(stream)
            limits.check_memory(
                reading.report.source, limits.BYTES_PER_ROW * file.metadata.num_rows
            )
            yield from file.iter_batches(size, columns=names)
        except pa.ArrowException as error:
            raise reading.refusal(f"not a whole Parquet file ({error}). Save it again.") from None

    def pieces(positions: Sequence[int]) -> Iterator[list[Any]]:
        wanted = [names[position] for position in positions]
        return ([batch[name] for name in wanted] for batch in batches(BATCH_ROWS, wanted))

    reading.report.format = "Parquet"
    top = next(batches(SAMPLE_ROWS), None)
    names = top.schema.names if top else []
    return _sheet(names, top.columns, pieces, reading) if top else None


def _sheet(
    names: list[str] | None,
    top: Sequence[Any],
    pieces: Callable[[Sequence[int]], Iterator[list[Any]]],
    reading: Reading,
) -> Sheet:
    def read(positions: Sequence[int]) -> Iterator[Batch]:
        is_wide = reading.schema.is_wide
        if not is_wide and any(_is_nested(top[position]) for position in positions):
            raise reading.refusal("a wanted column holds lists or records. Give one label a row.")
        first = 1
        for columns in pieces(positions):
            texts = list(map(as_cells if is_wide else as_strings, columns))
            yield Batch(texts, first + np.arange(len(columns[0])))
            first += len(columns[0])

    sample = zip(*(_sample_texts(column[:SAMPLE_ROWS]) for column in top), strict=True)
    return Sheet(names, list(map(list, sample)), read)


def _sample_texts(column: Any) -> list[str]:
    """Tolerates bytes that are no text, since the column may not be wanted."""
    if hasattr(column, "type") and pa.types.is_timestamp(column.type):
        return as_strings(column).to_pylist()  # As Python values, they would import pandas.
    values = column.to_pylist() if hasattr(column, "to_pylist") else column
    return as_strings(repr(v) if isinstance(v, bytes) else v for v in values).to_pylist()


def _is_nested(column: Any) -> bool:
    return hasattr(column, "type") and pa.types.is_nested(column.type)
