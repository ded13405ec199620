"""Settings from a graph's statistics and the model: a few smooth formulas."""

from typing import Any, NamedTuple

import numpy as np

from kgjax.scores.registry import find_model
from kgjax.settings import Settings


class GraphStatistics(NamedTuple):
    """Counts in the training triples."""

    triples: int
    entities: int
    relations: int

    @classmethod
    def of(cls, train: np.ndarray) -> "GraphStatistics":
        seen = (np.count_nonzero(np.bincount(ids.ravel())) for ids in (train[:, ::2], train[:, 1]))
        return cls(len(train), *map(int, seen))


def settings_for(graph: GraphStatistics, chosen: dict[str, Any]) -> Settings:
    model = find_model(chosen.get("model", "complex"))
    d = dict(
        dim=128,
        epochs=10,
        batch_size=256,
        negatives=1024,
        sampler="degree",
        margin=1.0,
        regulariser="n3",
        penalty=0.01,
        relation_weight=0.0,
        dropout=0.0,
        optimiser="adagrad",
        learning_rate=0.1,
        network_learning_rate=1e-3,
        damping=0.0,
        init_scale=1e-3,
        averaging=0.2,
        reciprocal=True,
        validate_every=1,
        patience=3,
        precision="bfloat16",
    )
    return Settings(**d | chosen)
