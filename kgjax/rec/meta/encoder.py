"""Eq 5.1: an item is the embeddings of its attributes' values, and of its id while it is warm."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kgjax.rec.catalogue import Catalogue
from kgjax.rec.histories import Histories
from kgjax.rec.log import Log

_MOST_FIELDS, _MOST_VALUES = 8, 24
_INIT_SCALE = 0.03


class ItemRows(NamedTuple):
    """For each item, A of its values with their weights and fields; and whether it is warm."""

    values: Any
    weights: Any
    fields: Any
    warm: Any


def field_count(catalogue: Catalogue) -> int:
    """Attributes past the first few share the last field."""
    return min(int(catalogue.fields.max(initial=0)) + 1, _MOST_FIELDS)


def item_rows(log: Log) -> ItemRows:
    """A value that fewer than two warm items have only stands in for an id, so is left out."""
    features = log.catalogue.features
    entries = Histories(features.indptr, features.indices, features.data)
    shared = np.bincount(features[log.warm].indices, minlength=features.shape[1])
    entries = entries.where(shared[entries.items] > 1)
    width = int(np.clip(np.ceil(np.quantile(entries.lengths[log.warm], 0.95)), 1, _MOST_VALUES))
    order = np.lexsort((-shared[entries.items], -entries.strengths, entries.owners))
    kept, places = order[entries.positions < width], entries.positions[entries.positions < width]
    values = np.zeros((len(entries), width), np.int32)
    weights = np.zeros(values.shape, np.float32)
    values[entries.owners[kept], places] = entries.items[kept]
    weights[entries.owners[kept], places] = entries.strengths[kept]
    fields = np.append(log.catalogue.fields, 0)[values].clip(max=_MOST_FIELDS - 1)
    return ItemRows(
        values, weights, fields.astype(np.int32), np.asarray(log.popularity > 0, np.float32)
    )


def new_encoder(key: Array, catalogue: Catalogue, dim: int, by_field: bool) -> dict[str, Array]:
    keys = jax.random.split(key)
    values = jax.random.normal(keys[0], (max(len(catalogue.values), 1), dim)) * _INIT_SCALE
    if by_field:
        return {"values": values}
    ids = jax.random.normal(keys[1], (len(catalogue), dim)) * _INIT_SCALE
    return {"values": values, "ids": ids, "offset": jnp.zeros(dim)}


def encode(encoder: dict[str, Array], rows: ItemRows, ids: Array, fields: int) -> Array:
    """[n, D] for the items `ids` that have these `rows`; [n, fields, D] if it has no ids."""
    values = encoder["values"][rows.values] * rows.weights[..., None]
    if "ids" not in encoder:
        return jnp.einsum("naf,nad->nfd", jax.nn.one_hot(rows.fields, fields), values)
    own = encoder["ids"].at[ids].get(mode="clip") * rows.warm[:, None]
    return values.sum(axis=1) + own + (1 - rows.warm[:, None]) * encoder["offset"]
