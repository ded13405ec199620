"""Losses that arrange entities by type (Lu 2023), each of one pair."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def hinge_calibration(true: Array, corrupted: Array, margin: float = 1.0) -> Array:
    """Eq 4.7: max(0, g' - g + margin), for the gates of a slot's own entity and of another."""
    chex.assert_rank([true, corrupted], 0)
    return jax.nn.relu(corrupted - true + margin)


def cooccurrence(
    first: Array, second: Array, biases: Array, count: Array, cap: float, power: float = 0.75
) -> Array:
    """Eqs 3.9 and 3.10: min(X / cap, 1)^power (<e_i, e_j> + b_i + b_j - log X)^2, for X > 0."""
    chex.assert_equal_shape([first, second])
    error = jnp.sum(first * second) + biases - jnp.log(count)
    return jnp.minimum(count / cap, 1) ** power * error**2
