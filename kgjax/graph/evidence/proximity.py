"""How near a candidate is to the head, by random walks along facts of any relation.

Path rules know only the commonest paths. These walks also count all the rare ones.
"""

import numpy as np

from kgjax.graph.edges import Edges
from kgjax.graph.evidence.compiling import compiled
from kgjax.graph.evidence.source import Shortlists, Source
from kgjax.graph.evidence.walks import unsigned

#: Common neighbours, weighted as by Adamic and Adar; then the walks of two, three, four and five
#: steps. Each edge of the head starts one walker, and a walker that returns to the head is dropped.
_SCALES = np.asarray([1, 30, 300, 1000, 3000], np.float32)
_MOST_DEGREE, _MOST_EDGES, _SAMPLED_NEIGHBOURS = 300, 4000, 48


class Proximity(Source):
    """Describes a candidate by the walkers from the head that reach it."""

    def features(self, lists: Shortlists) -> np.ndarray:
        found = walkers(self.facts.edges, lists.queries[:, 0], lists.entities)
        return np.log1p(found * _SCALES) / 2


def walkers(edges: Edges, heads: np.ndarray, lists: np.ndarray) -> np.ndarray:
    """Features [queries, places, 5] of the entities in `lists`, where -1 is none."""
    found = np.zeros((*lists.shape, len(_SCALES)), np.float32)
    # NumPy's zeros, unlike Numba's, cost nothing where they are never touched.
    reached = np.zeros((len(edges.starts), len(_SCALES)), np.float32)
    _fill(edges.starts, edges.tails, heads.astype(np.int32), lists, reached, found)
    return found


@compiled
def _fill(
    starts: np.ndarray,
    tails: np.ndarray,
    heads: np.ndarray,
    lists: np.ndarray,
    reached: np.ndarray,
    found: np.ndarray,
) -> None:
    # Column s of `reached` holds the walkers after s steps, and column 0 the common neighbours.
    fronts, sizes = np.empty((5, len(starts)), np.uint32), np.zeros(5, np.int64)
    for number in range(len(heads)):
        head = heads[number]
        _spread(starts, tails, head, reached, fronts, sizes)
        for place in range(lists.shape[1]):
            if lists[number, place] >= 0 and lists[number, place] != head:
                _last_step(starts, tails, lists[number, place], reached, found[number, place])
        for step in range(1, 5):
            for at in range(sizes[step]):
                reached[fronts[step, at], step] = reached[fronts[step, at], 0] = 0


@compiled
def _spread(
    starts: np.ndarray,
    tails: np.ndarray,
    head: int,
    reached: np.ndarray,
    fronts: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Moves the walkers four steps. They stop at hubs, and after two steps where they are thin."""
    walkers = starts[head + 1] - starts[head]
    fronts[0, 0], sizes[0] = head, min(walkers, 1)
    for step in range(4):
        size = 0
        for at in range(sizes[step]):
            entity = fronts[step, at]
            start, stop = starts[entity], starts[entity + 1]
            stride = (stop - start - 1) // _MOST_DEGREE + 1  # a head that is a hub is sampled
            share = reached[entity, step] / (stop - start) if step else stride
            # With this least share, a step follows at most _MOST_EDGES edges.
            if step and (stride > 1 or (step > 1 and share * _MOST_EDGES < walkers)):
                continue
            common = reached[entity, 1] / np.log(stop - start + 2) if step == 1 else 0.0
            for edge in range(start, stop, stride):
                end = unsigned(tails[unsigned(edge)])
                if end != head:
                    fronts[step + 1, size] = end
                    size += reached[end, step + 1] == 0
                    reached[end, step + 1] += share
                    reached[end, 0] += common
        sizes[step + 1] = size


@compiled
def _last_step(
    starts: np.ndarray, tails: np.ndarray, entity: int, reached: np.ndarray, into: np.ndarray
) -> None:
    """Takes the last step of the longer walks backwards, to a sample of the entity's neighbours."""
    start, stop = starts[entity], starts[entity + 1]
    stride = (stop - start) // _SAMPLED_NEIGHBOURS + 1
    three = four = five = np.float32(0)
    for edge in range(start, stop, stride):
        other = unsigned(tails[unsigned(edge)])
        share = np.float32(stride) / np.float32(starts[other + 1] - starts[other])
        three += share * reached[other, 2]
        four += share * reached[other, 3]
        five += share * reached[other, 4]
    into[0], into[1] = reached[entity, 0], reached[entity, 2]
    into[2], into[3], into[4] = three, four, five
