"""How many answers a query is likely to be missing, judged by the known facts alone."""

import functools

import numpy as np
from scipy import sparse

from kgjax.gates.slots import Slots

#: An empty slot is ruled out for an entity when its kind fills it less often than this.
LEAST_PLAUSIBLE = 0.02
_SMOOTHING, _UNSEEN_PAIR = 5, 0.05


class Openness:
    """A query is an entity and a directed relation."""

    def __init__(self, triples: np.ndarray, entities: int, relations: int):
        filled = Slots(triples, relations).counts
        filled.resize((entities, 2 * relations))
        # An entity that answers a directed relation asks the reverse one.
        self._answers = filled[:, np.roll(np.arange(2 * relations), relations)].sorted_indices()
        self._asked = self._answers.sign()
        self._askers = np.bincount(self._answers.indices, minlength=2 * relations)
        self._tallies = np.unique(
            self._keys(self._answers.indices, self._answers.data), return_counts=True
        )

    def __call__(self, heads: np.ndarray, relations: np.ndarray) -> np.ndarray:
        """Missing answers, up to the graph's own rate of missing facts; 0 where none is plausible.

        By Good and Turing: queries with n known answers lack (n + 1) N(n + 1) / N(n) each. So one
        birthplace leaves no room for another, while one film leaves room for more.
        """
        if not len(heads):
            return np.empty(0)
        known = self._answers[heads, relations]
        having, one_more = (self._tally(relations, known + more) for more in (0, 1))
        rates = (known + 1) * (one_more + _SMOOTHING / 2) / (having + _SMOOTHING)
        empty = np.flatnonzero(known == 0)
        likeness = self._asked[heads[empty]].multiply(self._company[relations[empty]]).sum(axis=1)
        chance = self._chance(heads[empty], likeness)
        singles = (one_more[empty] + 1) / (self._askers[relations[empty]] + 2)
        rates[empty] = np.where(chance >= LEAST_PLAUSIBLE, singles * chance / (1.1 - chance), 0)
        return rates

    def open_queries(self, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These entities' plausible queries, as rows for a ranker; and their rates."""
        found = []
        for part in np.array_split(heads, 1 + len(heads) * len(self._askers) // 2**22):
            likeness = (self._asked[part] @ self._company.T).tocoo()
            entities, relations = part[likeness.row], likeness.col
            plausible = self._chance(entities, likeness.data) >= LEAST_PLAUSIBLE
            kept = (
                plausible | (self._answers[entities, relations] > 0) if len(entities) else plausible
            )
            found.append(np.column_stack([entities, relations, entities])[kept].astype(np.int32))
        queries = np.concatenate(found)
        parts = np.array_split(queries, 1 + len(queries) // 2**15)
        return queries, np.concatenate([self(*part.T[:2]) for part in parts])

    def _chance(self, heads: np.ndarray, likeness: np.ndarray) -> np.ndarray:
        """The geometric mean, over an entity's own queries, of how often their askers ask this one.

        One query whose askers never do is enough to make it small.
        """
        slots = np.diff(self._asked.indptr)[heads]
        return np.exp((likeness + self._unrelated[heads]) / slots.clip(1)).clip(max=1) * (slots > 0)

    @functools.cached_property
    def _company(self) -> sparse.csr_array:
        """What sharing askers adds to the log of that share."""
        return (self._asked.T @ self._asked / _UNSEEN_PAIR).tocsr().log1p()

    @functools.cached_property
    def _unrelated(self) -> np.ndarray:
        return self._asked @ np.log(_UNSEEN_PAIR / (self._askers + 1))

    def _tally(self, relations: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """How many queries of each relation have exactly so many answers."""
        (keys, counts), wanted = self._tallies, self._keys(relations, answers)
        places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
        return counts[places] * (keys[places] == wanted)

    @staticmethod
    def _keys(relations: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return relations.astype(np.int64) << 32 | answers.astype(np.int64)
