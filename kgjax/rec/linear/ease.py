"""EASE (Steck 2019): B = -P / diag(P) off the diagonal, where P = (X^T X + penalty I)^-1.

It is solved exactly among the items or among the users, whichever are fewer. When both are many,
X gives way to its leading singular vectors, which also carry the scores over to cold items.
"""

import numpy as np
from scipy import linalg, sparse

from kgjax.rec.histories import Histories
from kgjax.rec.linear.ridge import cold_vectors, with_cold_vectors
from kgjax.rec.linear.tuning import Tuner
from kgjax.rec.log import Arrays, Log, Scoring

LARGEST_EXACT = 10_000
_RANK, _POWER_ITERATIONS, _ROWS_AT_ONCE = 192, 3, 2048


def fit(log: Log, tuner: Tuner) -> Arrays:
    matrix = log.matrix
    users, items = matrix.shape
    basis, squares = _leading_vectors(matrix)
    # The refit keeps the form that was measured, for which the limit leaves room.
    exact = tuner.chosen.setdefault("exact", float(min(users, items) <= LARGEST_EXACT))
    smaller = matrix if items <= max(users, min(1.3 * users, LARGEST_EXACT)) else matrix.T.tocsr()
    gram = _gram(smaller) if exact else None

    def build(penalty: float) -> Arrays:
        shrinkage = squares / (squares + np.float32(penalty))
        vectors = basis * shrinkage / (1 - basis**2 @ shrinkage).clip(1e-3)[:, None]
        arrays = {"basis": basis, "vectors": vectors}
        if gram is None:
            return arrays
        inverse = _inverse(gram, penalty)
        return arrays | (
            _among_items(inverse) if smaller is matrix else _among_users(inverse, smaller)
        )

    # The best penalty follows the size of the middling singular values.
    arrays = tuner.pick("penalty", 3 * squares[len(squares) // 8] + 1, build, "warm")
    arrays = with_cold_vectors(arrays, arrays["vectors"], tuner)
    return {name: a for name, a in arrays.items() if name != "vectors" or gram is None}


def bind(arrays: Arrays, log: Log) -> Scoring:
    cold = cold_vectors(arrays, log, arrays["basis"].shape[1])
    by_item = log.matrix.T.tocsr() if "inverse" in arrays else None

    if "weights" not in arrays and by_item is None:
        diagonal = np.einsum("ik,ik->i", arrays["basis"], arrays["vectors"])

    def scoring(histories: Histories) -> np.ndarray:
        given = log.over_warm(histories)
        tastes = given @ arrays["basis"]
        if "weights" in arrays:
            warm = given @ arrays["weights"]
        elif by_item is not None:
            neighbours = (given @ by_item) @ arrays["inverse"]
            warm = (by_item @ neighbours.T).T * arrays["scales"]
            warm -= given.multiply(arrays["scales"] - 1).toarray()  # the diagonal
        else:
            warm = tastes @ arrays["vectors"].T
            warm -= given.multiply(diagonal).toarray()
        return log.side_by_side(warm, tastes @ cold)

    return scoring


def _among_items(inverse: np.ndarray) -> Arrays:
    inverse /= -inverse.diagonal().copy()
    np.fill_diagonal(inverse, 0)
    return {"weights": inverse}


def _among_users(inverse: np.ndarray, by_item: sparse.csr_array) -> Arrays:
    """With K = (X X^T + penalty I)^-1, B_ij = x_i K x_j / (1 - x_j K x_j)."""
    own = [part.multiply(part @ inverse).sum(axis=1) for part in _in_parts(by_item)]
    return {"inverse": inverse, "scales": 1 / (1 - np.concatenate(own)).clip(1e-6)}


def _gram(matrix: sparse.csr_array) -> np.ndarray:
    size = matrix.shape[1]
    if np.sum(np.diff(matrix.indptr) ** 2.0) * 300 < matrix.shape[0] * size**2:
        return np.vstack([(part @ matrix).toarray() for part in _in_parts(matrix.T.tocsr())])
    gram = np.zeros((size, size), np.float32)  # long rows are faster as dense products
    for part in _in_parts(matrix):
        dense = part.toarray()
        gram += dense.T @ dense
    return gram


def _inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    shifted = gram.copy()
    # Rounding in float32 could otherwise leave the matrix short of positive definite.
    shifted[np.diag_indices_from(gram)] += max(penalty, 1e-5 * gram.diagonal().max())
    inverse = linalg.inv(shifted.T, overwrite_a=True, check_finite=False, assume_a="pos")
    return inverse if inverse.flags.c_contiguous else inverse.T


def _leading_vectors(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Right singular vectors [items, k] and squared singular values, by subspace iteration."""
    rank = min(_RANK, *matrix.shape)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], rank), np.float32)
    transposed = matrix.T.tocsr()
    for _ in range(_POWER_ITERATIONS):
        basis = linalg.qr(transposed @ (matrix @ basis), mode="economic", overwrite_a=True)[0]
    image = matrix @ (basis := np.ascontiguousarray(basis))
    squares, rotation = np.linalg.eigh(image.T @ image)
    return basis @ rotation[:, ::-1], squares[::-1].clip(0)


def _in_parts(matrix: sparse.csr_array) -> list[sparse.csr_array]:
    return [matrix[at : at + _ROWS_AT_ONCE] for at in range(0, matrix.shape[0], _ROWS_AT_ONCE)]
