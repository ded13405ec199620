"""Users' items, in order."""

import dataclasses
import functools

import numpy as np
from scipy import sparse

from kgjax.data import Interactions
from kgjax.data.arrays import places_in_runs


@dataclasses.dataclass(frozen=True, eq=False)
class Histories:
    """User u has `items[starts[u]:starts[u + 1]]`, the earliest first, each with a strength."""

    starts: np.ndarray
    items: np.ndarray
    strengths: np.ndarray

    @classmethod
    def of(
        cls, users: int, owners: np.ndarray, items: np.ndarray, strengths: np.ndarray
    ) -> "Histories":
        """From entries that are sorted by owner."""
        starts = np.concatenate([[0], np.cumsum(np.bincount(owners, minlength=users))])
        return cls(starts, items.astype(np.int32), strengths.astype(np.float32))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    @property
    def positions(self) -> np.ndarray:
        """Each entry's place in its own history."""
        return np.arange(len(self.items)) - np.repeat(self.starts[:-1], self.lengths)

    def where(self, kept: np.ndarray) -> "Histories":
        """The same users, with only these entries."""
        return self.of(len(self), self.owners[kept], self.items[kept], self.strengths[kept])

    def take(self, users: np.ndarray) -> "Histories":
        lengths = self.lengths[users]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        places = places_in_runs(self.starts[users], lengths)
        return Histories(starts, self.items[places], self.strengths[places])

    def matrix(self, items: int) -> sparse.csr_array:
        return sparse.csr_array((self.strengths, self.items, self.starts), (len(self), items))


def strength_of(counts: np.ndarray) -> np.ndarray:
    """1 + log n for a pair that the log names n times, so that no habit drowns the rest."""
    return 1 + np.log(counts, dtype=np.float32)


def ordered_histories(
    interactions: Interactions, items: np.ndarray, kept: np.ndarray, ties: np.ndarray | None = None
) -> Histories:
    """The `kept` entries, with these item ids, by time, then `ties`. Dislikes have strength 0."""
    places = np.flatnonzero(kept)
    for key in (ties, interactions.time, interactions.user):
        if key is not None:
            places = places[np.argsort(key[places], kind="stable")]
    strengths = strength_of(interactions.count[places]) * interactions.liked[places]
    return Histories.of(
        len(interactions.users), interactions.user[places], items[places], strengths
    )
