"""Validation and test triples carved out of the training set."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kgjax.data.graph import Graph, is_among

MOST_HELD_OUT = 10_000
# A split takes up to 10% rather than 5% to reach this size, below which its figures are noisy.
_ENOUGH = 1_000
# How many times its share a relation may give, to make up for those that can spare nothing.
_MOST_OVER_SHARE = 2


def hold_out(graph: Graph, seed: int, target_relations: Sequence[int] = ()) -> Graph:
    """Moves triples from train to valid, and to test too when the graph has neither.

    Every entity and relation of train stays in train, so the splits may come out small or empty.
    A graph that has validation triples is returned as it is.
    """
    if len(graph.valid):
        return graph
    names = ("valid",) if len(graph.test) else ("valid", "test")
    eligible = ~is_among(graph.train, graph.test)
    if len(target_relations):
        eligible &= np.isin(graph.train[:, 1], target_relations)
    count = len(names) * _split_size(int(eligible.sum()))
    rows = _choose(graph, eligible, count, np.random.default_rng(seed))
    # The rows come grouped by relation, so dealing them in turn keeps the proportions.
    dealt = {name: graph.train[np.sort(rows[i :: len(names)])] for i, name in enumerate(names)}
    train = np.delete(graph.train, rows, axis=0)
    return replace(graph, train=train, valid=dealt["valid"], test=dealt.get("test", graph.test))


def _split_size(available: int) -> int:
    return min(MOST_HELD_OUT, max(available // 20, min(available // 10, _ENOUGH)))


def _choose(graph: Graph, eligible: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Up to `count` rows of train, grouped by relation."""
    if not count:
        return np.empty(0, np.int64)
    shuffled = rng.permutation(np.flatnonzero(eligible))
    order = np.concatenate([shuffled, np.flatnonzero(~eligible)])
    spare = shuffled[_recurs_later(graph, graph.train.take(order, axis=0))[: len(shuffled)]]
    sizes = np.bincount(graph.train[eligible, 1], minlength=len(graph.relations))
    return spare[_in_proportion(graph.train[spare, 1], sizes, count)]


def _recurs_later(graph: Graph, triples: np.ndarray) -> np.ndarray:
    """Which triples are not the last mention of their head, their relation or their tail."""
    heads, relations, tails = triples.T
    place = np.arange(len(triples), dtype=np.int32)
    last_of_entity = np.zeros(len(graph.entities), np.int32)
    last_of_relation = np.zeros(len(graph.relations), np.int32)
    np.maximum.at(last_of_entity, heads, place)
    np.maximum.at(last_of_entity, tails, place)
    np.maximum.at(last_of_relation, relations, place)
    last = np.minimum(last_of_entity[heads], last_of_entity[tails])
    return place < np.minimum(last, last_of_relation[relations])


def _in_proportion(relations: np.ndarray, sizes: np.ndarray, count: int) -> np.ndarray:
    """Positions of the first few of each relation, `count` in all, in proportion to `sizes`."""
    # The narrowest type gets NumPy's radix sort.
    grouped = np.argsort(relations.astype(np.min_scalar_type(len(sizes))), kind="stable")
    spare = np.bincount(relations, minlength=len(sizes))
    most = np.minimum(spare, np.ceil(_MOST_OVER_SHARE * count * sizes / sizes.sum()).astype(int))
    relation = np.repeat(np.arange(len(sizes)), most)
    turn = np.arange(len(relation)) - (np.cumsum(most) - most)[relation]
    # Seats go out as in the Sainte-Laguë method, which is fair to small parties.
    seats = np.sort(np.argsort((turn + 0.5) / sizes[relation], kind="stable")[:count])
    return grouped[(np.cumsum(spare) - spare)[relation[seats]] + turn[seats]]


def testable(graph: Graph, split: str, targets: Sequence[int]) -> np.ndarray:
    """A split's triples that are of the target relations, if any, and not in train."""
    triples = getattr(graph, split)
    if targets:
        triples = triples[np.isin(triples[:, 1], targets)]
    return triples[~is_among(triples, graph.train)]
