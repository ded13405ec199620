"""Relations that repeat each other's facts: symmetric ones, inverse pairs and near-duplicates.

Two facts that say the same thing are twins. Recovering a fact from its twin is no new knowledge.
"""

import dataclasses
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgjax.data.arrays import rows_by_value

# Two relations mirror each other if this share of their facts have twins. One only implies the
# other, as "capital of" does "city in", if nearly all of its own facts do.
_MIRRORED, _IMPLIED = 0.7, 0.9
_FEWEST_TWINS = 8
# Dense relations overlap by chance, so the overlap must be this far from chance towards complete.
_BEYOND_CHANCE = 0.5


class Mirror(NamedTuple):
    """A fact (h, relation, t) implies (h, other, t), or (t, other, h) if `inverse`.

    Attributes:
      share: of the facts of `relation` whose twin is in the data.
      mutual: whether the implication also holds the other way.
    """

    relation: int
    other: int
    inverse: bool
    share: float
    mutual: bool


@dataclasses.dataclass(frozen=True)
class Mirrors:
    """A graph's mirrors, among this many `relations`."""

    rows: Sequence[Mirror]
    relations: int

    def __bool__(self) -> bool:
        return bool(self.rows)

    @property
    def mutual(self) -> "Mirrors":
        return Mirrors([row for row in self.rows if row.mutual], self.relations)

    @cached_property
    def classes(self) -> np.ndarray:
        """For each directed relation, the lowest one that says the same."""
        classes, count = np.arange(2 * self.relations, dtype=np.int32), self.relations
        for row in self.mutual.rows:
            for turn in (0, count):
                other = (row.other + row.inverse * count + turn) % (2 * count)
                low, high = sorted(classes[[row.relation + turn, other]])
                classes[classes == high] = low
        return classes

    @property
    def gaps(self) -> np.ndarray:
        """By relation: the share of its facts that lack a twin, or NaN if it mirrors none."""
        gaps = np.full(self.relations, np.nan)
        for row in self.mutual.rows:
            gaps[row.other] = np.fmin(gaps[row.other], 1 - row.share)
        return gaps

    def canonical(self, triples: np.ndarray) -> np.ndarray:
        """The one spelling that each triple shares with its mutual twins."""
        if not self.rows:
            return triples
        heads, relations, tails = triples.T
        forward, backward = self.classes[relations], self.classes[relations + self.relations]
        turned = (backward < forward) | ((backward == forward) & (tails < heads))
        spelt = [np.where(turned, tails, heads), np.minimum(forward, backward)]
        return np.column_stack([*spelt, np.where(turned, heads, tails)]).astype(np.int32)

    def implied(self, triples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The twins that these triples imply, each with its row in `triples` and its `share`."""
        found = [(triples[:0], np.empty(0, np.intp), np.empty(0))]
        rows_of = rows_by_value(triples[:, 1], self.relations) if self.rows else []
        for row in self.rows:
            own = rows_of[row.relation]
            twins = triples[own, :: -1 if row.inverse else 1].copy()
            twins[:, 1] = row.other
            differs = (twins != triples[own]).any(axis=1)
            found.append((twins[differs], own[differs], np.full(differs.sum(), row.share)))
        twins, origins, shares = map(np.concatenate, zip(*found, strict=True))
        return twins, origins, shares


def find_mirrors(triples: np.ndarray, relations: int, symmetric: Sequence[int] = ()) -> Mirrors:
    """Finds the mirrors in distinct triples. The `symmetric` relations are so by declaration."""
    triples = triples[triples[:, 0] != triples[:, 2]]
    sizes = np.bincount(triples[:, 1], minlength=relations)
    rows = [Mirror(relation, relation, True, 1.0, True) for relation in symmetric]
    overlaps = _overlaps(triples, sizes)
    rows_of = rows_by_value(triples[:, 1], relations) if overlaps else []
    for relation, directed, twins in overlaps:
        inverse, other = divmod(directed, relations)
        share, mean_size = twins / sizes[relation], np.sqrt(sizes[relation] * sizes[other])
        mutual = bool(twins >= _MIRRORED * mean_size)
        is_declared = relation == other and relation in symmetric
        if (mutual or share >= _IMPLIED) and not is_declared:
            ours, theirs = (triples[rows_of[kind]] for kind in (relation, other))
            theirs = theirs[:, ::-1] if inverse else theirs
            chance, most = _chance_overlap(ours, theirs), sizes[relation]
            if mutual:  # judged alike from both sides
                chance, most = max(chance, _chance_overlap(theirs, ours)), mean_size
            if twins - chance > max(_BEYOND_CHANCE * (most - chance), _FEWEST_TWINS / 2):
                rows.append(Mirror(relation, other, bool(inverse), float(share), mutual))
    return Mirrors(rows, relations)


def _overlaps(triples: np.ndarray, sizes: np.ndarray) -> list[list[int]]:
    """Rows of relation, directed relation, and how many pairs of entities both link."""
    (heads, kinds, tails), count = triples.T, len(sizes)
    pairs = np.minimum(heads, tails).astype(np.int64) << 32 | np.maximum(heads, tails)
    order = np.argsort(pairs)
    repeats = np.diff(pairs[order], prepend=-1) == 0
    shared = repeats | np.roll(repeats, -1)
    if shared.sum() < _FEWEST_TWINS:
        return []
    from scipy import sparse

    facts, numbers = order[shared], np.cumsum(~repeats[shared]) - 1
    directed = kinds[facts] + count * (heads[facts] > tails[facts])
    links = sparse.csr_array(
        (np.ones(len(facts), int), (numbers, directed)), (len(facts), 2 * count)
    )
    both = (links.T @ links).tocoo()
    others = (both.col + count * (both.row >= count)) % (2 * count)
    both = sparse.csr_array((both.data, (both.row % count, others)), (count, 2 * count)).tocoo()
    kept = (both.row != both.col) & (both.data >= _FEWEST_TWINS)
    return list(np.column_stack([both.row, both.col, both.data])[kept].tolist())


def _chance_overlap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How many of our pairs they would link if they kept their degrees but linked at random."""
    size = max(ours.max(), theirs.max()) + 1
    out, into = (np.bincount(theirs[:, end], minlength=size)[ours[:, end]] for end in (0, 2))
    return float(np.minimum(out * into / len(theirs), 1).sum())
