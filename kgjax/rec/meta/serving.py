"""Scores the catalogue for new users. Each adapts from the same frozen weights."""

import functools
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from scipy import sparse

from kgjax.rec.histories import Histories
from kgjax.rec.log import Log, Scoring
from kgjax.rec.meta.encoder import ItemRows, encode, item_rows
from kgjax.rec.meta.episodes import INNER_OTHERS
from kgjax.rec.meta.method import Method, task_of
from kgjax.scores.groups import pad_groups

#: A long history is cut into support sets of the size that training used, the latest so many.
MOST_SETS = 8
_SETS_AT_ONCE, _SCORES_AT_ONCE = 128, 2**22

_encode = jax.jit(encode, static_argnums=3)


def _adapted(method: Method, params: Any, items: Array, others: Array, sets: Any) -> Any:
    def adapt(own: Array, real: Array) -> Any:
        return method.adapt(params, task_of(items, own, real, others))

    return jax.vmap(adapt)(*sets)


@functools.partial(jax.jit, static_argnums=0)
def _scores(method: Method, params: Any, items: Array, others: Array, sets: Any) -> Array:
    users = _adapted(method, params, items, others, sets)
    scores = functools.partial(method.scores, params, items=items)
    with jax.default_matmul_precision("highest"):
        return jax.vmap(scores)(users) if method.wide else lax.map(scores, users)


def adapt(method: Method, params: Any, log: Log, histories: Histories) -> Any:
    """What the method makes of each support set of these histories, stacked."""
    sets, _ = _support_sets(histories, method.settings.support)
    return jax.jit(_adapted, static_argnums=0)(method, *_inputs(method, params, log), sets)


def _inputs(
    method: Method, params: Any, log: Log, rows: ItemRows | None = None
) -> tuple[Any, Array, Any]:
    """The method's own weights, every item's encoding, and the items that stand for dislikes."""
    params = jax.device_put(params, jax.local_devices()[0])
    ids = np.arange(len(log.catalogue), dtype=np.int32)
    items = _encode(params["encoder"], rows or item_rows(log), ids, method.fields)
    others = np.random.default_rng(0).choice(log.warm, INNER_OTHERS).astype(np.int32)
    return params["method"], items, others


def bind(method: Method, params: Any, log: Log, rows: ItemRows | None = None) -> Scoring:
    """`rows` are the log's `item_rows`, if they are at hand."""
    inputs, items = _inputs(method, params, log, rows), len(log.catalogue)
    many = int(np.clip(_SCORES_AT_ONCE // items, MOST_SETS, _SETS_AT_ONCE))

    def scoring(histories: Histories) -> np.ndarray:
        sets, shares = _support_sets(histories, method.settings.support)
        count = shares.shape[1]
        size = MOST_SETS if count <= MOST_SETS or not method.wide else many
        parts = [
            _scores(method, *inputs, [pad_groups(a[at : at + size], size) for a in sets])
            for at in range(0, count, size)
        ]
        return (
            shares @ np.concatenate(parts)[:count]
            if parts
            else np.zeros((len(histories), items), "f")
        )

    return scoring


def _support_sets(histories: Histories, size: int) -> tuple[list[np.ndarray], sparse.csr_array]:
    """Items [sets, size] with their masks, and each set's share of each user's score."""
    skipped = (histories.lengths - MOST_SETS * size).clip(0)
    histories = histories.where(histories.positions >= skipped[histories.owners])
    owners, lengths = histories.owners, histories.lengths
    counts = -(-lengths // size)
    sets = (np.cumsum(counts) - counts)[owners] + histories.positions * counts[owners] // lengths[
        owners
    ]
    places = np.arange(len(sets)) - np.searchsorted(sets, sets)
    items, real = (np.zeros((counts.sum(), size), kind) for kind in (np.int32, bool))
    items[sets, places], real[sets, places] = histories.items, True
    shares = (np.asarray(1 / lengths[owners], np.float32), (owners, sets))
    return [items, real], sparse.csr_array(shares, (len(histories), len(items)))
