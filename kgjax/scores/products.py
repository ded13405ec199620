"""The two matrix products that comparisons are built from: one for ranking, one for training."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

Product = Callable[[Array, Array], Array]


def exact_product(left: Array, right: Array) -> Array:
    """[B, D] times [C, D] to [B, C], without the input rounding that accelerators default to."""
    return jnp.einsum("bd,cd->bc", left, right, precision=lax.Precision.HIGHEST)


def training_product(dtype: str) -> Product:
    """A product with inputs rounded to `dtype` and float32 sums, in its gradient too."""

    def forward(left: Array, right: Array) -> tuple[Array, tuple[Array, Array]]:
        left, right = left.astype(dtype), right.astype(dtype)
        return _multiply("bd,cd->bc", left, right), (left, right)

    def backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
        left, right = inputs
        gradient = gradient.astype(dtype)
        on_cpu = _by_transposing if jax.__version_info__ < (0, 12) else _over_first_axes
        to_right = lax.platform_dependent(gradient, left, cpu=on_cpu, default=_over_first_axes)
        return _multiply("bc,cd->bd", gradient, right), to_right

    product = jax.custom_vjp(lambda left, right: forward(left, right)[0])
    product.defvjp(forward, backward)
    return product


def _multiply(subscripts: str, left: Array, right: Array) -> Array:
    return jnp.einsum(subscripts, left, right, preferred_element_type=jnp.float32)


def _over_first_axes(gradient: Array, left: Array) -> Array:
    return _multiply("bc,bd->cd", gradient, left)


def _by_transposing(gradient: Array, left: Array) -> Array:
    """The same, three times as fast where XLA has no CPU kernel for that contraction.

    Pinning the layouts stops XLA from folding the transpositions, of the smaller side, back in.
    """

    def pinned(matrix: Array) -> Array:
        return with_layout_constraint(matrix, Layout((0, 1)))

    if gradient.size < left.size:
        return pinned(_multiply("cb,bd->cd", pinned(pinned(gradient).T), left))
    return pinned(pinned(_multiply("db,bc->dc", pinned(left.T), gradient)).T)
