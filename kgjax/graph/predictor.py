"""What answers queries in ids: the interface, and the embedding's implementation of it."""

import dataclasses
from typing import Protocol

import numpy as np

from kgjax.data.graph import Graph, both_directions
from kgjax.engine.sharding.layout import Layout, mesh_for_table
from kgjax.graph.embedding.choices import scorer_for
from kgjax.graph.embedding.ranking.exclusions import Exclusions
from kgjax.graph.embedding.ranking.ranker import Ranker
from kgjax.graph.embedding.ranking.sweep import Best
from kgjax.graph.embedding.scorer import Params
from kgjax.graph.facts import Facts
from kgjax.settings import Settings

#: How many of a query's best new answers share its missing ones.
RIVALS = 16


class Predictor(Protocol):
    """Ranks entities for queries [Q, 3]: rows of head, directed relation and target."""

    @property
    def facts(self) -> Facts:
        """What it has learnt."""

    @property
    def embedding(self) -> "EmbeddingPredictor":
        """The embedding that it builds on."""

    def remembering(self, queries: int) -> "Predictor":
        """A copy for one thread, which may save its work on the first so many queries for reuse."""

    def ranks(
        self, queries: np.ndarray, exclusions: Exclusions, swept: np.ndarray | None = None
    ) -> np.ndarray:
        """Each target's rank, from 1. A tie takes the mean of its best and worst rank.

        A caller that has the embedding's own ranks passes them as `swept`, which saves a sweep.
        """

    def best(self, queries: np.ndarray, exclusions: Exclusions, top: int) -> Best:
        """The `top` answers to each query, and their and the target's log-probabilities."""

    def best_and_rivals(
        self, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> tuple[Best, np.ndarray]:
        """Also gives the log-probabilities [Q, RIVALS] of each query's best untrained answers."""


@dataclasses.dataclass(frozen=True)
class EmbeddingPredictor:
    """Ranks by the embedding alone, with a softmax over all learnt entities."""

    facts: Facts
    ranker: Ranker
    params: Params

    @property
    def embedding(self) -> "EmbeddingPredictor":
        return self

    def remembering(self, queries: int) -> "EmbeddingPredictor":
        return self

    def ranks(
        self, queries: np.ndarray, exclusions: Exclusions, swept: np.ndarray | None = None
    ) -> np.ndarray:
        return self.ranker.ranks(self.params, queries, exclusions) if swept is None else swept

    def best(self, queries: np.ndarray, exclusions: Exclusions, top: int) -> Best:
        best = self.ranker.best(self.params, queries, exclusions, top)
        return best._replace(
            scores=np.minimum(best.scores - best.log_normaliser[:, None], 0),
            target_scores=np.minimum(best.target_scores - best.log_normaliser, 0),
        )

    def best_and_rivals(
        self, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> tuple[Best, np.ndarray]:
        rivals = self.best(queries, self.facts.untrained, RIVALS)
        return self.best(queries, exclusions, top) if top else rivals, rivals.scores

    def log_probabilities_of(
        self, queries: np.ndarray, entities: np.ndarray, log_normalisers: np.ndarray
    ) -> np.ndarray:
        """[Q, M] for a few `entities` of each query, given the normalisers that `best` found."""
        scores = self.ranker.scores_of(self.params, queries, entities)
        return np.minimum(scores - log_normalisers[:, None], 0)


def log_probabilities(predictor: Predictor, triples: np.ndarray) -> np.ndarray:
    """[2, n]: log P(tail | head, relation), then log P(head | relation, tail)."""
    if not len(triples):
        return np.empty((2, 0), np.float32)
    queries = both_directions(triples, predictor.facts.relations)
    best = predictor.best(queries, predictor.facts.exclusions(queries, triples[:0]), top=0)
    return best.target_scores.reshape(2, -1)


def ranker_for(graph: Graph, settings: Settings, devices: int | None) -> Ranker:
    """The compiled sweep of this model, over this graph's entities."""
    scorer = scorer_for(settings, len(graph.relations))
    mesh = mesh_for_table(4 * len(graph.entities) * settings.dim, devices)
    return Ranker(scorer, Layout(mesh, len(graph.entities)))
