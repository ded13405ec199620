"""The ranker: a small network from a candidate's features to a change of its log-probability.

There is one network for each fold of the queries, fitted on the other folds. A validation query is
judged by the one that never saw it, and any other query by the mean of all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array, lax

from kgjax.engine.folder import Arrays
from kgjax.engine.threads import in_threads
from kgjax.graph.embedding.ranking.metrics import log_sum
from kgjax.graph.growth import Growth

FOLDS = 3
# These have a row for each directed relation.
_BY_RELATION = ("relation_hidden", "relation_linear")
_HIDDEN, _BATCH, _RATE, _RELATION_DECAY = 32, 128, 0.01, 1.0
_FREE_FEATURES, _DECAY_BY_FEATURE = 29, 15
_QUERIES_IN_CACHE = 16
_FEWEST_STEPS, _USUAL_STEPS, _EPOCHS = 200, 700, (6, 30)


def fold_of(queries: np.ndarray) -> np.ndarray:
    """Each query's fold, from a hash of its head, whose id `update` does not change."""
    return queries[:, 0].astype(np.int64) * 2_654_435_761 % 1_000_003 % FOLDS


def _changes(weights: Any, features: Any, relations: Any) -> Any:
    """[Q, P] by one network, in NumPy or in JAX."""
    hidden = (
        features @ weights["hidden"]
        + (weights["bias"] + weights["relation_hidden"][relations])[:, None]
    )
    linear = weights["linear"] + weights["relation_linear"][relations]
    return hidden.clip(0) @ weights["output"] + (features @ linear[..., None])[..., 0]


def changes(
    weights: Arrays, features: np.ndarray, queries: np.ndarray, out_of_fold: np.ndarray
) -> np.ndarray:
    """[Q, P] to add to the log-probabilities. `out_of_fold` [Q] marks the validation queries."""
    found, folds = np.zeros(features.shape[:2], np.float32), fold_of(queries)
    for fold in range(FOLDS):
        own = {name: array[fold] for name, array in weights.items()}
        judged = np.flatnonzero((folds == fold) | ~out_of_fold)
        for rows in np.array_split(judged, 1 + len(judged) // _QUERIES_IN_CACHE):
            found[rows] += _changes(own, features[rows], queries[rows, 1])
    return found / np.where(out_of_fold, 1, FOLDS).astype(np.float32)[:, None]


def updated(weights: Arrays, growth: Growth) -> Arrays:
    """The weights for a graph that has gained relations. Those have only the shared weights."""
    return weights | {name: growth.by_directed_relation(weights[name], 1) for name in _BY_RELATION}


class Examples(NamedTuple):
    """Q validation queries whose answer is on their shortlist.

    Attributes:
      queries: [Q, 3].
      features: [Q, P, F].
      base: [Q, P] the embedding's log-probabilities; very low where a place is no rival.
      answers: [Q] the answer's place.
    """

    queries: Any
    features: Any
    base: Any
    answers: Any

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]

    def loss_out_of_fold(self, weights: Arrays) -> float:
        """The mean cross-entropy of the answers, each by the network that did not see it."""
        every = np.ones(len(self.queries), bool)
        logits = self.base + changes(weights, self.features, self.queries, every)
        own = np.take_along_axis(logits, self.answers[:, None], axis=1)[:, 0]
        return float((log_sum(logits) - own).sum() / max(len(own), 1))


def fit(examples: Examples, used: np.ndarray, relations: int, seed: int) -> Arrays:
    """Minimises the cross-entropy of each answer. Features that are not `used` [F] get weight 0."""
    folds, count = fold_of(examples.queries), len(examples.queries)
    per_epoch = count * (FOLDS - 1) / (FOLDS * _BATCH)
    steps = max(_FEWEST_STEPS, int(np.clip(_USUAL_STEPS, *np.multiply(_EPOCHS, per_epoch))))
    # Many features and few queries call for more decay.
    decay = np.float32(
        min(_DECAY_BY_FEATURE * max(used.sum() - _FREE_FEATURES, 0) / (count + 1), 2)
    )
    rng, on_device = np.random.default_rng([seed, 11]), jax.device_put(examples)

    def learn(fold: int, rng: np.random.Generator) -> Arrays:
        weights = _first_weights(rng, 2 * relations, len(used))
        weights["hidden"] *= used[:, None]
        if not len(rows := np.flatnonzero(folds != fold)):
            return weights
        batches = rng.choice(rows, (steps, _BATCH))
        return dict(jax.device_get(_learnt(weights, on_device, batches, used, decay)))

    # A step is too small to share among cores, so the folds run side by side.
    found = in_threads(lambda pair: learn(*pair), enumerate(rng.spawn(FOLDS)), fewest=2)
    return jax.tree.map(lambda *arrays: np.stack(arrays), *found)


@jax.jit
def _learnt(weights: Any, examples: Examples, batches: Array, used: Array, decay: Array) -> Any:
    import optax

    by_relation = {name: name in _BY_RELATION for name in weights}
    optimiser = optax.chain(
        optax.scale_by_adam(eps=1e-4),
        optax.add_decayed_weights(_RELATION_DECAY * (1 + 2 * decay), by_relation),
        optax.add_decayed_weights(decay),
        optax.scale_by_learning_rate(optax.cosine_decay_schedule(_RATE, len(batches))),
    )

    def loss(weights: Any, batch: Examples) -> Array:
        masks = {"hidden": used[:, None], "linear": used, "relation_linear": used}
        masked = weights | {name: weights[name] * mask for name, mask in masks.items()}
        logits = batch.base + _changes(masked, batch.features, batch.queries[:, 1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, batch.answers).mean()

    def step(carry: Any, rows: Array) -> tuple[Any, None]:
        gradient = jax.grad(loss)(carry[0], Examples(*(array[rows] for array in examples)))
        updates, state = optimiser.update(gradient, carry[1], carry[0])
        return (optax.apply_updates(carry[0], updates), state), None

    return lax.scan(step, (weights, optimiser.init(weights)), batches)[0][0]


def _first_weights(rng: np.random.Generator, relations: int, width: int) -> Arrays:
    """The output layers start at zero, so the embedding's order is the starting point."""
    shapes: dict[str, Any] = {"bias": _HIDDEN, "output": _HIDDEN, "linear": width}
    shapes |= {"relation_hidden": (relations, _HIDDEN), "relation_linear": (relations, width)}
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    return weights | {"hidden": rng.standard_normal((width, _HIDDEN), np.float32) / width**0.5}
