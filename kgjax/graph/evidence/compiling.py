"""Numba compilation, with a cache that may fail."""

import contextlib
import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

from kgjax.data.locations import bounded_cache

_MOST_CACHED_BYTES = 50 << 20


class _OptionalCache(FunctionCache):
    """A damaged entry or a full disk costs a compilation, never the run."""

    def load_overload(self, *key: Any) -> Any:
        with contextlib.suppress(Exception):
            return super().load_overload(*key)

    def save_overload(self, *entry: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(*entry)


@functools.cache
def _cache_folder() -> Path | None:
    """Named after the loops' code, as Numba misses a change to a callee in another file."""
    folder = bounded_cache("loops", _MOST_CACHED_BYTES)
    sources = map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))
    code = b"".join(source for source in sources if b"@compiled" in source)
    return folder and folder / f"{zlib.crc32(code):08x}"


#: For the small helpers of a loop, where a call would cost more than the work.
inlined: Any = numba.njit(inline="always")


def compiled(function: Callable[..., Any]) -> Any:
    """Compiles a loop that releases the interpreter's lock."""
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy")(function)
    if folder := _cache_folder():
        # Numba reads its folder from a global setting, when the cache object is made.
        config: Any = numba.config
        previous, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        with contextlib.suppress(RuntimeError):  # the folder cannot be written
            dispatcher._cache = _OptionalCache(function)
        config.CACHE_DIR = previous
    return dispatcher


def _population_count(_: Any, integer: Any) -> Any:
    return integer(integer), lambda _, builder, __, arguments: builder.ctpop(*arguments)


#: The number of set bits, for compiled loops. Numba has no `int.bit_count`.
bit_count: Any = intrinsic(_population_count)
