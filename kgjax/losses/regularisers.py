"""Penalties on one array of parameters."""

import functools

import jax
import jax.numpy as jnp
from jax import Array


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def n3(factor: Array, parts: int = 1) -> Array:
    """The sum of cubed moduli (Lacroix et al. 2018), with `parts` real numbers per coordinate."""
    return jnp.sum(_moduli(factor, parts) ** 3)


@n3.defjvp
def _n3_jvp(parts: int, inputs: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    # Autodiff would divide by the modulus, which can be zero.
    (factor,), (tangent,) = inputs, tangents
    slope = 3 * factor.reshape(parts, -1) * _moduli(factor, parts)
    return n3(factor, parts), jnp.sum(slope.ravel() * tangent.ravel())


def _moduli(factor: Array, parts: int) -> Array:
    if parts == 1:
        return jnp.abs(factor.ravel())
    return jnp.sqrt(sum(part * part for part in jnp.split(factor.ravel(), parts)))


def l2(factor: Array) -> Array:
    """The sum of squares."""
    return jnp.sum(factor * factor)


def dura(query: Array, tail: Array) -> Array:
    """DURA (Zhang et al. 2020): |q|^2 + |t|^2, the terms of |q - t|^2 that a dot product lacks."""
    return l2(query) + l2(tail)
