"""From a graph to its metagraph. A cluster goes by the id of its first entity."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kgjax.data import degrees
from kgjax.metagraph.affinity import Hypergraph
from kgjax.metagraph.linkage import average_linkage


class Level(NamedTuple):
    """One metagraph.

    Attributes:
      triples: between clusters.
      membership: [entities, entities], each entity's share in each cluster. Rows sum to 1.
      clusters: how many the graph's entities form.
    """

    triples: np.ndarray
    membership: sparse.csr_array
    clusters: int


def coarsen(
    triples: np.ndarray, entities: int, share: float, rng: np.random.Generator, overlap: float = 0
) -> Level | None:
    """Clusters the entities down to `share` of their number. None if no two are alike.

    With `overlap`, that much of an entity belongs to the other clusters that it has affinity to.
    """
    present = int(np.count_nonzero(degrees(triples)))
    pairs = Hypergraph(triples, entities).pairs()
    labels = average_linkage(pairs, present - max(1, int(share * present)))
    _, firsts = np.unique(labels, return_index=True)
    if len(firsts) == entities:
        return None
    places = np.arange(entities), firsts[labels]
    membership = sparse.csr_array((np.ones(entities), places), (entities, entities))
    if overlap:
        membership = _overlapping(membership, pairs, overlap)
    return Level(_metagraph(triples, membership, rng), membership, present - entities + len(firsts))


def coarsen_in_levels(
    triples: np.ndarray, entities: int, share: float, levels: int, overlap: float, seed: int
) -> Iterator[Level]:
    """The metagraph, then its own metagraph, and so on, for as long as they have triples."""
    rng = np.random.default_rng([seed, 7])
    for _ in range(levels):
        level = coarsen(triples, entities, share, rng, overlap)
        if level is None or not len(level.triples):
            return
        yield level
        triples = level.triples


def _overlapping(own: sparse.csr_array, pairs: sparse.coo_array, share: float) -> sparse.csr_array:
    others = (pairs + pairs.T) @ own
    others -= others.multiply(own)
    totals = others.sum(axis=1)
    given = share * (totals > 0)
    scale = sparse.diags_array(given / np.where(totals > 0, totals, 1))
    return (sparse.diags_array(1 - given) @ own + scale @ others).tocsr()


def _metagraph(
    triples: np.ndarray, membership: sparse.csr_array, rng: np.random.Generator
) -> np.ndarray:
    """Keeps (C_i, r, C_j), for i != j, with probability count / (|C_i| |C_j|)."""
    heads, tails = (_draw_clusters(membership, ends, rng) for ends in triples.T[::2])
    lifted = np.column_stack([heads, triples[:, 1], tails])[heads != tails].astype(np.int32)
    if not len(lifted):
        return lifted
    found, counts = np.unique(lifted, axis=0, return_counts=True)
    sizes = membership.sum(axis=0)
    return found[rng.random(len(found)) * sizes[found[:, 0]] * sizes[found[:, 2]] < counts]


def _draw_clusters(
    membership: sparse.csr_array, entities: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """One for each entity, by its shares. Those of the rows before entity i add up to i."""
    places = np.searchsorted(np.cumsum(membership.data), entities + rng.random(len(entities)))
    starts = membership.indptr
    return membership.indices[places.clip(starts[entities], starts[entities + 1] - 1)]
