"""The five entities of NELL-995 most alike by affinity, beside those of Chung and Whang (2021)."""

from collections.abc import Iterator

import numpy as np

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import graph_named
from experiments.runner import SMOKE
from kgjax.metagraph import Hypergraph

_TOP = 5
_PUBLISHED = {
    "emotion_thankfulness": "gratitude admiration happiness joy deep_love jealousy thanks",
    "software_microsoft_word": (
        "internet_explorer microsoft_frontpage microsoft_powerpoint notepad autocad"
    ),
    "sport_american_football": "ski scout skiing golf judo",
    "university_harvard": (
        "harvard_university harvard_law oxford harvard_law_school john_f_kennedy_school"
    ),
    "furniture_queen_bed": "queen king_beds king_size_beds twin_beds queen_size_beds",
}


def most_alike(graph: str, entity: str) -> Row:
    """Ties with the last are all included, as in the poster."""
    found = graph_named(graph)
    scores = Hypergraph(found.train, len(found.entities)).affinities_of(found.entities.id(entity))
    best = np.argsort(-scores, kind="stable")
    best = best[(scores[best] >= scores[best[_TOP - 1]] * (1 - 1e-9)) & (scores[best] > 0)]
    return {"entities": found.entities.take(best).to_pylist()}


def rows() -> Iterator[Row]:
    [graph] = runner.data("nell-995", only_these=True)
    for name, published in runner.some(_PUBLISHED.items()):
        entity = "Monaco" if SMOKE.value else f"concept_{name}"
        if found := runner.cell(most_alike, graph=graph, entity=entity):
            # A label is concept_KIND_NAME.
            ours = [label.split("_", 2)[-1].replace("__", "_") for label in found["entities"]]
            yield {
                "entity": name,
                "the poster's": ", ".join(published.split()),
                "ours": ", ".join(ours),
                "in both": len(set(ours) & set(published.split())),
            }


if __name__ == "__main__":
    runner.run("similar_entities", rows)
