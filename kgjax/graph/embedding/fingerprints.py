"""Tells a user's models, gates and losses apart by what they compute on fixed inputs.

A run saves these values. Unlike a hash of the code, they survive a refactoring or another Python
version, and they follow the closures and globals that a function reads.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from kgjax.gates.wrapper import Gate
from kgjax.graph.embedding.scorer import Params, Scorer
from kgjax.losses.contrastive import Loss
from kgjax.scores.model import Model

Fingerprint = list[float]
_SCALES = (0.1, 0.5, 2.0, 10.0)


def of_model(model: Model, dim: int) -> Fingerprint:
    """Its scores of random rows: four triples forwards, and four backwards if it can invert."""
    scorer, rng = Scorer(model, dim, 1, reciprocal=not model.invert), _generator()

    def rows(fields: Any, *batch: int) -> Any:
        return jax.tree.map(lambda f: rng.normal(0, dim**-0.25, (*batch, *f.shape)), fields)

    def scores(heads: Any, relations: Any, tails: Any, network: Any) -> Any:
        relations = scorer.directed(relations, jax.numpy.array([False, True]))
        queries, _ = scorer.queries(Params(None, None, *network), heads, relations)
        return scorer.against_own(queries, relations, tails)

    entity, relation = model.entity(dim), model.relation(dim)
    weights, statistics = jax.eval_shape(scorer.initial_network, 0)
    network = rows(weights), jax.tree.map(np.abs, rows(statistics))  # variances are positive
    return _values(scores, rows(entity, 2, 4), rows(relation, 2), rows(entity, 2, 4), network)


def of_gate(gate: Gate) -> Fingerprint:
    """Its sizes, and its logits of random matches."""
    matches = _generator().normal(size=(8, gate.prototypes)) * np.repeat(_SCALES, 2)[:, None]
    width = gate.own_width if gate.cosine else -gate.own_width
    return [gate.prototypes, width, *_values(jax.vmap(gate.logit), matches)]


def of_loss(loss: Loss) -> Fingerprint:
    """Its values for random scores."""
    scores = _generator().normal(size=(8, 1025)) * np.repeat(_SCALES, 2)[:, None]
    return _values(jax.vmap(loss), scores[:, 0], scores[:, 1:])


def same(first: Fingerprint, second: Fingerprint) -> bool:
    """Whether they agree, up to the rounding that differs between devices."""
    if len(first) != len(second):
        return False
    return np.allclose(first, second, rtol=1e-3, atol=1e-4)


def _generator() -> np.random.RandomState:
    return np.random.RandomState(0)  # NumPy promises never to change this stream


def _values(function: Callable[..., Any], *inputs: Any) -> Fingerprint:
    with jax.default_matmul_precision("highest"):
        found = jax.jit(function)(*jax.tree.map(np.float32, inputs))
    return [float(f"{value:.6g}") for value in np.nan_to_num(np.ravel(found))]
