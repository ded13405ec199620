"""Fits the ranker on validation queries, and keeps it if it gains out of fold."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgjax.data.graph import both_directions, query_keys
from kgjax.engine.folder import Arrays
from kgjax.graph.attributes.practice import View, practice_views, unjudged
from kgjax.graph.evidence import network
from kgjax.graph.evidence.reranker import Reranker, rescored
from kgjax.graph.evidence.rules import MOST_RULES
from kgjax.graph.evidence.source import Shortlists
from kgjax.graph.evidence.sources import SOURCES, in_parts, open_sources, shortlists
from kgjax.graph.predictor import EmbeddingPredictor
from kgjax.messages import log
from kgjax.settings import Settings

_MOST_TRIPLES = 10_000
_MOST_SCORES = 2e9  # that the shortlists may cost on a large graph
_LEAST_GAIN, _STANDARD_ERRORS = 0.002, 1.5


class _Asked:
    """Validation queries put to one embedding and some sources."""

    def __init__(self, view: View, names: Sequence[str], made: Mapping[str, Arrays]) -> None:
        self.embedding, facts = view.embedding, view.embedding.facts
        self.queries = view.queries
        self.sources = open_sources(names, self.embedding, made)
        _, firsts, kinds = np.unique(
            query_keys(self.queries[:, 1::-1]), return_index=True, return_inverse=True
        )

        def describe(rows: slice) -> tuple[np.ndarray, ...]:
            lists = shortlists(self.embedding, self.sources, self.queries[firsts[rows]])
            features = [source.features(lists) for source in self.sources]
            self.owners = np.repeat(names, [block.shape[-1] for block in features])
            listed = lists.entities, lists.log_probabilities, lists.log_normalisers
            return np.concatenate(features, axis=-1), *listed

        parts = in_parts(self.embedding, describe, len(firsts))
        self.features, *listed = (np.concatenate(c)[kinds] for c in zip(*parts, strict=True))
        self.lists = Shortlists(self.queries, *listed)  # type: ignore[arg-type]
        # An entity that only test facts have is no rival, unless it has attributes.
        rivals = np.union1d(facts.answerable(), view.known[:, ::2])
        self._unjudged = unjudged(view)
        self.exclusions = facts.exclusions(self.queries, view.known, candidates=rivals)

    def examples(self) -> network.Examples:
        rivals = self.exclusions.allows(self.queries, self.lists.entities)
        rivals &= ~self._unjudged[self.lists.entities]
        return network.Examples.of(self.lists, self.features, rivals)

    def gains(self, weights: Arrays) -> np.ndarray:
        """What the ranker adds to each query's reciprocal rank, out of fold."""
        queries, every = self.queries, np.ones(len(self.queries), bool)
        lists = rescored(self.lists, network.changes(weights, self.features, queries, every))
        reranker = Reranker(self.embedding, self.sources, weights)
        after = reranker.ranks_given(lists, queries, self.exclusions)
        return 1 / after - 1 / self.embedding.ranks(queries, self.exclusions)


def fit_ranker(
    embedding: EmbeddingPredictor, valid: np.ndarray, settings: Settings, made: Mapping[str, Arrays]
) -> tuple[Arrays | None, dict[str, Any]]:
    """Returns the network's weights, or None where they do not gain; and a summary of the fit."""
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
    gains = asked.gains(weights)
    gain, error = float(gains.mean()), float(gains.std() / len(gains) ** 0.5)
    used = gain > max(_LEAST_GAIN, _STANDARD_ERRORS * error)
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
    examples = network.Examples(*map(np.concatenate, zip(*parts, strict=True)))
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
