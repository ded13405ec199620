"""Rules and their evidence against brute force with adjacency matrices."""

import numpy as np
import pytest

from kgjax.data import both_directions
from kgjax.graph.edges import Edges
from kgjax.graph.evidence import walks
from kgjax.graph.evidence.rules import mine
from kgjax.graph.openness import Openness

ENTITIES = 40


def random_graph(seed):
    """Relation 2 mostly follows relation 0 and then relation 1 backwards."""
    rng = np.random.default_rng(seed)
    first, second = rng.random((2, ENTITIES, ENTITIES)) < 0.04
    layers = np.stack([first, second, (first @ second.T) & (rng.random(first.shape) < 0.8)])
    layers &= ~np.eye(ENTITIES, dtype=bool)
    relations, heads, tails = np.nonzero(layers)
    triples = np.column_stack([heads, relations, tails]).astype(np.int32)
    return triples, np.concatenate([layers, layers.swapaxes(1, 2)])


def walk(layers, head, path):
    """The chance of a random walk to be at each entity, if it never returns to the head."""
    at = np.eye(ENTITIES)[head]
    for step in path[path >= 0]:
        at = at / layers[step].sum(axis=1).clip(1) @ layers[step]
        at[head] = 0
    return at


@pytest.mark.parametrize("seed", range(2))
def test_confidences_equal_brute_force_with_each_fact_hidden_in_turn(seed):
    triples, layers = random_graph(seed)
    rules = mine(Edges.of(triples, ENTITIES, 3), triples, 0).of(2)
    assert rules.paths[rules.confidence.argmax()].tolist()[:3] == [0, 4, -1]
    assert [2, -1] not in rules.paths[:, :2].tolist()
    for path, confidence, support in list(
        zip(rules.paths, rules.confidence, rules.support, strict=True)
    )[::7]:
        hits = reached = 0
        for head, _, tail in triples[triples[:, 1] == 2]:
            hidden = layers.copy()
            hidden[2, head, tail] = hidden[5, tail, head] = False
            ends = (walk(hidden, head, path) > 0) & ~hidden[2, head]
            hits, reached = hits + ends[tail], reached + ends.sum()
        assert (support, confidence) == (hits, pytest.approx(hits / (reached + 10)))


def test_features_equal_brute_force_and_the_rules_add_their_best_answers():
    triples, layers = random_graph(0)
    edges = Edges.of(triples, ENTITIES, 3)
    rules = mine(edges, triples, 0).of(5)
    queries = both_directions(triples[triples[:, 1] == 2], 3)[-10:]
    lists = np.full((10, 5), -1, np.int32)
    lists[:, :2] = [np.flatnonzero(~layers[5, head])[:2] for head in queries[:, 0]]
    weights = np.column_stack([rules.confidence, rules.recall])
    found = walks.gather(
        edges, rules.paths, weights, queries, lists, 2, walks.workspace(edges, rules.paths)
    )
    for head, listed, features in zip(queries[:, 0], lists, found, strict=True):
        walked = np.array([walk(layers, head, path) for path in rules.paths]) * ~layers[5, head]
        chances = rules.recall[:, None] * walked / walked.sum(axis=1, keepdims=True).clip(1e-30)
        sure = np.sort(rules.confidence[:, None] * (walked > 0), axis=0)
        counts = (
            (walked > 0).sum(0),
            chances.sum(0),
            chances.max(0),
            layers[:, head].sum(0),
            layers[2].sum(1),
        )
        expected = np.column_stack([sure[-1], sure[-2], sure.sum(0), *counts])
        np.testing.assert_allclose(features[listed >= 0], expected[listed[listed >= 0]], atol=1e-5)
        best = np.sort(np.delete(expected[:, 4], listed[:2]))[-3:]
        np.testing.assert_allclose(np.sort(features[2:, 4]), best, atol=1e-5)


def test_a_hub_of_100_000_edges_is_not_walked_through():
    people = np.arange(2, 100_002, dtype=np.int32)
    triples = np.concatenate(
        [np.column_stack([people, 0 * people + r, 0 * people + r]) for r in (0, 1)]
    )
    rules = mine(Edges.of(triples, 100_002, 2), triples, 0)
    assert len(rules.paths) == 0  # every path between the ends of a fact passes a hub


def test_openness_rules_out_what_an_entity_cannot_have():
    # Drugs 0 to 39 have makers 100 to 103; all but the first five treat diseases from 50 up.
    made = [(drug, 0, 100 + drug % 4) for drug in range(40)]
    treats = [(drug, 1, 50 + (drug + n) % 40) for drug in range(5, 40) for n in range(1 + drug % 3)]
    openness = Openness(np.array(made + treats), 104, 2)
    unused_drug, used_drug, second_maker, treating_disease = openness(
        np.array([0, 6, 6, 60]), np.array([1, 1, 0, 1])
    )
    assert min(unused_drug, used_drug) > 5 * second_maker
    assert treating_disease == 0
    queries, rates = openness.open_queries(np.array([0, 60]), np.arange(4))
    assert sorted(queries[rates > 0, :2].tolist()) == [[0, 0], [0, 1], [60, 3]]


@pytest.mark.parametrize(("relations", "is_bucketed"), [(3, False), (100, False), (3000, True)])
def test_a_span_holds_exactly_the_answers_of_its_query(relations, is_bucketed):
    triples = np.random.default_rng(0).integers(
        [ENTITIES - 1, relations, ENTITIES - 1], size=(300, 3)
    )
    edges = Edges.of(triples.astype(np.int32), ENTITIES, relations)
    assert bool(edges.shift) == is_bucketed
    directed = both_directions(triples, relations)
    for entity in range(ENTITIES):  # the last has no fact
        own = directed[directed[:, 0] == entity]
        for relation in np.unique(np.r_[0, 2 * relations - 1, own[:, 1], own[:, 1] ^ 1]):
            found = edges.tails[slice(*walks.span(edges, entity, relation))]
            assert found.tolist() == sorted(own[own[:, 1] == relation, 2])
