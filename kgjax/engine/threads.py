"""Threads for work that releases the interpreter's lock: Numba's, NumPy's and XLA's."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any


def in_threads(
    function: Callable[..., Any], values: Iterable[Any], fewest: int = 4, most: int | None = None
) -> list[Any]:
    """Maps `function` over `values`, on every core that the process may use.

    Args:
      fewest: with fewer values than this, starting threads would cost more than it saves.
      most: a limit on the threads.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, most or math.inf)
    if len(values := list(values)) < fewest or threads == 1:
        return list(map(function, values))
    with ThreadPoolExecutor(int(threads)) as pool:
        return list(pool.map(function, values))


def in_slices(function: Callable[[slice], Any], count: int, size: int, **limits: Any) -> list[Any]:
    """Maps `function` over slices of `count` rows, `size` at a time, as `in_threads` does."""
    return in_threads(function, (slice(at, at + size) for at in range(0, count, size)), **limits)
