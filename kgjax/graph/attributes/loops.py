"""Compiled loops that search and compare entities' rows. Each has a fixed budget for a query."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import sparse

from kgjax.engine.threads import in_slices
from kgjax.features.vectors import unit_vectors
from kgjax.graph.edges import Edges
from kgjax.graph.evidence.compiling import compiled
from kgjax.graph.evidence.walks import span

#: How alike a head and a candidate are; then, for each of the two, how like it is to the other's
#: neighbours: the best and the mean of those by the query's relation, and the best of all.
FEATURES = 7
_MOST_PEERS, _MOST_NEIGHBOURS, _MOST_ANSWERS = 12, 8, 32
_MOST_POSTINGS = 2000  # A commoner term is not searched for.
_SHOW, _CLEAR = np.float32(1), np.float32(0)
_QUERIES_IN_A_PART, _BLOCK = 256, (1024, 4096)

# For loops that only other loops call. They allocate nothing, so they need no reference counts,
# which would cost more than their arithmetic. Sums in any order can use the vector units.
_INNER_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_inner: Any = numba.njit(nogil=True, fastmath={"reassoc", "contract", "nsz"}, **_INNER_OPTIONS)


class Rows(NamedTuple):
    """A matrix for the loops: row i is `scales[i] * data[starts[i] : starts[i + 1]]`.

    A dense matrix has no `columns`.
    """

    starts: np.ndarray
    columns: np.ndarray
    data: np.ndarray
    scales: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Rows":
        matrix = sparse.csr_array(matrix, dtype=np.float32)
        starts, columns = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int32, copy=False),
        )
        return cls(starts, columns, matrix.data, np.ones(len(starts), np.float32), matrix.shape[1])

    @classmethod
    def of_directions(cls, vectors: np.ndarray) -> "Rows":
        """8-bit vectors, scaled to unit length."""
        count, width = vectors.shape
        lengths = np.sqrt(np.einsum("nd,nd->n", vectors, vectors, dtype=np.int32), dtype=np.float32)
        starts, none = np.arange(count + 1) * width, np.empty(0, np.int32)
        return cls(starts, none, vectors.ravel(), 1 / lengths.clip(1), width)


def in_parts(function: Callable[[slice], np.ndarray], count: int) -> np.ndarray:
    """Joins what `function` gives for slices of `count` queries, which run on all cores."""
    return np.concatenate(in_slices(function, max(count, 1), _QUERIES_IN_A_PART))


def nearest(
    asked: np.ndarray, vectors: np.ndarray, allowed: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """[Q, count] ids and scores: the `allowed` directions with the largest products, best first."""
    ids = np.full((len(asked), count), -1, np.int32)
    scores = np.full(ids.shape, -1e3, np.float32)
    for entities in np.array_split(allowed.astype(np.int32), 1 + len(allowed) // _BLOCK[1]):
        block = unit_vectors(vectors[entities])
        for start in range(0, len(asked), _BLOCK[0]):
            part = slice(start, start + _BLOCK[0])
            _keep_best(asked[part] @ block.T, entities, ids[part], scores[part])
    return ids, scores


@_inner
def _dot(rows: Rows, row: int, held: np.ndarray) -> float:
    start, stop, total = rows.starts[row], rows.starts[row + 1], np.float32(0)
    if len(rows.columns):
        for place in range(start, stop):
            total += held[rows.columns[place]] * rows.data[place]
    else:
        own = rows.data[start:stop]
        for column in range(len(own)):
            total += held[column] * np.float32(own[column])
    return total * rows.scales[row]


@_inner
def _hold(rows: Rows, row: int, held: np.ndarray, factor: float) -> None:
    """Spreads a row out in `held`, or with a `factor` of `_CLEAR` clears it again."""
    start = rows.starts[row]
    for place in range(start, rows.starts[row + 1]):
        column = rows.columns[place] if len(rows.columns) else place - start
        held[column] = factor * rows.scales[row] * rows.data[place]


@compiled
def products(left: Rows, right: Rows, heads: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """[Q, P]: each head's row of `left` times its candidates' rows of `right`."""
    found, held = np.zeros(entities.shape, np.float32), np.zeros(left.width, np.float32)
    for query in range(len(heads)):
        _hold(left, heads[query], held, _SHOW)
        for place in range(entities.shape[1]):
            if entities[query, place] >= 0:
                found[query, place] = _dot(right, entities[query, place], held)
        _hold(left, heads[query], held, _CLEAR)
    return found


@compiled
def likeness(rows: Rows, edges: Edges, queries: np.ndarray, entities: np.ndarray) -> np.ndarray:
    """[Q, P, FEATURES] by the dot products of `rows`."""
    found = np.zeros((*entities.shape, FEATURES), np.float32)
    held = np.zeros(rows.width, np.float32)
    for query in range(len(queries)):
        head, relation, own = queries[query, 0], queries[query, 1], found[query]
        backward = (relation + edges.kinds) % (2 * edges.kinds)
        _hold(rows, head, held, _SHOW)
        for place in range(entities.shape[1]):
            candidate = entities[query, place]
            if candidate >= 0:
                own[place, 0] = _dot(rows, candidate, held)
                _against_neighbours(rows, edges, head, candidate, backward, held, own[place, 1:4])
        _hold(rows, head, held, _CLEAR)
        _by_neighbours(rows, edges, head, relation, entities[query], held, own[:, 4:])
    return found


@_inner
def _sampled(edges: Edges, entity: int, relation: int, is_peer: bool) -> range:
    """Evenly spaced edges of an entity: those of one relation, or else all."""
    if is_peer:
        start, stop = span(edges, entity, relation)
        return range(start, stop, 1 + (stop - start) // _MOST_PEERS)
    start, stop = edges.starts[entity], edges.starts[entity + 1]
    return range(start, stop, 1 + (stop - start) // _MOST_NEIGHBOURS)


@_inner
def _against_neighbours(
    rows: Rows, edges: Edges, head: int, entity: int, relation: int, held: Any, found: np.ndarray
) -> None:
    """Compares the `held` head with the neighbours of one candidate."""
    for is_peer in (True, False):
        sample = _sampled(edges, entity, relation, is_peer)
        for edge in sample:
            if edges.tails[edge] != head:
                _tally(found, _dot(rows, edges.tails[edge], held), is_peer, len(sample))


@_inner
def _by_neighbours(
    rows: Rows, edges: Edges, head: int, relation: int, entities: Any, held: Any, found: np.ndarray
) -> None:
    """Compares the head's neighbours with every candidate."""
    for is_peer in (True, False):
        sample = _sampled(edges, head, relation, is_peer)
        for edge in sample:
            _hold(rows, edges.tails[edge], held, _SHOW)
            for place, candidate in enumerate(entities):
                if candidate >= 0 and candidate != edges.tails[edge]:
                    _tally(found[place], _dot(rows, candidate, held), is_peer, len(sample))
            _hold(rows, edges.tails[edge], held, _CLEAR)


