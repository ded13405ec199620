"""Implicit alternating least squares (Hu et al. 2008), with fold-in for new users."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kgjax.engine.threads import in_threads
from kgjax.rec.histories import Histories
from kgjax.rec.linear.ridge import cold_vectors, with_cold_vectors
from kgjax.rec.log import Arrays, Log
from kgjax.rec.sources.base import Proposal, Proposals, Source
from kgjax.rec.sources.tuning import Tuner

_FIRST_SWEEPS, _LATER_SWEEPS = 5, 2
_ENTRIES_AT_ONCE, _ROWS_AT_ONCE = 2**14, 512
_FIRST_CONFIDENCE = 3.0


class Ials(Source):
    name = "ials"
    is_costly = is_slow = True

    def __init__(self, arrays: Arrays, log: Log):
        super().__init__(arrays, log)
        items, (penalty, self._confidence) = arrays["items"], arrays["settings"]
        self._shared = shared_part(items, penalty)
        self._vectors = log.side_by_side(items.T, cold_vectors(arrays, log, items.shape[1]))

    @classmethod
    def is_wanted(cls, log: Log, for_ranker: bool) -> bool:
        """It knows nothing of order, and has never helped in a backtest."""
        return not log.horizon

    @classmethod
    def fit(cls, log: Log, tuner: Tuner) -> Arrays:
        by_user, by_item = log.matrix, log.matrix.T.tocsr()
        width = 48 if sum(by_user.shape) < 100_000 else 24  # a row's solve costs its cube
        last: list[np.ndarray] = []

        def build(penalty: float, confidence: float) -> Arrays:
            """Each try goes on from the one before."""
            shape, sweeps = (by_item.shape[0], width), _LATER_SWEEPS if last else _FIRST_SWEEPS
            items = (
                last.pop() if last else np.random.default_rng(0).standard_normal(shape, "f") / 10
            )
            for _ in range(sweeps):
                users = fold_in(by_user, items, shared_part(items, penalty), confidence)
                items = fold_in(by_item, users, shared_part(users, penalty), confidence)
            last.append(items)
            return {"items": items, "settings": np.asarray([penalty, confidence], np.float32)}

        confidence = tuner.chosen.get("confidence", _FIRST_CONFIDENCE)
        start = 1.5 * (by_user.nnz / sum(by_user.shape) * 10) ** 0.5
        arrays = tuner.pick("penalty", start, lambda penalty: build(penalty, confidence), "warm", 2)
        if "confidence" not in tuner.chosen:
            penalty = tuner.chosen["penalty"]
            arrays = tuner.pick(
                "confidence", confidence, lambda value: build(penalty, value), "warm", 2
            )
        return with_cold_vectors(arrays, arrays["items"], tuner)

    def propose(self, users: Histories) -> Proposals:
        given = self.log.over_warm(users.distinct)
        tastes = fold_in(given, self.arrays["items"], self._shared, self._confidence)
        return {self.name: Proposal(tastes @ self._vectors, warm=20, cold=20)}


def shared_part(vectors: np.ndarray, penalty: float) -> np.ndarray:
    return vectors.T @ vectors + np.float32(penalty) * np.eye(vectors.shape[1], dtype=np.float32)


def fold_in(
    rows: sparse.csr_array, vectors: np.ndarray, shared: np.ndarray, confidence: float
) -> np.ndarray:
    """Each row's best vector, where an entry of strength s has weight 1 + confidence * s."""
    solved, lengths = np.zeros((rows.shape[0], len(shared)), np.float32), np.diff(rows.indptr)

    def solve(group: np.ndarray) -> None:
        steps = np.arange(lengths[group[0]])
        places = np.minimum(rows.indptr[group, None] + steps, rows.nnz - 1)
        real = steps < lengths[group, None]
        extra = np.float32(confidence) * rows.data[places] * real
        own = vectors[rows.indices[places]]
        left = shared + (own * extra[..., None]).swapaxes(1, 2) @ own
        right = ((real + extra)[:, None] @ own).swapaxes(1, 2)
        solved[group] = np.linalg.solve(left, right)[..., 0]

    in_threads(solve, _of_like_length(lengths))
    return solved


def _of_like_length(lengths: np.ndarray) -> Iterator[np.ndarray]:
    """Groups of the rows that have entries, the longest first, so that little is padded."""
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    while len(order):
        count = int(np.clip(_ENTRIES_AT_ONCE // lengths[order[0]], 1, _ROWS_AT_ONCE))
        yield order[:count]
        order = order[count:]
