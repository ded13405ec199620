"""The simple rules that a model should beat, ranked by the same protocol as the model.

Each scores an answer by how often it fills the slot. Two of them first count the walks of two or
three steps that lead to it from the query's entity, along facts of any relation in any direction.
"""

import numpy as np

from kgjax.data.graph import query_keys
from kgjax.engine.threads import in_threads
from kgjax.graph.embedding.ranking.exclusions import Exclusions
from kgjax.graph.evidence.counting import Lists, ranks_by_counts
from kgjax.graph.facts import Facts

_STEPS = {"frequency": 0, "common neighbours": 2, "paths of three": 3}
_QUERIES_TO_CHOOSE_BY, _QUERIES_AT_ONCE = 1000, 1024


class Baselines:
    """The three rules, on the facts that a model has learnt."""

    def __init__(self, facts: Facts):
        edges, self._entities = facts.edges, facts.entities
        heads = np.repeat(np.arange(facts.entities), np.diff(edges.starts))
        self._neighbours = Lists.of(heads, edges.tails, facts.entities)
        self._answers = Lists.of(edges.relations, edges.tails, 2 * facts.relations)

    def best(self, queries: np.ndarray, exclusions: Exclusions) -> tuple[str, np.ndarray]:
        """The name of the rule that does best on a sample of the queries, and its ranks on all."""
        sample = np.random.default_rng(0).permutation(queries)[:_QUERIES_TO_CHOOSE_BY]
        name = max(_STEPS, key=lambda name: np.mean(1 / self.ranks(name, sample, exclusions)))
        return name, self.ranks(name, queries, exclusions)

    def ranks(self, name: str, queries: np.ndarray, exclusions: Exclusions) -> np.ndarray:
        """Each target's filtered rank. A tie takes the mean of its best and worst rank."""
        ranks, competes = np.empty(len(queries)), np.zeros(self._entities, bool)
        competes[slice(None) if exclusions.candidates is None else exclusions.candidates] = True

        def rank(rows: np.ndarray) -> None:
            keys, numbers = np.unique(query_keys(queries[rows]), return_inverse=True)
            known = Lists.of(*exclusions.known.of(keys), len(keys))
            asked = np.column_stack([queries[rows], numbers]).astype(np.int32)
            graph = self._neighbours, self._answers
            ranks[rows] = ranks_by_counts(asked, _STEPS[name], *graph, known, competes)

        by_head = np.argsort(query_keys(queries))  # one entity's queries share its walks
        in_threads(rank, np.array_split(by_head, 1 + len(queries) // _QUERIES_AT_ONCE))
        return ranks
