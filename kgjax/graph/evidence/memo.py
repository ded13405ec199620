"""Results for some queries, kept in memory for a later step that asks them again."""

import dataclasses
from typing import Any

import numpy as np

from kgjax.data.graph import query_keys


@dataclasses.dataclass
class Memo:
    """Holds a table with `take` and `joined`, and a row for each query, in or out of fold.

    Attributes:
      room: how many more rows `offer` takes. At 0, threads can share it.
    """

    room: int = 0
    _keys: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, np.int64))
    _table: Any = None

    def keep(self, queries: np.ndarray, out_of_fold: np.ndarray | bool, table: Any) -> None:
        keys = np.concatenate([self._keys, _keys(queries, out_of_fold)])
        self._keys, firsts = np.unique(keys, return_index=True)
        self._table = (table.joined([self._table, table]) if self._table else table).take(firsts)

    def offer(self, queries: np.ndarray, out_of_fold: np.ndarray, table: Any) -> None:
        """Keeps the rows if there is room for them."""
        if len(queries) <= self.room:
            self.room -= len(queries)
            self.keep(queries, out_of_fold, table)

    def holds(self, queries: np.ndarray, out_of_fold: np.ndarray) -> np.ndarray:
        return np.isin(_keys(queries, out_of_fold), self._keys)

    def of(self, queries: np.ndarray, out_of_fold: np.ndarray) -> Any:
        """The rows of these queries, which it must hold."""
        return self._table.take(np.searchsorted(self._keys, _keys(queries, out_of_fold)))


def _keys(queries: np.ndarray, out_of_fold: np.ndarray | bool) -> np.ndarray:
    return 2 * query_keys(queries) + out_of_fold
