"""NDCG and recall of held-out users. The catalogue is ranked once, with ties by expectation."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kgjax.engine.threads import ahead_in_threads
from kgjax.errors import UserError
from kgjax.messages import option
from kgjax.rec.log import Scoring
from kgjax.rec.protocol import HeldOut, Scope
from kgjax.rec.selection import largest

CUTS = (5, 10, 20, 50)
_GAINS = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(max(CUTS)) + 2))])
_NAMES = [f"{name}@{cut}" for name in ("ndcg", "recall") for cut in CUTS]

#: By scope, an array [users, metrics].
ByUser = dict[str, np.ndarray]


def user_metrics(
    scores: np.ndarray, held: HeldOut, scope: Scope, items: np.ndarray | None = None
) -> np.ndarray:
    """Each user's NDCG and recall at each cut; NaN for one who has nothing to find in the scope.

    Args:
      scores: [B, catalogue], or [B, C] with `items`.
      held: the B users.
      scope: the candidates. Its `users` are left to `by_scope`.
      items: [B, C] a shortlist for each user. An item that is not on it is never found.
    """
    if np.isnan(scores).any():
        raise UserError(f"A score is not a number. Train with a lower {option('learning_rate')}.")
    barred = held.support.distinct
    barred = barred.where(scope.items[barred.items] & (not scope.keep_known))
    query = held.query.where(scope.items[held.query.items] & ~held.query.is_in(barred))
    if items is None:
        places, scores = np.cumsum(scope.items) - 1, scores.compress(scope.items, axis=1)
        scores[barred.owners, places[barred.items]] = -np.inf
        owners, columns = query.owners, places[query.items]
    else:
        scores = np.where(scope.items[items] & (barred.index_of(items) < 0), scores, -np.inf)
        owners, columns = np.nonzero((query.index_of(items) >= 0) & (scores > -np.inf))
    found = _gains(owners, *_above_and_tied(scores, owners, scores[owners, columns]), query.lengths)
    # Where K covers every candidate, any order would score well.
    too_few = (scope.items.sum() - barred.lengths)[:, None] <= np.tile(CUTS, 2)
    return np.where(too_few | (query.lengths == 0)[:, None], np.nan, found)


def _gains(
    owners: np.ndarray, above: np.ndarray, tied: np.ndarray, wanted: np.ndarray
) -> np.ndarray:
    gains, hits = [], []
    for cut in CUTS:
        first, last = np.minimum(above, cut), np.minimum(above + tied, cut)
        gain = np.bincount(owners, (_GAINS[last] - _GAINS[first]) / tied, len(wanted))
        gains.append(gain / _GAINS[wanted.clip(1, cut)])
        hits.append(np.bincount(owners, (last - first) / tied, len(wanted)) / wanted.clip(1))
    return np.transpose(gains + hits)


def _above_and_tied(
    scores: np.ndarray, owners: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many scores beat each of `own`, and equal it. Exact down to the largest cut."""
    top = np.take_along_axis(scores, largest(scores, max(CUTS)), 1)
    last = top.min(axis=1, initial=np.inf)
    above, tied = (
        (compare(top[owners], own[:, None])).sum(axis=1) for compare in (np.greater, np.equal)
    )
    for entry in np.flatnonzero(own == last[owners]):
        tied[entry] = np.count_nonzero(scores[owners[entry]] == own[entry])
    return above, tied.clip(1)


def by_scope(scores: np.ndarray, held: HeldOut, items: np.ndarray | None = None) -> ByUser:
    """`user_metrics` for each of the users' scopes."""
    ranked: dict[tuple[bytes, bool], np.ndarray] = {}
    found = {}
    for name, scope in held.scopes.items():
        if (key := (scope.items.tobytes(), scope.keep_known)) not in ranked:
            ranked[key] = user_metrics(scores, held, scope, items)
        counts = True if scope.users is None else scope.users[held.users, None]
        found[name] = np.where(counts, ranked[key], np.nan)
    return found


def measure(scoring: Scoring, held: HeldOut) -> dict[str, Any]:
    """Each scope's figures, with their standard errors over users."""
    return summarise(ahead_in_threads(lambda it: by_scope(scoring(it.support), it), held.parts()))


def quality(scoring: Scoring, held: HeldOut, scope: Scope) -> float:
    """The `headline` of one scope."""
    parts = ahead_in_threads(lambda it: user_metrics(scoring(it.support), it, scope), held.parts())
    return headline(_summary(np.concatenate(list(parts))))


def summarise(parts: Iterable[ByUser]) -> dict[str, Any]:
    """The figures of batches of users."""
    parts = list(parts)
    return {scope: _summary(np.concatenate([part[scope] for part in parts])) for scope in parts[0]}


def headline(figures: Mapping[str, Any] | None) -> float:
    """What tuning follows: NDCG@10, or NDCG@5 in a tiny catalogue."""
    return (figures and (figures["ndcg@10"] or figures["ndcg@5"])) or 0.0


def _summary(values: np.ndarray) -> dict[str, Any]:
    columns = {
        name: column[~np.isnan(column)] for name, column in zip(_NAMES, values.T, strict=True)
    }
    return {
        **{name: float(found.mean()) if len(found) else None for name, found in columns.items()},
        "standard_errors": {
            name: float(found.std(ddof=1) / len(found) ** 0.5) if len(found) > 1 else None
            for name, found in columns.items()
        },
        "users": max(map(len, columns.values())),
    }
