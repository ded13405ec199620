"""Fits the ranker on validation queries, and keeps it if it gains out of fold."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from kgjax.data.graph import both_directions
from kgjax.engine.folder import Arrays
from kgjax.engine.threads import in_threads
from kgjax.graph.attributes.practice import View, practice_views, unjudged
from kgjax.graph.evidence import network
from kgjax.graph.evidence.memo import Memo
from kgjax.graph.evidence.reranker import Reranker, Rescored, ahead
from kgjax.graph.evidence.rules import MOST_RULES
from kgjax.graph.evidence.source import Shortlists
from kgjax.graph.evidence.sources import (
    SOURCES,
    distinct_queries,
    features_of,
    in_parts,
    open_sources,
    shortlists,
)
from kgjax.graph.predictor import EmbeddingPredictor
from kgjax.messages import log
from kgjax.settings import Settings

_MOST_TRIPLES = 20_000
_MOST_SCORES = 2e9  # that the shortlists may cost on a large graph
_LEAST_GAIN, _STANDARD_ERRORS = 0.002, 1.5


class _Part(NamedTuple):
    """The shortlists of the distinct queries from `start` on, and what `features_of` gives."""

    start: int
    lists: Shortlists
    features: np.ndarray
    widths: list[int]


class _Asked:
    """Validation queries put to one embedding and some sources. Equal ones share a shortlist."""

    def __init__(self, view: View, names: Sequence[str], made: Mapping[str, Arrays]) -> None:
        self.embedding, self.queries, facts = view.embedding, view.queries, view.embedding.facts
        self.sources = open_sources(names, self.embedding, made)
        firsts, self._kinds = distinct_queries(self.queries)
        self.distinct = self.queries[firsts]
        self._parts = in_parts(self.embedding, self._describe, len(firsts))
        self.owners = np.repeat(names, self._parts[0].widths)
        # An entity that only test facts have is no rival, unless it has attributes.
        rivals = np.union1d(facts.answerable(), view.known[:, ::2])
        self._exclusions = facts.exclusions(self.queries, view.known, candidates=rivals)
        self._unjudged = unjudged(view)

    def _describe(self, rows: slice) -> _Part:
        lists = shortlists(self.embedding, self.sources, self.distinct[rows])
        return _Part(rows.start, lists, *features_of(self.sources, lists))

    @cached_property
    def _entities(self) -> np.ndarray:
        return np.concatenate([part.lists.entities for part in self._parts])[self._kinds]

    @cached_property
    def _rivals(self) -> np.ndarray:
        return self._exclusions.allows(self.queries, self._entities)

    def examples(self) -> network.Examples:
        is_answer = self._entities == self.queries[:, 2:]
        counts = is_answer | (self._rivals & ~self._unjudged[self._entities])
        rows = np.flatnonzero(is_answer.any(axis=1))
        kinds = self._kinds[rows]
        scores = np.concatenate([part.lists.log_probabilities for part in self._parts])[kinds]
        base = np.where(counts[rows], scores, np.float32(-1e4))
        features = np.empty((*base.shape, len(self.owners)), np.float32)

        def fill(part: _Part) -> None:  # joining the parts first would copy them twice
            own = (kinds >= part.start) & (kinds < part.start + len(part.features))
            features[own] = part.features[kinds[own] - part.start]

        in_threads(fill, self._parts)
        return network.Examples(self.queries[rows], features, base, is_answer[rows].argmax(axis=1))

    def rescored(self, weights: Arrays | None, limits: Arrays | None) -> Rescored:
        """The shortlists of the `distinct` queries, each by the network that did not see it."""
        reranker = Reranker(self.embedding, self.sources, weights, limits=limits)

        def rescore(part: _Part) -> Rescored:
            return reranker.rescore(part.lists, part.features, np.ones(len(part.features), bool))

        return Rescored.joined(in_threads(rescore, self._parts))

    def reciprocal_ranks(self, distinct: Rescored) -> np.ndarray:
        """Each answer's, within its shortlist. One that is not listed gets 0."""
        lists = distinct.take(self._kinds)
        own, listed = lists.of_targets(self.queries)
        rivals = self._rivals & (lists.entities != self.queries[:, 2:])
        return listed / (1 + ahead(lists.after, own, rivals))


def fit_ranker(
    embedding: EmbeddingPredictor,
    valid: np.ndarray,
    settings: Settings,
    made: Mapping[str, Arrays],
    memo: Memo,
) -> tuple[Arrays | None, dict[str, Any]]:
    """Returns the network's weights, or None where they do not gain; and a summary of the fit.

    The validation queries' rescored shortlists go into `memo`, as later stages ask them again.
    """
    facts, offered = embedding.facts, [name for name, it in SOURCES.items() if it.applies(made)]
    known = np.concatenate([facts.premises, facts.graph.valid])
    sample = _sample(valid, len(facts.answerable()), settings)
    view = View(embedding, both_directions(sample, facts.relations), known)
    views = [view, *practice_views(view, settings, made)]
    asked, names, weights = _fitted(views, offered, settings.seed, made, may_drop=True)
    if names != offered:  # The shortlists change too.
        asked, names, weights = _fitted(views, names, settings.seed, made, may_drop=False)
        dropped = " or ".join(name for name in offered if name not in names)
        log.info("Validation shows no gain from the entities' %s.", dropped)
    before, after = (asked.rescored(it, made.get("limits")) for it in (None, weights))
    gains = asked.reciprocal_ranks(after) - asked.reciprocal_ranks(before)
    gain, error = float(gains.mean()), float(gains.std() / len(gains) ** 0.5)
    used = gain > max(_LEAST_GAIN, _STANDARD_ERRORS * error)
    if used:
        memo.keep(asked.distinct, True, after)
    outcome = "used" if used else "left out"
    log.info("Evidence changes validation MRR by %+.3f out of fold, so it is %s.", gain, outcome)
    summary = {"used": used, "sources": names, "gain": gain, "standard_error": error}
    return weights if used else None, summary


def _fitted(
    views: Sequence[View], names: list[str], seed: int, made: Mapping[str, Arrays], may_drop: bool
) -> tuple[_Asked, list[str], Arrays]:
    """Adds the optional sources one at a time, each if it lowers the loss out of fold.

    The loss decides, as it varies far less from sample to sample than MRR does.
    """
    asked = _Asked(views[0], names, made)
    parts = [asked.examples(), *(_Asked(view, names, made).examples() for view in views[1:])]
    examples = network.Examples.joined(parts)
    del parts

    def fit(chosen: list[str]) -> Arrays:
        used = np.isin(asked.owners, chosen)
        return network.fit(examples, used, asked.embedding.facts.relations, seed)

    optional = [name for name in names if may_drop and SOURCES[name].is_optional]
    weights = fit(kept := [name for name in names if name not in optional])
    least = examples.loss_out_of_fold(weights) if optional else 0
    for name in optional:
        if (loss := examples.loss_out_of_fold(tried := fit([*kept, name]))) < least:
            kept, weights, least = [*kept, name], tried, loss
    return asked, kept, weights


def _sample(valid: np.ndarray, entities: int, settings: Settings) -> np.ndarray:
    """The triples to fit on. A run with more rules can use more of them."""
    most = int(np.clip(_MOST_SCORES / entities / 2, 1000, _MOST_TRIPLES))
    most *= max(settings.rules // MOST_RULES, 1)
    return np.random.default_rng([settings.seed, 12]).permutation(valid)[:most]
