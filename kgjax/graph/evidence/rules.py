"""Paths of relations that tend to lead to a relation's answers, mined from the training facts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kgjax.data.graph import both_directions
from kgjax.engine.folder import Arrays
from kgjax.engine.processes import share_of_this_host
from kgjax.engine.threads import in_threads
from kgjax.graph.edges import Edges
from kgjax.graph.evidence import walks
from kgjax.graph.evidence.source import Shortlists, Source
from kgjax.graph.growth import Growth
from kgjax.graph.predictor import EmbeddingPredictor
from kgjax.settings import Settings

_PROPOSALS = 32
_FEATURE_SCALES = np.asarray([300, 300, 300, 1, 300, 300, 10, 3], np.float32)
MOST_RULES, _TRIED_FOR_EACH = 100, 3
_FIRST_ROUND, _SECOND_ROUND = 40, 2.0  # the fewest queries, and the paths kept for each rule
_LEAST_SUPPORT, SMOOTHING = 2, 10
# Facts that are hidden in turn: for the whole graph, and the most for one relation.
_QUERIES, _MOST_QUERIES = 60_000, 4000
_LONGEST, _MOST_WALKS = 5, 1e5


class Rules(NamedTuple):
    """Sorted by directed relation, then by path.

    Attributes:
      relations: [n] the directed relation that each answers.
      paths: [n, longest] directed relations, padded with -1.
      confidence: hidden answers reached / (entities reached + 10).
      recall: how often it reaches the hidden answer, when it reaches anything.
      support: hidden answers reached, in the sample of facts.
    """

    relations: np.ndarray
    paths: np.ndarray
    confidence: np.ndarray
    recall: np.ndarray
    support: np.ndarray

    def of(self, relation: int) -> "Rules":
        first, last = np.searchsorted(self.relations, [relation, relation + 1])
        return Rules(*(column[first:last] for column in self))


class PathRules(Source):
    """Proposes the entities that the rules reach, and says how surely they reach each candidate."""

    needs_only_facts = True

    @classmethod
    def fit(
        cls, embedding: EmbeddingPredictor, settings: Settings, made: Mapping[str, Arrays]
    ) -> Arrays:
        facts = embedding.facts
        own = share_of_this_host(np.arange(2 * facts.relations)).tolist()
        return mine(facts.edges, facts.premises, settings.seed, own, settings.rules)._asdict()

    @classmethod
    def updated(cls, arrays: Arrays, growth: Growth) -> Arrays:
        return arrays | {name: growth.directed(arrays[name]) for name in ("relations", "paths")}

    def propose(self, lists: Shortlists) -> np.ndarray:
        edges, queries, given = self.facts.edges, lists.queries, lists.entities.shape[1]
        entities = np.pad(lists.entities, [(0, 0), (0, _PROPOSALS)], constant_values=-1)
        evidence = np.empty((*entities.shape, walks.FEATURES), np.float32)
        all_rules = Rules(**self.made["rules"])

        def gather(relation: int) -> None:
            rows, rules = np.flatnonzero(queries[:, 1] == relation), all_rules.of(relation)
            weights, listed = np.column_stack([rules.confidence, rules.recall]), entities[rows]
            work, asked = walks.workspace(edges, rules.paths), queries[rows].astype(np.int32)
            evidence[rows] = walks.gather(edges, rules.paths, weights, asked, listed, given, work)
            entities[rows] = listed

        in_threads(gather, np.unique(queries[:, 1]))
        lists.by_products["rules"] = np.log1p(evidence * _FEATURE_SCALES) / 2
        return entities[:, given:]

    def features(self, lists: Shortlists) -> np.ndarray:
        return lists.by_products["rules"]


def mine(
    edges: Edges,
    triples: np.ndarray,
    seed: int,
    only: Iterable[int] | None = None,
    most: int = MOST_RULES,
) -> Rules:
    """Mines up to `most` rules for each directed relation, or `only` for some.

    A rule is scored on a sample of the facts, each of which is hidden while it is asked.
    """
    queries = both_directions(triples, edges.kinds)
    queries = queries[np.random.default_rng([seed, 10]).permutation(len(queries))]
    queries = queries[np.argsort(queries[:, 1], kind="stable")].astype(np.int32)
    counts = np.bincount(queries[:, 1], minlength=2 * edges.kinds)
    samples = np.minimum(
        counts, (_QUERIES * counts**0.5 / np.sum(counts**0.5)).clip(20, _MOST_QUERIES)
    )
    starts, longest = np.cumsum(counts) - counts, _longest_path(edges)

    def mine_one(relation: int) -> Rules:
        asked = queries[starts[relation] :][: int(samples[relation])]
        return _rules_of(edges, relation, asked, longest, most)

    found = in_threads(mine_one, range(len(counts)) if only is None else sorted(only))
    none = _rules_of(edges, 0, queries[:0], longest, most)  # gives the shapes, if no rule is wanted
    return Rules(*map(np.concatenate, zip(none, *found, strict=True)))


def _longest_path(edges: Edges) -> int:
    """The most steps in a rule: more on a sparse graph, as long as a code fits in 63 bits."""
    degree = max(len(edges.tails) / np.count_nonzero(np.diff(edges.starts)), 2)
    fitting = 62 / np.log2(2 * edges.kinds + 1)
    return int(min(np.clip(np.log(_MOST_WALKS) / np.log(degree), 2, _LONGEST), fitting))


def _rules_of(edges: Edges, relation: int, queries: np.ndarray, longest: int, most: int) -> Rules:
    codes, support = np.unique(walks.discover(edges, queries, longest), return_counts=True)
    paths = _decoded(codes[support >= _LEAST_SUPPORT], 2 * edges.kinds + 1, longest)
    # Long paths are many and mostly loose, so they need more support for a place.
    weighted = support[support >= _LEAST_SUPPORT] / 2.0 ** (paths >= 0).sum(axis=1)
    paths = paths[np.argsort(-weighted, kind="stable")[: _TRIED_FOR_EACH * most]]
    paths = paths[np.lexsort(paths.T[::-1])]
    # Most paths are plainly weak, so a first part of the queries thins them out.
    work, (first, rest) = (
        walks.workspace(edges, paths),
        np.split(queries, [max(len(queries) // 4, _FIRST_ROUND)]),
    )
    totals = walks.tally(edges, paths, first, work)
    kept = np.sort(np.argsort(-totals[:, -1], kind="stable")[: int(_SECOND_ROUND * most)])
    paths = paths[kept]
    hits, reached, fired, sharpness = (totals[kept] + walks.tally(edges, paths, rest, work)).T
    kept = np.sort(np.argsort(-sharpness, kind="stable")[:most])
    kept = kept[hits[kept] >= _LEAST_SUPPORT]
    confidence, recall = (hits / (np.stack([reached, fired]) + SMOOTHING))[:, kept].astype("f")
    relations = np.full(len(kept), relation, np.int32)
    return Rules(relations, paths[kept], confidence, recall, hits[kept].astype(np.int32))


def _decoded(codes: np.ndarray, base: int, longest: int) -> np.ndarray:
    digits = codes[:, None] // base ** np.arange(longest)[::-1] % base
    steps_first = np.argsort(digits == 0, axis=1, kind="stable")
    return (np.take_along_axis(digits, steps_first, axis=1) - 1).astype(np.int32)
