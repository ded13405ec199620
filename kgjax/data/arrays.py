"""Conversions between Python, NumPy and Arrow that leave pandas unimported.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which costs
more time than answering a query. So does a Python value passed to a compute function.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.errors import UserError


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
    return as_strings(values.to_pylist())


_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
