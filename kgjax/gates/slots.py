"""Which entities fill which slots. Slot s holds the answers of directed relation s."""

import functools

import numpy as np
from scipy import sparse

from kgjax.data import both_directions


class Slots:
    """The matrix C of eq 3.1 of Lu (2023), and draws from it. X = C C^T is never built.

    Attributes:
      counts: C, [entities, 2 R]: how often each entity fills each slot.
      facts, members: each slot's number of facts, and of distinct entities.
    """

    def __init__(self, triples: np.ndarray, relations: int):
        _, slots, answers = both_directions(triples, relations).T
        shape = (answers.max() + 1, 2 * relations)
        self.counts = sparse.csr_array((np.ones(len(slots)), (answers, slots)), shape)
        self._by_slot = self.counts.tocsc()
        self.facts = np.bincount(slots, minlength=2 * relations)
        self.members = np.diff(self._by_slot.indptr)
        self.entities = np.flatnonzero(np.diff(self.counts.indptr))

    def members_of(self, slot: int) -> tuple[np.ndarray, np.ndarray]:
        """Its entities, and how often each fills it."""
        places = slice(*self._by_slot.indptr[slot : slot + 2])
        return self._by_slot.indices[places], self._by_slot.data[places]

    def draw_fillers(self, rng: np.random.Generator, slots: np.ndarray, count: int) -> np.ndarray:
        """[slots, count] entities, each as likely as its share of the slot's facts."""
        return _draw_within(rng, self._fillers, self.facts, slots, count)

    def draw_pairs(
        self, rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs [count, 2] that share a slot, each one's X, and its importance weight.

        The weighted sum of any term over these estimates its sum over all pairs with X > 0.
        """
        slots = rng.choice(len(self.members), count, p=self.members**2.0 / self.pairs)
        pairs = _draw_within(rng, self._by_slot.indices, self.members, slots, 2)
        shared = self.counts[pairs[:, 0]].multiply(self.counts[pairs[:, 1]])
        return pairs, shared.sum(axis=1), self.pairs / (count * np.diff(shared.indptr))

    @functools.cached_property
    def pairs(self) -> float:
        """Ordered pairs of entities, counted once for each slot that they share."""
        return float(np.sum(self.members**2.0))

    @functools.cached_property
    def _fillers(self) -> np.ndarray:
        return np.repeat(self._by_slot.indices, self._by_slot.data.astype(np.intp))


def _draw_within(
    rng: np.random.Generator, values: np.ndarray, sizes: np.ndarray, runs: np.ndarray, count: int
) -> np.ndarray:
    """From each of some runs of `values`, which have these sizes."""
    starts = np.cumsum(sizes) - sizes
    return values[starts[runs, None] + rng.integers(sizes[runs, None], size=(len(runs), count))]
