"""The predictor that re-orders each query's shortlist.

The shortlist shares out the probability that the embedding gave it, and stays ahead of all other
new answers. Those, and the trained facts, keep the embedding's scores. So every entity has one
score, and `predict`, `score` and `evaluate` agree.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kgjax.data.graph import query_keys
from kgjax.engine.folder import Arrays
from kgjax.graph.embedding.ranking.exclusions import Exclusions, KnownAnswers
from kgjax.graph.embedding.ranking.metrics import log_sum
from kgjax.graph.embedding.ranking.sweep import Best
from kgjax.graph.evidence import limits, network
from kgjax.graph.evidence.memo import Memo
from kgjax.graph.evidence.source import FROM_EMBEDDING, Shortlists, Source
from kgjax.graph.evidence.sources import distinct_queries, features_of, in_parts, shortlists
from kgjax.graph.facts import Facts
from kgjax.graph.predictor import RIVALS, EmbeddingPredictor

_QUERIES_AT_ONCE = 8192
_MISFIT, _LEAST_COLD_CHANCE = -5.0, 0.1


class Rescored(NamedTuple):
    """[Q, P]: the shortlisted entities, or -1, and their log-probabilities before and after."""

    entities: np.ndarray
    before: np.ndarray
    after: np.ndarray
    log_normalisers: np.ndarray  # [Q], the embedding's

    @classmethod
    def joined(cls, parts: Sequence["Rescored"]) -> "Rescored":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: np.ndarray) -> "Rescored":
        return Rescored(*(column[rows] for column in self))

    def of_targets(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each target's log-probability after rescoring, and whether it is listed at all."""
        is_target = self.entities == queries[:, 2:]
        return np.max(self.after, 1, where=is_target, initial=-np.inf), is_target.any(axis=1)


def rescored(lists: Shortlists, changes: np.ndarray, penalties: np.ndarray | float = 0) -> Rescored:
    """Adds the ranker's `changes` to the log-probabilities, normalises, and adds `penalties`."""
    before = lists.log_probabilities.astype(np.float64)
    shared_out = before + changes + (log_sum(before) - log_sum(before + changes))[:, None]
    # No new answer outside the shortlist has more than the embedding's last choice.
    floors = lists.log_probabilities[:, FROM_EMBEDDING - 1, None]
    after = np.where(
        lists.entities >= 0, np.minimum(np.logaddexp(shared_out + penalties, floors), 0), -np.inf
    )
    return Rescored(lists.entities, lists.log_probabilities, after, lists.log_normalisers)


