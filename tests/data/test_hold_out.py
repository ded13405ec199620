from dataclasses import replace

import numpy as np
import pytest

from kgjax.data import hold_out, is_among, load_graph, splits


@pytest.fixture(scope="module")
def graph():
    """Relations of 2,000, 500 and 20 triples, one of a single triple, and one of leaves."""
    pairs = iter(np.random.default_rng(0).permutation(100 * 100))
    sizes = {"dense": 2000, "middling": 500, "rare": 20, "single": 1}
    rows = [(r, *divmod(next(pairs), 100)) for r, size in sizes.items() for _ in range(size)]
    rows += [("leaf", i, f"leaf {i}") for i in range(79)]
    return load_graph([(head, relation, tail) for relation, head, tail in rows])


def test_nothing_is_lost_and_everything_stays_in_training(graph):
    split = hold_out(graph, seed=0)
    assert (len(split.valid), len(split.test), split.given_splits) == (260, 260, False)
    together = np.concatenate([split.train, split.valid, split.test])
    assert sorted(together.tolist()) == sorted(graph.train.tolist())
    assert len(np.unique(split.train[:, ::2])) == len(graph.entities)
    assert len(np.unique(split.train[:, 1])) == len(graph.relations)


def test_relations_give_in_proportion(graph):
    split = hold_out(graph, seed=0)
    for part in (split.valid, split.test):
        np.testing.assert_allclose(np.bincount(part[:, 1]), [206, 52, 2], atol=1)


def test_only_target_relations_give(graph):
    split = hold_out(graph, seed=0, target_relations=[1])
    assert split.valid[:, 1].tolist() == split.test[:, 1].tolist() == [1] * 50


def test_the_seed_decides(graph):
    first, again, other = (hold_out(graph, seed).fingerprint() for seed in (0, 0, 1))
    assert first == again != other


def test_the_share_falls_and_is_capped(graph, monkeypatch):
    monkeypatch.setattr(splits, "_ENOUGH", 10)
    assert len(hold_out(graph, seed=0).test) == 130
    monkeypatch.setattr(splits, "MOST_HELD_OUT", 7)
    assert len(hold_out(graph, seed=0).test) == 7


def test_given_splits_are_kept(graph):
    with_test = replace(graph, test=graph.train[::2], given_splits=True)
    split = hold_out(with_test, seed=0)
    assert split.test is with_test.test and len(split.valid) == 130
    assert not is_among(split.valid, split.test).any()
    with_valid = replace(graph, valid=graph.train[:5], given_splits=True)
    assert hold_out(with_valid, seed=0) is with_valid


def test_disjoint_edges_can_spare_nothing():
    split = hold_out(load_graph([(f"a{i}", "r", f"b{i}") for i in range(10)]), seed=0)
    assert (len(split.train), split.valid.shape, split.test.shape) == (10, (0, 3), (0, 3))
