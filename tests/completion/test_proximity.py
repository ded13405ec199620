"""The walkers from a head, against products of the adjacency matrix."""

import numpy as np
import pytest

from kgjax.data import distinct
from kgjax.graph.edges import Edges
from kgjax.graph.evidence.proximity import walkers


def test_walkers_equal_products_of_the_transition_matrix():
    rng, entities = np.random.default_rng(0), 20
    triples = distinct(rng.integers([entities - 1, 2, entities - 1], size=(30, 3)))
    links = np.zeros((entities, entities))
    np.add.at(links, (triples[:, 0], triples[:, 2]), 1)
    links += links.T
    degrees, heads = links.sum(axis=1, keepdims=True), np.arange(entities)
    away = 1 - np.eye(entities)  # row h keeps its walkers off h
    walks = [links * away]
    for _ in range(4):
        walks.append(walks[-1] @ (links / degrees.clip(1)) * away)
    expected = np.stack([walks[0] @ (links / np.log(degrees + 2)) * away, *walks[1:]], axis=-1)
    lists = np.tile(np.arange(-1, entities, dtype=np.int32), (entities, 1))
    found = walkers(Edges.of(triples.astype(np.int32), entities, 2), heads, lists)
    np.testing.assert_allclose(found[:, 1:], expected, atol=2e-3)
    assert not found[:, 0].any()


def test_walkers_stop_at_a_hub_and_a_head_that_is_one_is_sampled():
    # Entities 0 and 1 are both linked to each of 3,000 others.
    others = np.arange(2, 3002, dtype=np.int32)
    triples = np.concatenate(
        [np.column_stack([0 * others + n, 0 * others, others]) for n in (0, 1)]
    )
    lists = np.array([[1], [3]], np.int32)
    from_hub, through_hubs = walkers(Edges.of(triples, 3002, 1), np.array([0, 2]), lists)[:, 0]
    assert from_hub[:2] == pytest.approx([3000 / np.log(4), 1500], rel=1e-3)
    assert not through_hubs.any()
