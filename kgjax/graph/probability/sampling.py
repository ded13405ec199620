"""A weighted sample of the triples that a model has not learnt, dense among the likely ones."""

from typing import NamedTuple

import numpy as np

from kgjax.data.graph import as_triples, is_among
from kgjax.graph.embedding.sampling import inclusion_probabilities
from kgjax.graph.probability.assessment import Assessor, View

_MOST_QUERIES, _FEWEST_QUERIES, _MOST_SCORES = 4000, 400, 5e7
_ANSWERS, _TRIPLES_FOR_A_QUERY = 64, 3


class Sample(NamedTuple):
    """Triples with their views.

    Attributes:
      weights: how many triples each stands for.
      is_fact: whether it is a held-out fact.
      is_drawn: false for the held-out facts that were added because they are held out. Only the
        drawn triples can tell how often a triple is one.
    """

    triples: np.ndarray
    tail: View
    head: View
    weights: np.ndarray
    is_fact: np.ndarray
    is_drawn: np.ndarray

    @property
    def curves(self) -> list[tuple[View, View]]:
        """The views that each curve of a `Calibration` takes."""
        return [(self.tail, self.head), (self.tail, self.tail), (self.head, self.head)]

    def take(self, rows: np.ndarray) -> "Sample":
        triples, tail, head, *rest = self
        return Sample(triples[rows], tail.take(rows), head.take(rows), *(a[rows] for a in rest))


def draw_sample(
    assessor: Assessor, held_out: np.ndarray, covered: np.ndarray, rng: np.random.Generator
) -> Sample:
    """Draws from the `held_out` facts, and from all plausible triples of `covered` relations."""
    facts = assessor.predictor.facts
    count = int(np.clip(_MOST_SCORES / len(facts.answerable()), _FEWEST_QUERIES, _MOST_QUERIES))
    queries, weights = _queries(assessor, covered, count, rng)
    assessor = assessor.remembering(len(queries))
    queries, weights = _answers(assessor, queries, weights, count, rng)
    drawn, added = as_triples(queries, facts.relations), rng.permutation(held_out)[:count]
    triples = np.concatenate([drawn, added])
    tail, head = assessor(triples)
    is_drawn = np.arange(len(triples)) < len(drawn)
    weights = np.append(weights, np.full(len(added), len(held_out) / max(len(added), 1)))
    sample = Sample(triples, tail, head, weights, is_among(triples, held_out), is_drawn)
    # A triple can be drawn through either query. It counts through the one that favours it more.
    by_head = (head.log_expected > tail.log_expected)[is_drawn]
    counts = (by_head == (queries[:, 1] >= facts.relations)) & ~facts.is_premise(drawn)
    counts &= ~facts.has_cold_end(drawn)
    return sample.take(np.append(counts, np.ones(len(added), bool)))


def _queries(
    assessor: Assessor, covered: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """About `count` plausible queries, and how many each stands for."""
    facts = assessor.predictor.facts
    entities = facts.answerable()
    # Enough entities to include many that ask these relations, however few those are.
    askers = len(np.unique(facts.trained[covered[facts.trained[:, 1]], ::2]))
    heads = rng.permutation(entities)[: 25 * count * len(entities) // askers]
    queries, rates = facts.openness.open_queries(heads, np.flatnonzero(np.tile(covered, 2)))
    chances = inclusion_probabilities(rates**0.5, min(count, len(rates)))
    drawn = rng.random(len(chances)) < chances
    return queries[drawn], len(entities) / len(heads) / chances[drawn]


def _answers(
    assessor: Assessor,
    queries: np.ndarray,
    weights: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Queries with answers drawn by their rough probability; and for a few, any other answer."""
    facts = assessor.predictor.facts
    best = assessor.predictor.best(queries, facts.untrained, _ANSWERS)
    rows, places = np.nonzero(best.scores > -np.inf)
    expected = assessor.view(queries, best.scores, best.scores).log_expected[rows, places]
    wanted = min(_TRIPLES_FOR_A_QUERY * count, len(rows))
    chances = inclusion_probabilities(weights[rows] * np.exp(0.7 * expected.clip(-12, 0)), wanted)
    drawn = rng.random(len(chances)) < chances
    rows, places, chances = rows[drawn], places[drawn], chances[drawn]
    entities, some = facts.answerable(), np.arange(0, len(queries), 4)
    anywhere = rng.choice(entities, len(some))
    unlisted = ~((best.entities[some] == anywhere[:, None]) & (best.scores[some] > -np.inf)).any(1)
    answers = np.append(best.entities[rows, places], anywhere[unlisted])
    stands_for = np.append(1 / chances, np.full(unlisted.sum(), 4.0 * len(entities)))
    rows = np.append(rows, some[unlisted])
    return np.column_stack([queries[rows, :2], answers]).astype(np.int32), weights[
        rows
    ] * stands_for
