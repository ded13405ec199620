"""NDCG and recall of held-out users. The catalogue is ranked once, with ties by expectation."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from kgjax.errors import UserError
from kgjax.rec.log import Scoring
from kgjax.rec.protocol import HeldOut

CUTS = (5, 10, 20, 50)
_GAINS = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(max(CUTS)) + 2))])
_NAMES = [f"{name}@{cut}" for name in ("ndcg", "recall") for cut in CUTS]


def user_metrics(scores: np.ndarray, held: HeldOut, kind: str) -> np.ndarray:
    """[users, metrics] among one kind of candidates; NaN for a user with no query item of it."""
    if np.isnan(scores).any():
        raise UserError("A score is not a number. Train again with a lower --learning_rate.")
    allowed = held.candidates[kind]
    places, support = np.cumsum(allowed) - 1, held.support.where(allowed[held.support.items])
    scores, query = scores.compress(allowed, axis=1), held.query.where(allowed[held.query.items])
    scores[support.owners, places[support.items]] = -np.inf
    owners = query.owners
    above, tied = _above_and_tied(scores, owners, scores[owners, places[query.items]])
    gains, hits = [], []
    for cut in CUTS:
        first, last = np.minimum(above, cut), np.minimum(above + tied, cut)
        gain = np.bincount(owners, (_GAINS[last] - _GAINS[first]) / tied, len(held))
        gains.append(gain / _GAINS[query.lengths.clip(1, cut)])
        hits.append(np.bincount(owners, (last - first) / tied, len(held)) / query.lengths.clip(1))
    # Where K covers every candidate, any order would score well.
    too_few = (scores.shape[1] - support.lengths)[:, None] <= np.tile(CUTS, 2)
    return np.where(too_few | (query.lengths == 0)[:, None], np.nan, np.transpose(gains + hits))


def _above_and_tied(
    scores: np.ndarray, owners: np.ndarray, own: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Exact for the items that can reach the largest cut, which is all that counts."""
    count = min(max(CUTS), scores.shape[1])
    top = np.partition(scores, -count, axis=1)[:, -count:]
    last = top.min(axis=1)
    above, tied = (
        (compare(top[owners], own[:, None])).sum(axis=1) for compare in (np.greater, np.equal)
    )
    tied_last = np.count_nonzero(scores == last[:, None], axis=1)
    return above, np.where(own == last[owners], tied_last[owners], tied.clip(1))


def measure(
    scoring: Scoring, held: HeldOut, kinds: Iterable[str] | None = None
) -> dict[str, dict[str, Any]]:
    """Each kind's figures, with their standard errors over users."""
    return summarise(by_user(scoring, held, kinds))


def by_user(
    scoring: Scoring, held: HeldOut, kinds: Iterable[str] | None = None
) -> dict[str, np.ndarray]:
    found: dict[str, list[np.ndarray]] = {kind: [] for kind in kinds or held.candidates}
    for part in held.parts():
        scores = scoring(part.support)
        for kind, rows in found.items():
            rows.append(user_metrics(scores, part, kind))
    return {kind: np.concatenate(rows) for kind, rows in found.items()}


def summarise(by_kind: dict[str, np.ndarray]) -> dict[str, dict[str, Any]]:
    return {kind: _summary(values) for kind, values in by_kind.items()}


def headline(figures: dict[str, Any]) -> float:
    """What tuning follows: NDCG@10, or NDCG@5 in a tiny catalogue."""
    return figures["ndcg@10"] or figures["ndcg@5"] or 0.0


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
