"""Comparisons that sum a modulus over coordinates, which no matrix product can express.

Autodiff would store a [B, C, D] array. Here the score and both gradients are each a sum over
one of the three axes, added a few slices at a time into an array over the other two.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kgjax.scores.comparisons import EPSILON, Comparison, l2
from kgjax.scores.shapes import assert_vectors

Parts = tuple[Array, ...]

# Enough for the arithmetic to outweigh the pass over the sum, and few enough to compile quickly.
_SLICES_AT_ONCE = 16


def _sum_over_first_axis(term: Callable[..., Any], *arrays: Any) -> Any:
    """The sum of `term` over the arrays' slices, in a loop whose body XLA fuses."""

    def add(total: Any, slices: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, term(*slices)), None

    shapes = jax.eval_shape(term, *jax.tree.map(lambda array: array[0], arrays))
    return lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), arrays, unroll=_SLICES_AT_ONCE)[0]


def summed_moduli(parts: int, cost: float) -> Comparison:
    """-sum_i |q_i - c_i|, where a coordinate has `parts` real numbers."""

    def modulus(gaps: Parts) -> Array:
        return jnp.abs(gaps[0]) if parts == 1 else jnp.sqrt(_squares(gaps))

    def slope(weights: Array, gaps: Parts) -> Parts:
        """The weighted gradient of the modulus."""
        if parts == 1:
            return (jnp.where(gaps[0] >= 0, weights, -weights),)
        scale = weights * lax.rsqrt(_squares(gaps))
        return tuple(scale * gap for gap in gaps)

    def split(vectors: Array) -> Parts:
        return tuple(jnp.split(vectors, parts, axis=-1))

    def pair(query: Array, candidate: Array) -> Array:
        assert_vectors(query, candidate, multiple_of=parts)
        return -jnp.sum(modulus(split(query - candidate)))

    def forward(left: Array, right: Array) -> Array:
        def term(rows: Parts, columns: Parts) -> Array:
            return modulus(tuple(a[:, None] - b for a, b in zip(rows, columns, strict=True)))

        by_coordinate = jax.tree.map(jnp.transpose, (split(left), split(right)))
        return _sum_over_first_axis(term, *by_coordinate)

    def gradient(ours: Array, theirs: Array, weights: Array) -> Array:
        """For `ours` [M, D], given `theirs` [N, D] and weights [N, M]."""

        def term(other: Parts, weight: Array) -> Parts:
            gaps = tuple(a - b for a, b in zip(split(ours), other, strict=True))
            return slope(weight[:, None], gaps)

        return jnp.concatenate(_sum_over_first_axis(term, split(theirs), weights), axis=-1)

    def backward(inputs: tuple[Array, Array], weights: Array) -> tuple[Array, Array]:
        left, right = inputs
        return gradient(left, right, weights.T), gradient(right, left, weights)

    distances = jax.custom_vjp(forward)
    distances.defvjp(lambda left, right: (forward(left, right), (left, right)), backward)
    return Comparison(
        pair,
        lambda q, c, _: -distances(q, c),
        cost,
        distance=True,
        stand_in=_scaled_l2(parts),
    )


def _scaled_l2(parts: int) -> Comparison:
    """What the sum of moduli is on average, if the gaps are normal and have this L2 norm."""
    mean_modulus = math.gamma((parts + 1) / 2) / math.gamma(parts / 2)

    def scale(vectors: Array) -> float:
        return mean_modulus * math.sqrt(2 * vectors.shape[-1]) / parts

    return dataclasses.replace(
        l2,
        pair=lambda q, c: scale(q) * l2(q, c),
        matrix=lambda q, c, product: scale(q) * l2.matrix(q, c, product),
    )


def _squares(gaps: Parts) -> Array:
    return sum((gap * gap for gap in gaps), jnp.float32(EPSILON))


#: -sum |q_i - c_i|
l1 = summed_moduli(1, cost=12)

#: -sum |q_i - c_i| over complex coordinates
complex_l1 = summed_moduli(2, cost=20)
