"""How the default preset's effort depends on whether a ranker follows the embedding."""

import dataclasses

import pytest

from kgjax.graph.embedding.presets import GraphStatistics, settings_for

DENSE, SPARSE = GraphStatistics(300_000, 15_000, 200, 0.3), GraphStatistics(90_000, 40_000, 10, 0.3)
SMALL, HUGE = GraphStatistics(4000, 300, 9, 0.3), GraphStatistics(10**7, 10**6, 100, 0.3)


def alone_and_reranked(graph, **chosen):
    return [settings_for(graph, {"evidence": e, "refit": False, **chosen}) for e in (False, True)]


@pytest.mark.parametrize("graph", [DENSE, SPARSE])
def test_a_ranker_lets_the_embedding_spend_far_less(graph):
    alone, reranked = alone_and_reranked(graph)
    assert (alone.dim, alone.negatives) == (512, 1024)
    assert reranked.dim * reranked.negatives * reranked.epochs < 0.35 * 512 * 1024 * alone.epochs
    assert reranked.dim >= 256


@pytest.mark.parametrize(
    ("graph", "chosen"),
    [(SMALL, {}), (HUGE, {}), (SPARSE, {"preset": "best"}), (SPARSE, {"model": "transe"})],
)
def test_other_runs_keep_their_whole_effort(graph, chosen):
    alone, reranked = alone_and_reranked(graph, **chosen)
    assert dataclasses.replace(reranked, evidence=False) == alone


def test_an_accelerator_takes_larger_batches_of_large_graphs_only(monkeypatch):
    monkeypatch.setattr("kgjax.graph.embedding.presets.is_accelerator", lambda _: True)
    assert [alone_and_reranked(graph)[1].batch_size for graph in (DENSE, HUGE)] == [1024, 8192]


def test_rotate_has_another_recipe_on_large_sparse_graphs_unless_its_loss_is_chosen():
    def recipe(graph, **chosen):
        found = alone_and_reranked(graph, model="rotate", **chosen)[0]
        return found.loss, found.exact_every, found.negatives_per_triple, found.penalty > 0

    usual = "self_adversarial", 32, 0, False
    assert recipe(DENSE) == recipe(SPARSE, loss="self_adversarial") == usual
    assert recipe(SPARSE) == ("softmax", 1, 128, True)
    assert recipe(SPARSE, negatives=0)[2] == 0
