"""Figures 4.3 to 4.6 of Lu (2023): t-SNE maps of DistMult's entities, with and without types.

The thesis colours by Wikidata's classes, which the graph lacks. Here an entity's colour is the slot
that it fills most.
"""

from collections.abc import Iterator

import numpy as np

import kgjax
from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import fitted, summary
from experiments.runner import SMOKE
from kgjax.gates.slots import Slots

_NEIGHBOURS, _MANY_HEADS = 10, 200


def _mixed_relation(graph: kgjax.Graph, usual_slots: np.ndarray) -> str:
    """The relation whose heads are of the most kinds, by the entropy of their usual slots."""

    def variety(relation: int) -> float:
        heads = np.unique(graph.train[graph.train[:, 1] == relation, 0])
        shares = np.unique(usual_slots[heads], return_counts=True)[1] / len(heads)
        return float(-shares @ np.log(shares)) * min(len(heads) / _MANY_HEADS, 1)

    return graph.relations.labels[max(range(len(graph.relations)), key=variety)].as_py()


def _neighbours_alike(vectors: np.ndarray, kinds: np.ndarray) -> float:
    sample = np.random.default_rng(0).permutation(len(kinds))[:2000]
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = np.argsort(-vectors[sample] @ vectors.T, axis=1)[:, 1 : 1 + _NEIGHBOURS]
    return float(np.mean(kinds[nearest] == kinds[sample, None]))


def mapped(graph: str, typing: str, cut_at: float) -> Row:
    model = fitted(graph, model="distmult", typing=typing, preset="paper", max_seconds=cut_at)
    usual = Slots(model.trained, len(model.graph.relations)).counts.argmax(axis=1)
    relation, shown = _mixed_relation(model.graph, usual), 40 if SMOKE.value else 2000
    for name, only in (("all", None), ("relation", relation)):
        figure = kgjax.report.entity_map(model, shown, only)
        figure.savefig(runner.file_named(f"map-{typing}-{name}.png"), dpi=70)
    vectors = model.embeddings()[1][: len(usual), : model.settings.dim]
    return summary(model) | {"alike": _neighbours_alike(vectors, usual), "relation": relation}


def rows() -> Iterator[Row]:
    for typing in runner.some(("none", "separate", "prototype")):
        graph = runner.data("fb15k-237")[0]
        if found := runner.cell(mapped, graph=graph, typing=typing, cut_at=runner.seconds(40)):
            yield {
                "typing": typing,
                "neighbours with the same usual slot": found["alike"],
                "test MRR": found["all"]["mrr"],
                "all entities": f"![](map-{typing}-all.png)",
                "one relation's": f"![](map-{typing}-relation.png)",
            }


if __name__ == "__main__":
    runner.run("maps", rows)
