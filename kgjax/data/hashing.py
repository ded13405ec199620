"""A hash of arrays that is the same in every process and on every machine."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.arrays import contiguous, text_bytes, to_numpy


def content_hash(*arrays: np.ndarray | pa.Array | pa.ChunkedArray) -> str:
    """Takes NumPy numbers and Arrow strings."""
    digest = hashlib.sha256()
    for part in (part for array in arrays for part in _parts(array)):
        digest.update(len(part).to_bytes(8, "little"))
        digest.update(part)
    return digest.hexdigest()


def _parts(array: np.ndarray | pa.Array | pa.ChunkedArray) -> Iterator[Any]:
    if isinstance(array, np.ndarray):
        yield np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
    else:
        yield from _parts(to_numpy(pc.binary_length(array)))
        yield text_bytes(contiguous(array))
