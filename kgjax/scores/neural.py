"""The pure parts of the neural models. Their Flax modules are in `networks`."""

import math

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

KERNEL = 3


def parame_gate(head: Array, relation: dict[str, Array]) -> Array:
    """ParamE's gate form (Che et al. 2020): (1 - sigmoid(h A)) * tanh(h B)."""
    chex.assert_equal_shape([relation["gate"], relation["value"]])
    return jax.nn.sigmoid(-head @ relation["gate"]) * jnp.tanh(head @ relation["value"])


def image_width(dim: int) -> int:
    """The width that makes ConvE's image of a head above a relation most nearly square."""
    widths = [width for width in range(KERNEL, dim // 2 + 1) if dim % width == 0]
    return min(widths, key=lambda width: abs(math.log(width * width / (2 * dim))))


def convolve(image: Array, kernels: Array) -> Array:
    """Correlates an image [H, W] with kernels [3, 3, F], giving [H - 2, (W - 2) * F].

    As one product of three-row strips with a banded matrix: on a CPU, XLA's own convolution of a
    single channel is far slower, its gradient most of all.
    """
    height, width = image.shape
    strips = jnp.concatenate([image[at : at + height - KERNEL + 1] for at in range(KERNEL)], axis=1)
    bands = np.stack([np.eye(width, width - KERNEL + 1, -at, np.float32) for at in range(KERNEL)])
    return strips @ jnp.einsum("jxo,ijf->ixof", bands, kernels).reshape(KERNEL * width, -1)
