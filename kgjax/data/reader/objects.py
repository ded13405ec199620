"""Python objects as sheets. Their libraries are recognised without being imported."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import as_strings, as_text
from kgjax.data.reader.frames import arrow_if_uniform, column_sheet, pandas_sheet
from kgjax.data.reader.grid import Rows, grid_sheet
from kgjax.data.reader.sheet import BATCH_ROWS, SAMPLE_ROWS, Batch, Reading, Sheet

Numbered = Iterator[tuple[int, Any]]
_NESTED = {list, dict, set}


def object_sheet(source: Any, reading: Reading) -> Sheet | None:
    reading.report.format = type(source).__name__
    if _is_a(source, "pandas", "DataFrame"):
        return pandas_sheet(source, reading)
    if _is_a(source, "networkx", "Graph"):
        return records_sheet(enumerate(_edges(source, reading), 1), reading)
    if isinstance(source, pa.Array | pa.ChunkedArray):
        return column_sheet(None, [source], reading)
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns"):
        table = pa.table(source)
        return column_sheet(table.column_names, table.columns, reading)
    if isinstance(source, np.ndarray) and (source.ndim == 2 or source.dtype.names):
        return _array_sheet(source, reading)
    if isinstance(source, Mapping):
        return mapping_sheet(source, reading)
    if (
        isinstance(source, Iterable)
        and not isinstance(source, bytes)
        and not hasattr(source, "read")
    ):
        # A set has no order of its own, and ids must not depend on the hash seed.
        rows = sorted(source, key=repr) if isinstance(source, set | frozenset) else source
        return records_sheet(enumerate(rows, 1), reading)
    raise reading.refusal("this is not a table. Give a path, a DataFrame or a list of rows.")


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _array_sheet(array: np.ndarray, reading: Reading) -> Sheet | None:
    names = list(array.dtype.names) if array.dtype.names else None
    columns = [array[name] for name in names] if names else array.T
    return column_sheet(names, [arrow_if_uniform(column) for column in columns], reading)


def _edges(graph: Any, reading: Reading) -> Iterator[dict[str, Any]]:
    """A multigraph's keys are relations when they are text and no attribute says otherwise."""
    reading.report.left_out["isolated node"] += sum(degree == 0 for _, degree in graph.degree)
    keys = {"keys": True} if graph.is_multigraph() else {}
    for source, target, *key, attributes in graph.edges(data=True, **keys):
        # The two ends keep their roles even if an attribute is called `source`.
        edge = {**attributes, "source": as_text(source), "target": as_text(target)}
        if (
            key
            and isinstance(key[0], str)
            and "relation" not in reading.schema.named_roles([*edge])
        ):
            edge["relation"] = key[0]
        yield edge


def mapping_sheet(mapping: Mapping[Any, Any], reading: Reading) -> Sheet | None:
    """Columns by name, or else one value for each key."""
    values = list(mapping.values())
    if not all(map(_is_sequence, values)):
        if len(reading.schema.roles) == 2:
            return column_sheet(None, [list(mapping), values], reading)
        return records_sheet(enumerate([mapping], 1), reading)
    return column_sheet([str(name) for name in mapping], list(map(list, values)), reading)


def records_sheet(records: Numbered, reading: Reading) -> Sheet | None:
    """A sheet of numbered rows that are dicts, sequences, or single values."""
    top = list(islice(records, SAMPLE_ROWS))
    if not top:
        return None
    records = chain(top, records)
    dicts = [record for _, record in top if isinstance(record, Mapping)]
    if 2 * len(dicts) < len(top):
        return _sequences_sheet(records, _cells(top[0][1]), reading)
    keys = list(dict.fromkeys(chain.from_iterable(dicts)))
    sample = [[as_text(record.get(key)) for key in keys] for record in dicts]
    return Sheet([str(key) for key in keys], sample, partial(_dict_batches, records, keys, reading))


def _sequences_sheet(records: Numbered, first: Sequence[Any], reading: Reading) -> Sheet | None:
    if reading.options.header is None and not reading.options.wanted_names:
        # A program's rows are data, unless the first spells out the name of every column.
        words = [text for cell in first if len(text := as_text(cell)) > 1]
        is_header = len(reading.schema.named_roles(words)) == len(first) > 1
        reading.options = replace(reading.options, header=is_header)
    flat = _flat(((place, _cells(record)) for place, record in records), reading)
    blocks = (Rows.of(rows, places) for places, rows in _chunks(flat))
    return grid_sheet(blocks, reading)


def _dict_batches(
    records: Numbered, keys: list[Any], reading: Reading, positions: Sequence[int]
) -> Iterator[Batch]:
    wanted = [keys[position] for position in positions]
    values = (
        (place, [*map(record.get, wanted)] if hasattr(record, "get") else [None] * len(wanted))
        for place, record in records
    )
    for places, rows in _chunks(_flat(values, reading)):
        yield Batch([as_strings(column) for column in zip(*rows, strict=True)], np.array(places))


def _flat(rows: Numbered, reading: Reading) -> Numbered:
    for place, row in rows:
        if _NESTED.isdisjoint(map(type, row)):
            yield place, row
        else:
            reading.malformed(place, "a list or a record stands where a label should")


def _chunks(records: Numbered) -> Iterator[tuple[Sequence[int], Sequence[Any]]]:
    # Small chunks stay in the cache, and spare the garbage collector.
    while chunk := list(islice(records, BATCH_ROWS // 16)):
        places, rows = zip(*chunk, strict=True)
        yield places, rows


def _cells(row: Any) -> Sequence[Any]:
    return row if type(row) in (list, tuple) else list(row) if _is_sequence(row) else [row]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
