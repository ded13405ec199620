"""Conversions between Python, NumPy and Arrow that leave pandas unimported.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which costs
more time than answering a query. So does a Python value passed to a compute function.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.errors import UserError

LIST_MARK = "\x1f"
"""Stands before each value of a cell that came as a list."""


def strings(texts: Iterable[str]) -> pa.Array:
    """An Arrow string array of these texts."""
    try:
        encoded = [text.encode() for text in texts]
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object!r} is not valid Unicode text; spell it in UTF-8.") from None
    ends = np.cumsum(np.fromiter(map(len, encoded), np.int64, len(encoded)))
    return strings_in(b"".join(encoded), ends)


def strings_in(data: bytes, ends: np.ndarray) -> pa.Array:
    """Views UTF-8 `data` as consecutive strings that stop at the offsets `ends`."""
    offsets = np.concatenate([[0], ends]).astype(np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(ends), buffers).cast(pa.string())


def scalar(text: str) -> pa.Scalar:
    """One string, as compute functions take it."""
    return strings([text])[0]


def from_numpy(values: Any, missing: np.ndarray | None = None) -> pa.Array:
    """An Arrow array of these numbers or booleans, flattened; null where `missing`."""
    values = np.ascontiguousarray(values).reshape(-1)
    data = _bits(values) if values.dtype == bool else pa.py_buffer(values)
    present = None if missing is None else _bits(~np.asarray(missing).reshape(-1))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [present, data])


def _bits(flags: np.ndarray) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def to_numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A read-only view of numbers or booleans that hold no null."""
    array = contiguous(array)
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The array in one piece."""
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return pa.concat_arrays(array.chunks or [pa.nulls(0, array.type)])


def text_bytes(texts: pa.Array) -> memoryview:
    """The bytes of a string array's values, end to end."""
    _, offsets, data = texts.buffers()
    if not len(texts) or data is None:
        return memoryview(b"")
    bounds = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return memoryview(data)[bounds[0] : bounds[-1]]


def is_empty(texts: pa.Array) -> np.ndarray:
    """Which strings have no characters."""
    return to_numpy(pc.binary_length(texts)) == 0


def as_text(value: Any) -> str:
    """A Python value as a label: `7.0` is `7`, and a missing value is empty."""
    if isinstance(value, str):
        return value
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return "" if value is None or type(value).__name__ in ("NAType", "NaTType") else str(value)


def as_strings(values: Any) -> pa.Array:
    """An Arrow array or any iterable as labels, each as `as_text` gives it."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return strings([value if type(value) is str else as_text(value) for value in values])
    values = contiguous(values)
    if pa.types.is_dictionary(values.type):
        return as_strings(values.dictionary_decode())
    if values.type in _TEXT_TYPES or pa.types.is_integer(values.type):
        return pc.coalesce(values.cast(pa.string()), scalar(""))
    if values.type in (pa.float32(), pa.float64()):
        return _float_texts(values)
    if pa.types.is_timestamp(values.type):
        no_fraction = "." + "000" * ("s", "ms", "us", "ns").index(values.type.unit)
        return as_strings(pc.replace_substring(values.cast(pa.string()), no_fraction, ""))
    return as_strings(values.to_pylist())


def _float_texts(values: pa.Array) -> pa.Array:
    numbers = to_numpy(pc.coalesce(values.cast(pa.float64()), from_numpy(np.nan)[0]))
    is_whole = (np.abs(numbers) < 2**63) & (numbers == np.floor(numbers))
    whole = from_numpy(np.where(is_whole, numbers, 0).astype(np.int64), missing=~is_whole)
    others = values.take(from_numpy(np.arange(len(values)), missing=is_whole | np.isnan(numbers)))
    return pc.coalesce(whole.cast(pa.string()), others.cast(pa.string()), scalar(""))


def as_cell(value: Any) -> str:
    """As `as_text`, but a list is its values, each after `LIST_MARK`, and so is a record."""
    if isinstance(value, Mapping):
        entries = ((key, as_cell(entry).split(LIST_MARK)) for key, entry in value.items())
        value = [f"{key}: {part}" for key, parts in entries for part in parts if part]
    elif isinstance(value, set | frozenset):
        value = sorted(value, key=repr)
    if isinstance(value, list | tuple | np.ndarray):
        return "".join(LIST_MARK + as_cell(part) for part in value)
    return as_text(value)


def as_cells(values: Any) -> pa.Array:
    """A column, with each value as `as_cell` gives it."""
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        return strings(map(as_cell, values))
    is_nested = pa.types.is_nested(values.type)
    return as_cells(values.to_pylist()) if is_nested else as_strings(values)


def numbered(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """An int32 id for each text, by first appearance, and the distinct texts."""
    if not len(texts):
        return np.empty(0, np.int32), strings([])
    encoded = texts.dictionary_encode()
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    return np.concatenate([to_numpy(chunk.indices) for chunk in chunks]), chunks[-1].dictionary


def on_distinct(texts: pa.Array, convert: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
    """What `convert` gives for each text, at the cost of the distinct ones only."""
    ids, distinct = numbered(texts)
    return convert(distinct)[ids]


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which strings hold a match of the regular expression."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def are_among(texts: pa.Array, others: pa.Array) -> np.ndarray:
    """Which strings are among `others`."""
    return to_numpy(pc.is_in(texts, value_set=others))


_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())


def places_in_runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` of each run, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