@dataclasses.dataclass(frozen=True)
class Reranker:
    """A `Predictor` made of an embedding, sources of evidence, and the network that weighs them.

    A validation fact is always judged by weights that were not fitted on its query. With
    `out_of_fold`, every query is. Without `weights`, only the slots' `limits` change the order.
    The `memo` holds shortlists that have been rescored already.
    """

    embedding: EmbeddingPredictor
    sources: Sequence[Source]
    weights: Arrays | None
    out_of_fold: bool = False
    limits: Arrays | None = None
    memo: Memo = dataclasses.field(default_factory=Memo)

    @property
    def facts(self) -> Facts:
        return self.embedding.facts

    def remembering(self, queries: int) -> "Reranker":
        return dataclasses.replace(self, memo=dataclasses.replace(self.memo, room=queries))

    def ranks(
        self, queries: np.ndarray, exclusions: Exclusions, swept: np.ndarray | None = None
    ) -> np.ndarray:
        ranks = np.empty(len(queries))
        for rows, lists in self._in_parts(queries):
            given = None if swept is None else swept[rows]
            ranks[rows] = self._ranks_given(lists, queries[rows], exclusions, given)
        return ranks

    def _ranks_given(
        self, lists: Rescored, queries: np.ndarray, exclusions: Exclusions, swept: np.ndarray | None
    ) -> np.ndarray:
        """Counts the shortlisted rivals that are ahead, and then the others, by a sweep."""
        rivals = exclusions.allows(queries, lists.entities) & (lists.entities != queries[:, 2:])
        own, listed = self._target_scores(lists, queries)
        ranks = 1 + ahead(lists.after, own, rivals)
        if (rest := ~listed).any():
            alone = (
                self.embedding.ranks(queries[rest], exclusions) if swept is None else swept[rest]
            )
            ranks[rest] += (alone - 1 - ahead(lists.before[rest], own[rest], rivals[rest])).clip(0)
        return ranks + listed * self._trained_ahead(lists, queries, own, exclusions)

    def best(self, queries: np.ndarray, exclusions: Exclusions, top: int) -> Best:
        return self.best_and_rivals(queries, exclusions, top)[0]

    def best_and_rivals(
        self, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> tuple[Best, np.ndarray]:
        rivals = np.empty((len(queries), RIVALS), np.float32)
        entities = np.zeros((len(queries), min(top, exclusions.layout.padded)), np.int32)
        scores, own = np.full(entities.shape, -np.inf, np.float32), np.empty(len(queries), "f")
        for rows, lists in self._in_parts(queries):
            own[rows] = self._target_scores(lists, queries[rows])[0]
            rivals[rows] = -np.sort(-lists.after.astype(np.float32), axis=1)[:, :RIVALS]
            if top:
                found = self._best_of(lists, queries[rows], exclusions, entities.shape[1])
                entities[rows, : found[0].shape[1]], scores[rows, : found[0].shape[1]] = found
        return Best(entities, scores, np.zeros_like(own), own), rivals

    @cached_property
    def _validation(self) -> KnownAnswers:
        facts = self.facts
        valid = facts.graph.valid
        return KnownAnswers(valid[~facts.is_premise(valid)], None, facts.entities, facts.relations)

    def _in_parts(self, queries: np.ndarray) -> Iterator[tuple[np.ndarray, Rescored]]:
        """Rows of the queries, with their shortlists. Equal queries share the work."""
        fitted_on = self._validation.holds(query_keys(queries), queries[:, 2:])[:, 0]
        out_of_fold = fitted_on | self.out_of_fold
        firsts, kinds = distinct_queries(queries, out_of_fold)
        for start in range(0, len(firsts), _QUERIES_AT_ONCE):
            asked = firsts[start : start + _QUERIES_AT_ONCE]
            rows = np.flatnonzero((kinds >= start) & (kinds < start + _QUERIES_AT_ONCE))
            yield rows, self._rescored(queries[asked], out_of_fold[asked]).take(kinds[rows] - start)

    def _rescored(self, queries: np.ndarray, out_of_fold: np.ndarray) -> Rescored:
        is_kept = self.memo.holds(queries, out_of_fold)
        new = np.flatnonzero(~is_kept)

        def part(rows: slice) -> Rescored:
            lists = shortlists(self.embedding, self.sources, queries[new[rows]])
            features = features_of(self.sources, lists)[0] if self.weights else None
            return self.rescore(lists, features, out_of_fold[new[rows]])

        parts = in_parts(self.embedding, part, len(new))
        if is_kept.any():
            parts.append(self.memo.of(queries[is_kept], out_of_fold[is_kept]))
        found = Rescored.joined(parts).take(np.argsort(np.argsort(is_kept, kind="stable")))
        self.memo.offer(queries, out_of_fold, found)
        return found

    def rescore(
        self, lists: Shortlists, features: np.ndarray | None, out_of_fold: np.ndarray
    ) -> Rescored:
        """Applies the network, and the penalties for full slots and for misfits."""
        changes = penalties = np.zeros(lists.entities.shape)
        if self.weights and features is not None:
            changes = network.changes(self.weights, features, lists.queries, out_of_fold)
        if self.limits:
            penalties = limits.penalties(self.facts, self.limits, lists.queries, lists.entities)
        return rescored(lists, changes, penalties + _misfits(self.facts, lists))

    def _target_scores(self, lists: Rescored, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each target's log-probability, and whether it is on its shortlist."""
        own, listed = lists.of_targets(queries)
        rest = ~listed
        own[rest] = self.embedding.log_probabilities_of(
            queries[rest], queries[rest, 2:], lists.log_normalisers[rest]
        )[:, 0]
        return own, listed

    def _trained_ahead(
        self, lists: Rescored, queries: np.ndarray, own: np.ndarray, exclusions: Exclusions
    ) -> np.ndarray:
        """Counts the trained facts ahead of each target. They compete if they are not filtered."""
        kinds, rows, answers = self._competing_facts(queries, exclusions)
        scores = self.embedding.log_probabilities_of(
            queries[rows], answers, lists.log_normalisers[rows]
        )[:, 0]
        # Complex numbers sort by their real part first, which keeps each query's scores together.
        ordered = np.sort(kinds[rows] + 1j * scores)
        above, from_own = (np.searchsorted(ordered, kinds + 1j * own, s) for s in ("right", "left"))
        return np.searchsorted(ordered.real, kinds, "right") - (above + from_own) / 2

    def _competing_facts(
        self, queries: np.ndarray, exclusions: Exclusions
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Numbers the distinct queries. Also returns each unfiltered fact's row and answer."""
        keys, firsts, kinds = np.unique(query_keys(queries), return_index=True, return_inverse=True)
        rows, answers = self.facts.untrained.known.of(keys)
        competes = exclusions.allows(queries[firsts[rows]], answers[:, None])[:, 0]
        return kinds, firsts[rows[competes]], answers[competes, None]

    def _best_of(
        self, lists: Rescored, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> tuple[np.ndarray, np.ndarray]:
        entities = lists.entities
        scores = np.where(exclusions.allows(queries, entities), lists.after, -np.inf)
        needs_more = (scores > -np.inf).sum(axis=1) < top
        kinds, competing, _ = self._competing_facts(queries, exclusions)
        if (needs_more := needs_more | np.isin(kinds, kinds[competing])).any():
            more = self.embedding.best(queries[needs_more], exclusions, top + entities.shape[1])
            listed = (more.entities[..., None] == entities[needs_more, None]).any(axis=-1)
            added, wider = np.s_[needs_more, entities.shape[1] :], [(0, 0), (0, listed.shape[1])]
            entities = np.pad(entities, wider)
            scores = np.pad(scores, wider, constant_values=-np.inf)
            entities[added], scores[added] = more.entities, np.where(listed, -np.inf, more.scores)
        order = np.lexsort((entities, -scores))[:, :top]
        return np.take_along_axis(entities, order, 1).clip(0), np.take_along_axis(scores, order, 1)


def _misfits(facts: Facts, lists: Shortlists) -> np.ndarray:
    """Penalises a cold head's candidates that are of the wrong kind for the relation.

    For any other head the embedding does so, but a generated row says little about kinds.
    """
    penalties = np.zeros(lists.entities.shape)
    rows, places = np.nonzero(facts.is_cold[lists.queries[:, :1]] & (lists.entities >= 0))
    backward = (lists.queries[rows, 1] + facts.relations) % (2 * facts.relations)
    turned = np.column_stack([lists.entities[rows, places], backward])
    fits = facts.can_ask(*turned.T)
    if (is_cold := facts.is_cold[turned[:, 0]]).any():
        fits[is_cold] = facts.cold_slots(turned[is_cold])[0] > _LEAST_COLD_CHANCE
    penalties[rows, places] = _MISFIT * ~fits
    return penalties


def ahead(scores: np.ndarray, own: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """How many rivals score above `own`. A tie counts half."""
    return np.sum(rivals * ((scores > own[:, None]) + 0.5 * (scores == own[:, None])), axis=1)
