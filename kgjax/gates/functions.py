"""Type gates and compositions, as pure functions of one example.

`matches` [K] holds an entity's inner products with a slot's prototypes, `prototypes @ entity`. A
gate turns them into a logit, and a composition joins the head's and the tail's logits to a score.
"""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.nn import log_sigmoid, sigmoid

Composition = Callable[[Array, Array, Array], Array]


def max_softmax(matches: Array) -> Array:
    """Eq 4.3 of Lu (2023): from 1 / K to 1, how peaked the assignment to a prototype is."""
    chex.assert_rank(matches, 1)
    return jnp.exp(jnp.max(matches) - jax.nn.logsumexp(matches))


def nearness(matches: Array) -> Array:
    """log sum exp(matches): how near the nearest prototype is, smoothly."""
    chex.assert_rank(matches, 1)
    return jax.nn.logsumexp(matches)


def add_log_gate(score: Array, head: Array, tail: Array) -> Array:
    """f + log sigmoid(tail): a worse type never raises a score, whatever its sign.

    The head's gate is left out, since it would shift all of a query's candidates alike.
    """
    return score + log_sigmoid(tail)


def multiply_gates(score: Array, head: Array, tail: Array) -> Array:
    """Eq 4.4 with products: sigmoid(head) f sigmoid(tail)."""
    return sigmoid(head) * score * sigmoid(tail)


def add_gates(score: Array, head: Array, tail: Array) -> Array:
    """Eq 4.4 with sums: sigmoid(head) + f + sigmoid(tail)."""
    return sigmoid(head) + score + sigmoid(tail)


def multiply_sigmoids(score: Array, head: Array, tail: Array) -> Array:
    """Eqs 2.6 and 3.11: sigmoid(head) sigmoid(f) sigmoid(tail)."""
    return multiply_gates(sigmoid(score), head, tail)


COMPOSITIONS: dict[str, Composition] = {
    "log": add_log_gate,
    "product": multiply_gates,
    "sum": add_gates,
    "sigmoids": multiply_sigmoids,
}
