"""Python objects as sheets. Their libraries are recognised without being imported."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import as_cell, as_strings, as_text
from kgjax.data.reader.frames import arrow_if_uniform, column_sheet, pandas_sheet
from kgjax.data.reader.grid import Rows, grid_sheet
from kgjax.data.reader.sheet import BATCH_ROWS, SAMPLE_ROWS, Batch, Reading, Sheet

Numbered = Iterator[tuple[int, Any]]
_NESTED = {list, dict, set}
_MOST_COLUMNS = 100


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
    """Columns by name, records by id, one value for each key, or else one record."""
    schema, names, values = reading.schema, list(map(str, mapping)), list(mapping.values())
    keys_are_names = bool(schema.named_roles(names))
    if values and all(isinstance(value, Mapping) for value in values):
        inner_keys = list(dict.fromkeys(chain.from_iterable(values)))
        is_by_row = keys_are_names or all(str(key).isdecimal() for key in inner_keys)
        if not is_by_row and schema.named_roles(["id", *map(str, inner_keys)]):
            records = ({"id": key, **record} for key, record in mapping.items())
            return records_sheet(enumerate(records, 1), reading)
        if len(values) <= _MOST_COLUMNS:  # Columns by row number, as pandas writes them.
            values = [[*map(column.get, inner_keys)] for column in values]
    if all(map(_is_sequence, values)):
        return column_sheet(names, list(map(list, values)), reading)
    if not keys_are_names and (len(schema.roles) == 2 or schema.is_wide):
        return column_sheet(None, [list(mapping), values], reading)
    return records_sheet(enumerate([mapping], 1), reading)


def records_sheet(records: Numbered, reading: Reading) -> Sheet | None:
    """A sheet of numbered rows that are dicts, sequences, or single values."""
    # Where every key is wanted, one may first appear in the last record.
    top = list(islice(records, None if reading.schema.is_wide else SAMPLE_ROWS))
    if not top:
        return None
    records = chain(top, records)
    dicts = [record for _, record in top if isinstance(record, Mapping)]
    if 2 * len(dicts) < len(top):
        return _sequences_sheet(records, _cells(top[0][1]), reading)
    keys = list(dict.fromkeys(chain.from_iterable(dicts)))
    sample = [[as_text(record.get(key)) for key in keys] for record in dicts[:SAMPLE_ROWS]]
    return Sheet([str(key) for key in keys], sample, partial(_dict_batches, records, keys, reading))


def _sequences_sheet(records: Numbered, first: Sequence[Any], reading: Reading) -> Sheet | None:
    if reading.options.header is None and not reading.options.wanted_names:
        # A program's rows are data, unless the first spells out the name of every column.
        words = [text for cell in first if len(text := as_text(cell)) > 1]
        names_all = len(reading.schema.named_roles(words)) == len(first)
        is_header = len(words) > 1 and (names_all or reading.schema.is_header(words))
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
        if reading.schema.is_wide:
            yield place, list(map(as_cell, row))
        elif _NESTED.isdisjoint(map(type, row)):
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
