"""Writes an item as a combination of the items that are described most like it.

The weights are those of kernel ridge regression on its nearest neighbours alone: w = (K + I)^-1 k,
where the kernel is the mean of a cosine and its square.
"""

from typing import Any

import numpy as np
from scipy import sparse

from kgjax.engine.threads import in_slices
from kgjax.rec.selection import largest

NEIGHBOURS = 48
_COSINES_AT_ONCE, _RIDGE = 2**21, 1.0


def lookalikes(
    views: list[Any], items: np.ndarray, among: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each of n `items`, its nearest of `among` [n, k] and their weights [n, k].

    The cosine of two items is the sum of the products of their rows in the `views`.
    """
    count, size = min(NEIGHBOURS, len(among)), int(np.clip(_COSINES_AT_ONCE // len(among), 1, 128))
    by_term = [by_columns(view[among]) for view in views]
    ids, weights = (np.zeros((len(items), count), kind) for kind in (np.int32, np.float32))

    def solve(rows: slice) -> None:
        cosines: Any = sum(products(v[items[rows]], t) for v, t in zip(views, by_term, strict=True))
        nearest = largest(cosines, count)
        ids[rows], owners = among[nearest], np.repeat(np.arange(len(nearest)), count)
        within: Any = sum(pair_products(v, ids[rows].ravel(), owners, ids[rows]) for v in views)
        left = _kernel(within).reshape(-1, count, count) + _RIDGE * np.eye(count, dtype=np.float32)
        right = _kernel(np.take_along_axis(cosines, nearest, 1))
        weights[rows] = np.linalg.solve(left, right[..., None])[..., 0]

    in_slices(solve, len(items), size)
    return ids, weights


def _kernel(cosines: np.ndarray) -> np.ndarray:
    return (cosines + cosines**2) / 2


def by_columns(view: Any) -> Any:
    """The transpose, as `products` takes it."""
    return view.T.tocsr() if sparse.issparse(view) else view.T


def products(rows: Any, by_term: Any) -> np.ndarray:
    """rows [B, V] @ by_term [V, I], dense. Only the terms that some row has are read."""
    if not sparse.issparse(by_term):
        return rows @ by_term
    used = np.flatnonzero(np.bincount(rows.indices, minlength=len(by_term.indptr) - 1))
    lengths = np.diff(by_term.indptr)
    # A sparse product is slower for each term, but skips those that a row does not have.
    if 20 * lengths[rows.indices].sum() < (rows.shape[0] + 30) * lengths[used].sum():
        return (rows @ by_term).toarray()
    return np.ascontiguousarray((by_term[used].T @ rows[:, used].T.toarray(order="C")).T)


def pair_products(view: Any, ids: np.ndarray, owners: np.ndarray, others: np.ndarray) -> np.ndarray:
    """[n, C]: the product of each of the rows `ids` with the rows `others[owner]` of its owner.

    `owners` [n] ascends, and `others` is [B, C].
    """
    groups, count = others.shape
    if not sparse.issparse(view):
        own = np.split(view[ids], np.searchsorted(owners, np.arange(1, groups)))
        return np.vstack([rows @ view[some].T for rows, some in zip(own, others, strict=True)])
    # One product serves all owners, if each has a copy of the terms to itself.
    own, other = view[ids], view[others.ravel()]
    used = np.bincount(own.indices, minlength=view.shape[1]) > 0
    numbers, terms = np.cumsum(used) * used, int(used.sum()) + 1  # 0 stands for all unused terms

    def apart(rows: sparse.csr_array, groups_of: np.ndarray) -> sparse.csr_array:
        columns = numbers[rows.indices] + terms * np.repeat(groups_of, np.diff(rows.indptr))
        return sparse.csr_array((rows.data, columns, rows.indptr), (len(groups_of), terms * groups))

    places = np.arange(len(ids)) - np.searchsorted(owners, owners)
    own = apart(own, owners.astype(np.int64)).tocoo()
    shape = terms * groups, int(places.max(initial=0)) + 1
    by_place = sparse.csr_array((own.data, (own.col, places[own.row])), shape)
    found = (apart(other, np.repeat(np.arange(groups), count)) @ by_place).toarray()
    return found.reshape(groups, count, -1)[owners, :, places]
