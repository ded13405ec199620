"""The registered sources, and the shortlists that they fill together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from kgjax.data.graph import query_keys
from kgjax.engine.folder import Arrays
from kgjax.engine.threads import in_slices
from kgjax.graph.attributes.gaps import Gaps
from kgjax.graph.attributes.profiles import Profiles
from kgjax.graph.attributes.words import SharedWords
from kgjax.graph.evidence.constants import RulesWithConstants
from kgjax.graph.evidence.proximity import Proximity
from kgjax.graph.evidence.rules import PathRules
from kgjax.graph.evidence.source import FROM_EMBEDDING, Shortlists, Source
from kgjax.graph.evidence.standing import Standing
from kgjax.graph.predictor import EmbeddingPredictor

#: Features are joined in this order. Proposals are made in the reverse one, so that the path rules
#: come last, and one walk both finds their answers and describes every candidate.
SOURCES: dict[str, type[Source]] = {
    "rules": PathRules,
    "standing": Standing,
    "constants": RulesWithConstants,
    "proximity": Proximity,
    "profiles": Profiles,
    "gaps": Gaps,
    "words": SharedWords,
}
_IN_A_PART = 1024
T = TypeVar("T")


def open_sources(
    names: Iterable[str], embedding: EmbeddingPredictor, made: Mapping[str, Arrays]
) -> list[Source]:
    return [SOURCES[name](embedding, made) for name in names]


def in_parts(embedding: EmbeddingPredictor, function: Callable[[slice], T], count: int) -> list[T]:
    """Maps `function` over slices of `count` queries, in threads: top-k and NumPy use one core."""
    most = embedding.ranker.layout.sweeps_at_once
    return in_slices(function, count, _IN_A_PART, fewest=2, most=most)


def shortlists(
    embedding: EmbeddingPredictor, sources: Sequence[Source], queries: np.ndarray
) -> Shortlists:
    """The embedding's best new answers to each query, followed by those of the sources."""
    best = embedding.best(queries, embedding.facts.untrained, FROM_EMBEDDING)
    missing = [(0, 0), (0, FROM_EMBEDDING - best.scores.shape[1])]
    scores = np.pad(best.scores, missing, constant_values=-np.inf)
    entities = np.where(scores > -np.inf, np.pad(best.entities, missing), -1).astype(np.int32)
    lists = Shortlists(queries, entities, scores, best.log_normaliser)
    for source in reversed(sources):
        lists.entities = np.hstack([lists.entities, source.propose(lists)], dtype=np.int32)
    added = lists.entities[:, FROM_EMBEDDING:]
    more = np.full(added.shape, -np.inf, np.float32)
    if (added >= 0).any():
        found = embedding.log_probabilities_of(queries, added.clip(0), best.log_normaliser)
        more = np.where(added >= 0, found, more)
    lists.log_probabilities = np.hstack([scores, more])
    return lists


def features_of(sources: Sequence[Source], lists: Shortlists) -> tuple[np.ndarray, list[int]]:
    """[Q, P, F], every source's features side by side; and how many each source has."""
    blocks = [source.features(lists) for source in sources]
    lists.by_products.clear()
    return np.concatenate(blocks, axis=-1), [block.shape[-1] for block in blocks]


def distinct_queries(
    queries: np.ndarray, flags: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each distinct query and 0-or-1 flag, and each row's place among those.

    They are sorted by relation, so that a part of them needs few rules.
    """
    keys = 2 * query_keys(queries[:, 1::-1]) + flags
    return np.unique(keys, return_index=True, return_inverse=True)[1:]
