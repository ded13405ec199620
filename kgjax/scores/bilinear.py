"""Bilinear models: each query is compared with a tail by a dot product.

A complex vector is stored as its real parts, then its imaginary parts; quaternions likewise.
"""

import chex
import jax.numpy as jnp
from jax import Array, lax

from kgjax.scores.comparisons import EPSILON


def distmult(head: Array, relation: Array) -> Array:
    """DistMult (Yang et al. 2015): h * r."""
    chex.assert_equal_shape([head, relation])
    return head * relation


def complex_product(head: Array, relation: Array) -> Array:
    """ComplEx (Trouillon et al. 2016): h * r, whose dot with t is Re<h, r, conj t>."""
    chex.assert_equal_shape([head, relation])
    (a, b), (c, d) = jnp.split(head, 2), jnp.split(relation, 2)
    return jnp.concatenate([a * c - b * d, a * d + b * c])


def conjugate(vector: Array, parts: int = 2) -> Array:
    """Negates all but the real parts of a complex vector, or of quaternions with 4 `parts`."""
    return jnp.where(jnp.arange(vector.size) < vector.size // parts, vector, -vector)


def rescal(head: Array, relation: Array) -> Array:
    """RESCAL (Nickel et al. 2011): h R, with a matrix for each relation."""
    chex.assert_shape(relation, (head.size, head.size))
    return head @ relation


def analogy(head: Array, relation: Array) -> Array:
    """ANALOGY (Liu et al. 2017): DistMult on the first half, ComplEx on the second."""
    (real, rest), (scale, turn) = jnp.split(head, 2), jnp.split(relation, 2)
    return jnp.concatenate([distmult(real, scale), complex_product(rest, turn)])


def analogy_conjugate(vector: Array) -> Array:
    """Negates the imaginary parts of an ANALOGY vector, which are its last quarter."""
    return jnp.where(jnp.arange(vector.size) < 3 * vector.size // 4, vector, -vector)


def simple(head: Array, relation: Array) -> Array:
    """SimplE (Kazemi and Poole 2018): the mean of <h_head, r, t_tail> and <t_head, r', h_tail>.

    An entity is its head vector, then its tail vector; a relation is r, then r'.
    """
    return swap_halves(distmult(head, relation)) / 2


def swap_halves(vector: Array) -> Array:
    """The second half, then the first."""
    return jnp.concatenate(jnp.split(vector, 2)[::-1])


def hole(head: Array, relation: Array) -> Array:
    """HolE (Nickel et al. 2016): h convolved with r, whose dot with t is <r, h correlated t>."""
    chex.assert_equal_shape([head, relation])
    return jnp.fft.irfft(jnp.fft.rfft(head) * jnp.fft.rfft(relation), head.size)


def reverse_circularly(vector: Array) -> Array:
    """x[-i] for x[i]: convolving with it is correlating with x."""
    return jnp.roll(vector[::-1], 1)


def quate(head: Array, relation: Array) -> Array:
    """QuatE (Zhang et al. 2019): the Hamilton product of h and r's unit quaternions."""
    chex.assert_equal_shape([head, relation])
    parts = jnp.split(relation, 4)
    scale = lax.rsqrt(sum(part * part for part in parts) + EPSILON)
    (a, b, c, d), (p, q, u, v) = jnp.split(head, 4), (part * scale for part in parts)
    return jnp.concatenate(
        [
            a * p - b * q - c * u - d * v,
            a * q + b * p + c * v - d * u,
            a * u - b * v + c * p + d * q,
            a * v + b * u - c * q + d * p,
        ]
    )


def tucker(head: Array, relation: Array, core: Array) -> Array:
    """TuckER (Balazevic et al. 2019): RESCAL with matrices that mix the shared core's slices."""
    chex.assert_shape(core, (relation.size, head.size, head.size))
    return rescal(head, jnp.tensordot(relation, core, 1))
