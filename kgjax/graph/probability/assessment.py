"""What is known of a triple from each of its two queries: the inputs to the calibration."""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgjax.data.graph import both_directions, no_triples, query_keys
from kgjax.graph.embedding.ranking.exclusions import KnownAnswers
from kgjax.graph.embedding.ranking.metrics import log_sum
from kgjax.graph.predictor import RIVALS, Predictor

_LEAST_RATE, _LOWEST = 1e-4, -25


class View(NamedTuple):
    """Answers as their own queries see them. The arrays have one shape.

    Attributes:
      log_probability: the answer's, by the predictor.
      log_share: the log of its share among the query's new answers.
      log_rate: the log of the number of answers that the query is expected to lack.
      log_known: log(1 + the query's known answers).
    """

    log_probability: np.ndarray
    log_share: np.ndarray
    log_rate: np.ndarray
    log_known: np.ndarray

    @property
    def log_expected(self) -> np.ndarray:
        """The log of the expected missing answers that fall to this one: a rough probability."""
        return self.log_rate + self.log_share.clip(_LOWEST)

    def take(self, places: object) -> "View":
        return View(*(column[places] for column in self))  # type: ignore[call-overload]


@dataclasses.dataclass(frozen=True)
class Assessor:
    """`learnt_since` are the facts that the model has learnt since it was calibrated."""

    predictor: Predictor
    learnt_since: np.ndarray = dataclasses.field(default_factory=no_triples)

    def __call__(self, triples: np.ndarray) -> tuple[View, View]:
        """The view of each triple's tail from its tail query, and of its head from the other."""
        facts, count = self.predictor.facts, len(triples)
        if not count:
            return (View(*np.empty((4, 0))),) * 2
        queries = both_directions(triples, facts.relations)
        best, rivals = self.predictor.best_and_rivals(queries, facts.untrained, top=0)
        both = self.view(queries, best.target_scores[:, None], rivals)
        return both.take(np.s_[:count, 0]), both.take(np.s_[count:, 0])

    def remembering(self, queries: int) -> "Assessor":
        """For a search whose queries are asked again. See `Predictor.remembering`."""
        return dataclasses.replace(self, predictor=self.predictor.remembering(queries))

    def view(self, queries: np.ndarray, own: np.ndarray, rivals: np.ndarray) -> View:
        """Views [Q, M] of answers with the log-probabilities `own`.

        `rivals` [Q, RIVALS] are those of each query's best new answers, best first. Within a
        query, every part of the view rises with `own`, or is constant.
        """
        facts, keys, rivals = self.predictor.facts, query_keys(queries), rivals[:, :RIVALS]
        own = own.clip(-1e4).astype(float)
        # Answers that the model has learnt since calibration took a share back then. Each is put
        # back with the score of the best remaining answer, so that shares stay comparable.
        with np.errstate(divide="ignore"):
            gone = np.log(self._learnt_since.counts(keys)) + rivals[:, 0]
        total = log_sum(np.column_stack([rivals, gone]))[:, None]
        rates = facts.openness(queries[:, 0], queries[:, 1])
        by_query = np.log(rates + _LEAST_RATE), np.log1p(facts.untrained.known.counts(keys))
        shares = np.minimum(own - total, 0)
        return View(own, shares, *(np.broadcast_to(a[:, None], own.shape) for a in by_query))

    @cached_property
    def _learnt_since(self) -> KnownAnswers:
        return self.predictor.facts.exclusions(None, self.learnt_since).known
