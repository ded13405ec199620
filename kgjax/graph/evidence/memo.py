"""Results for some queries, which one stage of a training keeps in memory for the next ones."""

from typing import Any

import numpy as np

from kgjax.data.graph import query_keys


class Memo:
    """Holds a table with a method `take(rows)`, and a row for each query. Empty at first."""

    def __init__(self) -> None:
        self._keys = np.empty(0, np.int64)
        self._table: Any = None

    def keep(self, queries: np.ndarray, table: Any) -> None:
        self._keys, firsts = np.unique(query_keys(queries), return_index=True)
        self._table = table.take(firsts)

    def holds(self, queries: np.ndarray) -> np.ndarray:
        return np.isin(query_keys(queries), self._keys)

    def of(self, queries: np.ndarray) -> Any:
        """The rows of these queries, which it must hold."""
        return self._table.take(np.searchsorted(self._keys, query_keys(queries)))
