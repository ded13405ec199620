"""Conversions between Python, NumPy and Arrow that leave pandas unimported.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which costs
more time than answering a query. So does a Python value passed to a compute function.
"""

from collections.abc import Iterable, Mapping
from functools import partial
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


def strings_in(data: bytes | memoryview, ends: np.ndarray) -> pa.Array:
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
    bits = partial(np.packbits, bitorder="little")
    data = pa.py_buffer(bits(values) if values.dtype == bool else values)
    present = None if missing is None else pa.py_buffer(bits(~np.ravel(missing)))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [present, data])


def to_numpy(array: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A read-only view of numbers or booleans that hold no null."""
    array = contiguous(array)
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    return np.from_dlpack(array)


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The array in one piece."""
    chunks = getattr(array, "chunks", [array]) or [pa.nulls(0, array.type)]
    return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)


def pick(rows: Any, which: np.ndarray) -> Any:
    """The rows of an Arrow array or table that a NumPy mask or array of indices picks."""
    return (rows.filter if which.dtype == bool else rows.take)(from_numpy(which))


def joined(*parts: pa.Array | str) -> pa.Array:
    """Concatenates strings row by row."""
    arrays = (scalar(part) if isinstance(part, str) else part for part in (*parts, ""))
    return pc.binary_join_element_wise(*arrays)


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
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if values.type in (pa.string(), pa.large_string()) or pa.types.is_integer(values.type):
        return pc.coalesce(values.cast(pa.string()), scalar(""))
    if pa.types.is_boolean(values.type) or values.type in (pa.null(), pa.string_view()):
        return as_strings(values.cast(pa.string()))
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


def numbered(texts: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """An int32 id for each text, by first appearance, and the distinct texts."""
    if not len(texts):
        return np.empty(0, np.int32), strings([])
    encoded = texts.dictionary_encode()
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    return np.concatenate([to_numpy(chunk.indices) for chunk in chunks]), chunks[-1].dictionary


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Which strings hold a match of the regular expression."""
    return to_numpy(pc.match_substring_regex(texts, pattern))


def are_among(texts: pa.Array, others: pa.Array) -> np.ndarray:
    """Which strings are among `others`."""
    return to_numpy(pc.is_in(texts, value_set=others))


def places_in_runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """`arange(start, start + length)` of each run, end to end."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def rows_by_value(values: np.ndarray, count: int) -> list[np.ndarray]:
    """For each number below `count`, the rows of `values` that hold it, in order."""
    order = np.argsort(values, kind="stable")
    return np.split(order, np.searchsorted(values[order], np.arange(count + 1)))[1:-1]
