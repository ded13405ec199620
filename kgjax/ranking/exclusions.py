"""Which entities do not compete for a query, as one bit for each.

Within a block of C entities, bit b of byte j stands for entity b * C / 8 + j, so that the sweep
unpacks whole vectors at once.
"""

import dataclasses

import numpy as np

from kgjax.data import both_directions, query_keys
from kgjax.sharding.layout import Layout


class KnownAnswers:
    """The answers that some facts give to the queries at hand."""

    def __init__(self, facts: np.ndarray, queries: np.ndarray, entities: int, relations: int):
        asked = np.zeros(entities, bool)
        asked[queries[:, 0]] = True
        # Sorting only the facts that a query can meet keeps a single query quick on a large graph.
        ends = facts == queries[0, 0] if len(queries) == 1 else asked.take(facts, mode="clip")
        directed = both_directions(facts[np.flatnonzero(ends[:, 0] | ends[:, 2])], relations)
        keys = query_keys(directed)
        order = np.argsort(keys)
        self._keys, self._answers = keys[order], directed[order, 2]

    def of(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of an index into `keys` and a known answer to that query."""
        starts = np.searchsorted(self._keys, keys)
        counts = np.searchsorted(self._keys, keys, side="right") - starts
        places = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
        return np.repeat(np.arange(len(keys)), counts), self._answers[places]


@dataclasses.dataclass(frozen=True)
class Exclusions:
    """Builds the bits for chunks of queries.

    Attributes:
      known: the answers to filter out.
      candidates: the only entities that may compete, or None for all.
      loopless: by directed relation, whether a query's own head is excluded.
    """

    layout: Layout
    known: KnownAnswers
    candidates: np.ndarray | None = None
    loopless: np.ndarray | None = None

    def shared_bits(self) -> np.ndarray:
        """The bits that all queries have in common: padding, and whatever is no candidate."""
        excluded = np.ones(self.layout.padded, bool)
        excluded[slice(self.layout.entities) if self.candidates is None else self.candidates] = 0
        blocks = excluded.reshape(-1, 8, self.layout.block // 8)
        return np.packbits(blocks, axis=1, bitorder="little").ravel()

    def bits(self, queries: np.ndarray, shared: np.ndarray) -> np.ndarray:
        """[Q, padded / 8] for queries (head, directed relation)."""
        bits = np.tile(shared, (len(queries), 1))
        self._set(bits, *self.known.of(query_keys(queries)))
        if self.loopless is not None:
            rows = np.flatnonzero(self.loopless[queries[:, 1]])
            self._set(bits, rows, queries[rows, 0])
        return bits

    def _set(self, bits: np.ndarray, rows: np.ndarray, entities: np.ndarray) -> None:
        width = self.layout.block // 8
        block, within = np.divmod(entities, self.layout.block)
        places = rows * bits.shape[1] + block * width + within % width
        np.bitwise_or.at(bits.reshape(-1), places, (1 << within // width).astype(np.uint8))
