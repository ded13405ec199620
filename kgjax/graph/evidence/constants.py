"""Rules with constants, such as "who was born in Lyon speaks French", counted when they are needed.

A property is a directed relation with its answer, such as (born in, Lyon), and its group is the
entities that have it. Samples are evenly spaced and bounded, so hubs cost little.
"""

from functools import cached_property

import numpy as np

from kgjax.engine.threads import in_threads
from kgjax.graph.edges import Edges
from kgjax.graph.evidence.compiling import compiled
from kgjax.graph.evidence.source import Shortlists, Source
from kgjax.graph.evidence.walks import reverse, span, unsigned

#: For each candidate, by the head's properties and then by its own: the best confidence, the sum
#: of squared confidences, and the mean share.
FEATURES = 6
_HEADS_PROPERTIES, _PEERS, _MOST_ANSWERS_OF_A_PEER = 64, 32, 128
_KNOWN_ANSWERS, _ANSWERS_PROPERTIES, _CANDIDATES_PROPERTIES = 64, 256, 128
_SMOOTHING = 3


class RulesWithConstants(Source):
    """Describes a candidate by how often entities like the head have it as their answer."""

    def features(self, lists: Shortlists) -> np.ndarray:
        edges, groups, queries = self.facts.edges, self._groups, lists.queries.astype(np.int32)
        found = np.empty((*lists.entities.shape, FEATURES), np.float32)

        def fill(relation: int) -> None:
            rows = np.flatnonzero(queries[:, 1] == relation)
            found[rows] = gather(edges, groups, queries[rows], lists.entities[rows])

        in_threads(fill, np.unique(queries[:, 1]))
        return np.log1p(30 * found) / 2

    @cached_property
    def _groups(self) -> np.ndarray:
        return groups_of(self.facts.edges)


@compiled
def groups_of(edges: Edges) -> np.ndarray:
    """[edges, 2]: for each edge's property, the range of edges that lead to its group."""
    groups = np.empty((len(edges.tails), 2), np.int32)
    for edge in range(len(groups)):
        turned = reverse(edges, edges.relations[edge])
        groups[edge, 0], groups[edge, 1] = span(edges, edges.tails[edge], turned)
    return groups


@compiled
def _stride(first: int, last: int, most: int) -> int:
    return (last - first) // most + 1


def gather(edges: Edges, groups: np.ndarray, queries: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Features [queries, places, FEATURES] of the entities in `lists`, where -1 is none."""
    found = np.zeros((*lists.shape, FEATURES), np.float32)
    sizes = len(edges.starts), len(groups)
    # NumPy's zeros, unlike Numba's, cost nothing where they are never touched.
    scratch = tuple(np.zeros(size, np.int32) for size in sizes)
    _fill(edges, groups, queries, lists, scratch, found)
    return found


@compiled
def _fill(
    edges: Edges,
    groups: np.ndarray,
    queries: np.ndarray,
    lists: np.ndarray,
    scratch: tuple[np.ndarray, ...],
    found: np.ndarray,
) -> None:
    # `places` counts from 1, so that 0 is no place. It and `shared` are zeroed after each query.
    places, shared = scratch
    for number in range(len(queries)):
        head, relation, listed = queries[number, 0], queries[number, 1], lists[number]
        for place in range(len(listed)):
            places[listed[place]] = place + 1
        _by_peers(edges, groups, head, relation, places, found[number])
        for place in range(len(listed)):
            places[listed[place]] = 0
        _by_known_answers(edges, groups, head, relation, listed, shared, found[number])


@compiled
def _by_peers(
    edges: Edges,
    groups: np.ndarray,
    head: int,
    relation: int,
    places: np.ndarray,
    into: np.ndarray,
) -> None:
    """For each property of the head, counts the others that have it and have each answer."""
    counts, spans = np.zeros(len(into) + 1, np.int32), np.empty((_PEERS + 1, 2), np.int32)
    # Contiguous, so that the loop over places is vectorised.
    sums = np.zeros((3, len(into)), np.float32)
    best, squares, total = sums[0], sums[1], sums[2]
    first, last = edges.starts[head], edges.starts[head + 1]
    sampled = range(first, last, _stride(first, last, _HEADS_PROPERTIES))
    for own in sampled:
        peers, start, stop = 0, groups[own, 0], groups[own, 1]
        for member in range(start, stop, _stride(start, stop, _PEERS)):
            peer = edges.tails[unsigned(member)]
            begin, end = span(edges, peer, relation)
            # The next peer overwrites a span that does not count, which saves a branch.
            counted = (peer != head) & (begin < end) & (end - begin <= _MOST_ANSWERS_OF_A_PEER)
            spans[unsigned(peers), 0], spans[unsigned(peers), 1] = begin, end
            peers += counted
        for peer in range(peers):
            for answer in range(unsigned(spans[peer, 0]), unsigned(spans[peer, 1])):
                counts[unsigned(places[unsigned(edges.tails[answer])])] += 1
        scale = np.float32(1 / (peers + _SMOOTHING))
        for place in range(len(into) if peers else 0):
            confidence, counts[place + 1] = np.float32(counts[place + 1]) * scale, 0
            best[place] = max(best[place], confidence)
            squares[place] += confidence * confidence
            total[place] += confidence
    for place in range(len(into) if last > first else 0):
        into[place, 0], into[place, 1] = best[place], squares[place]
        into[place, 2] = total[place] / len(sampled)


@compiled
def _by_known_answers(
    edges: Edges,
    groups: np.ndarray,
    head: int,
    relation: int,
    listed: np.ndarray,
    shared: np.ndarray,
    into: np.ndarray,
) -> None:
    """For each property of a candidate, counts the query's known answers that have it."""
    start, stop = span(edges, head, relation)
    answers = _count_properties(edges, groups, start, stop, shared, 1)
    for place in range(len(listed) if answers else 0):
        if listed[place] < 0:
            continue
        first, last = edges.starts[listed[place]], edges.starts[listed[place] + 1]
        sampled = range(first, last, _stride(first, last, _CANDIDATES_PROPERTIES))
        for own in sampled:
            count = shared[groups[own, 0]]
            if count:
                size = (groups[own, 1] - groups[own, 0]) * answers / (stop - start)
                confidence = min(count / (size + _SMOOTHING), 1)
                into[place, 3] = max(into[place, 3], confidence)
                into[place, 4] += confidence**2
                into[place, 5] += count / answers / len(sampled)
    _count_properties(edges, groups, start, stop, shared, -1)


@compiled
def _count_properties(
    edges: Edges, groups: np.ndarray, start: int, stop: int, shared: np.ndarray, change: int
) -> int:
    """Counts the properties of a sample of these edges' answers. Returns the sample's size."""
    sample = range(start, stop, _stride(start, stop, _KNOWN_ANSWERS))
    for edge in sample:
        first, last = edges.starts[edges.tails[edge]], edges.starts[edges.tails[edge] + 1]
        for own in range(first, last, _stride(first, last, _ANSWERS_PROPERTIES)):
            shared[groups[own, 0]] += change
    return len(sample)
