"""The known facts as adjacency lists."""

from typing import NamedTuple

import numpy as np

from kgjax.data.graph import both_directions

_LEAST_WORDS = 8


class Edges(NamedTuple):
    """Every fact in both directions, sorted by entity, directed relation and answer.

    Attributes:
      starts: [N + 1], entity e's edges are `starts[e]` to `starts[e + 1]`.
      relations: each edge's directed relation; r + R is relation r read backwards.
      tails: the entity that each edge leads to.
      kinds: R, the number of relations.
      classes: [2 R], for each directed relation, the lowest one that has the same edges.
      runs: [runs + 1, 2], the relation and first edge of each run of one entity and relation.
      first_runs: [N + 1], where each entity's runs begin.
      lookup: [words, N]. A word's low half has a bit for each of 32 buckets of relations, set if
        the entity has an edge in it. Its high half is the first run of those buckets.
      shift: a relation's bucket is `relation >> shift`. Above 0 only where a bucket for each
        relation would take more memory than the edges do.
    """

    starts: np.ndarray
    relations: np.ndarray
    tails: np.ndarray
    kinds: int
    classes: np.ndarray
    runs: np.ndarray
    first_runs: np.ndarray
    lookup: np.ndarray
    shift: int

    @classmethod
    def of(
        cls, triples: np.ndarray, entities: int, relations: int, classes: np.ndarray | None = None
    ) -> "Edges":
        heads, kinds, tails = both_directions(triples, relations).T
        keys = heads.astype(np.int64) * (2 * relations) + kinds
        order = (
            np.argsort(keys * entities + tails)
            if 2 * relations * entities**2 < 2**63
            else np.lexsort((tails, keys))
        )
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        owners, own_kinds = np.divmod(keys[order[firsts]], 2 * relations)
        most_words = max(_LEAST_WORDS, 2 * len(keys) // entities)
        shift = ((2 * relations - 1) // (32 * most_words)).bit_length()
        return cls(
            starts=_starts(heads, entities),
            relations=kinds[order].astype(np.int32),
            tails=tails[order].astype(np.int32),
            kinds=relations,
            classes=np.arange(2 * relations, dtype=np.int32) if classes is None else classes,
            runs=np.column_stack([np.append(own_kinds, 0), np.append(firsts, len(keys))]).astype(
                np.int32
            ),
            first_runs=_starts(owners, entities),
            lookup=_lookup(owners, own_kinds >> shift, (2 * relations - 1) >> shift, entities),
            shift=shift,
        )


def _starts(owners: np.ndarray, count: int) -> np.ndarray:
    return np.append(0, np.cumsum(np.bincount(owners, minlength=count)))


def _lookup(owners: np.ndarray, buckets: np.ndarray, last_bucket: int, entities: int) -> np.ndarray:
    """`Edges.lookup`, from each run's entity and bucket."""
    words = np.zeros((last_bucket // 32 + 1, entities), np.int64)
    places = buckets // 32 * entities + owners
    firsts = np.flatnonzero(np.diff(places, prepend=-1))
    words.flat[places[firsts]] = firsts << 32 | np.bitwise_or.reduceat(1 << buckets % 32, firsts)
    return words