@_inner
def _tally(found: np.ndarray, product: float, is_peer: bool, count: int) -> None:
    found[2] = max(found[2], product)
    if is_peer:
        found[0] = max(found[0], product)
        found[1] += product / count


@compiled
def search(left: Rows, postings: Rows, heads: np.ndarray, ids: Any, scores: np.ndarray) -> None:
    """Fills [Q, K] with the other entities whose rows have the largest products with each head's.

    `postings` is the transpose of those rows. `ids` starts as -1, and `scores` as 0.
    """
    sums, touched = np.zeros(postings.width, np.float32), np.empty(postings.width, np.int32)
    for query, head in enumerate(heads):
        count = 0
        for place in range(left.starts[head], left.starts[head + 1]):
            term = left.columns[place]
            start, stop = postings.starts[term], postings.starts[term + 1]
            if stop - start > _MOST_POSTINGS:
                continue
            for posting in range(start, stop):
                entity, amount = postings.columns[posting], postings.data[posting]
                if entity != head:
                    count = _add(sums, touched, count, entity, left.data[place] * amount)
        _keep_best_sums(sums, touched[:count], ids[query], scores[query])


@compiled
def answers_of_peers(
    edges: Edges, relations: np.ndarray, peers: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """[Q, K]: the commonest answers that K weighted `peers` of each head give to its relation."""
    ids, scores = np.full(peers.shape, -1, np.int32), np.zeros(peers.shape, np.float32)
    sums, touched = np.zeros(len(edges.starts), np.float32), np.empty(len(edges.starts), np.int32)
    for query, relation in enumerate(relations):
        count = 0
        for place, peer in enumerate(peers[query]):
            start, stop = span(edges, peer, relation) if peer >= 0 else (0, 0)
            for edge in range(start, min(stop, start + _MOST_ANSWERS)):
                amount = weights[query, place] ** 2 / (stop - start) ** 0.5
                count = _add(sums, touched, count, edges.tails[edge], np.float32(amount))
        _keep_best_sums(sums, touched[:count], ids[query], scores[query])
    return ids


@_inner
def _add(sums: np.ndarray, touched: np.ndarray, count: int, entity: int, amount: float) -> int:
    """Adds to an entity's sum, and returns how many entities have one."""
    if sums[entity] == 0 and amount > 0:
        touched[count] = entity
        count += 1
    sums[entity] += amount
    return count


@_inner
def _keep_best_sums(sums: np.ndarray, touched: np.ndarray, ids: Any, scores: np.ndarray) -> None:
    for entity in touched:
        if sums[entity] > scores[-1]:
            _insert(ids, scores, entity, sums[entity])
        sums[entity] = 0


@compiled
def _keep_best(block: np.ndarray, entities: np.ndarray, ids: Any, scores: np.ndarray) -> None:
    """Merges a `block` [Q, C] of the `entities`' scores into each query's best so far, [Q, K]."""
    for query in range(len(block)):
        own, least = block[query], scores[query, -1]
        for place in range(len(own)):
            if own[place] > least:
                _insert(ids[query], scores[query], entities[place], own[place])
                least = scores[query, -1]


@_inner
def _insert(ids: np.ndarray, scores: np.ndarray, entity: int, score: float) -> None:
    """Into a list in descending order, whose last entry drops out."""
    place = len(ids) - 1
    while place and scores[place - 1] < score:
        ids[place], scores[place] = ids[place - 1], scores[place - 1]
        place -= 1
    ids[place], scores[place] = entity, score


@compiled
def first_unlisted(offered: np.ndarray, listed: np.ndarray, count: int, entities: int) -> Any:
    """[Q, count]: the first distinct entities of each row that are not `listed`, or -1."""
    found, seen_by = np.full((len(offered), count), -1, np.int32), np.full(entities + 1, -1)
    for query in range(len(offered)):
        seen_by[-1], filled = query, 0
        for entity in listed[query]:
            seen_by[entity] = query
        for entity in offered[query]:
            if seen_by[entity] != query and filled < count:
                seen_by[entity], found[query, filled] = query, entity
                filled += 1
    return found
