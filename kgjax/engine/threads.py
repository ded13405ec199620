"""Threads for work that releases the interpreter's lock: Numba's, NumPy's and XLA's."""

import collections
import contextlib
import functools
import itertools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_MOST_AHEAD = 4
T = TypeVar("T")


def in_threads(
    function: Callable[..., Any], values: Iterable[Any], fewest: int = 4, most: int | None = None
) -> list[Any]:
    """Maps `function` over `values`, on every core that the process may use.

    Args:
      fewest: with fewer values than this, starting threads would cost more than it saves.
      most: a limit on the threads.
    """
    threads = min(_cores(), most or math.inf)
    if len(values := list(values)) < fewest or threads == 1:
        return list(map(function, values))
    with _pool(int(threads)) as pool:
        return list(pool.map(function, values))


def ahead_in_threads(function: Callable[[Any], T], values: Iterable[Any]) -> Iterator[T]:
    """As `in_threads`, but lazily: only a few values and results are in memory at once."""
    values, threads = iter(values), min(_cores(), _MOST_AHEAD)
    first = list(itertools.islice(values, threads))
    if len(first) < 2:
        yield from map(function, itertools.chain(first, values))
        return
    with _pool(threads) as pool:
        pending = collections.deque(pool.submit(function, value) for value in first)
        for value in values:
            pending.append(pool.submit(function, value))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)


def in_slices(function: Callable[[slice], Any], count: int, size: int, **limits: Any) -> list[Any]:
    """Maps `function` over slices of `count` rows, `size` at a time, as `in_threads` does."""
    return in_threads(function, (slice(at, at + size) for at in range(0, count, size)), **limits)


@contextlib.contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    with one_blas_thread, ThreadPoolExecutor(threads) as pool:
        yield pool


class _OneBlasThread:
    """Stops BLAS's own threads from competing with ours. Uses may nest or overlap."""

    def __init__(self) -> None:
        self._lock, self._users, self._limits = threading.RLock(), 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limits.enter_context(
                    _libraries(len(sys.modules)).limit(limits=1, user_api="blas")
                )
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limits.close()


one_blas_thread = _OneBlasThread()


@functools.lru_cache(maxsize=1)
def _libraries(imported_modules: int) -> ThreadpoolController:
    """The search takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1
