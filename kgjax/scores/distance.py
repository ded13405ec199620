"""Distance models: the relation moves the head, and the nearest tail is best."""

import chex
import jax.numpy as jnp
from jax import Array

from kgjax.scores.bilinear import complex_product, rescal
from kgjax.scores.comparisons import unit


def transe(head: Array, relation: Array) -> Array:
    """TransE (Bordes et al. 2013): h + r."""
    chex.assert_equal_shape([head, relation])
    return head + relation


def transh(head: Array, relation: dict[str, Array]) -> tuple[Array, Array]:
    """TransH (Wang et al. 2014): h on the relation's hyperplane, plus r; and the unit normal."""
    chex.assert_equal_shape([head, relation["shift"], relation["normal"]])
    return transh_projection(head, relation) + relation["shift"], unit(relation["normal"])


def transh_projection(entity: Array, relation: dict[str, Array]) -> Array:
    """An entity on the relation's hyperplane."""
    return on_hyperplane(entity, relation["normal"])


def on_hyperplane(vector: Array, normal: Array) -> Array:
    """x - <x, n> n, where n is the normal at unit length."""
    return vector - jnp.sum(vector * unit(normal)) * unit(normal)


def shift_back(relation: dict[str, Array]) -> dict[str, Array]:
    """The inverse of a relation that projects both entities alike and then shifts the head."""
    return {**relation, "shift": -relation["shift"]}


def transr(head: Array, relation: dict[str, Array]) -> Array:
    """TransR (Lin et al. 2015): h M + r."""
    return transr_projection(head, relation) + relation["shift"]


def transr_projection(entity: Array, relation: dict[str, Array]) -> Array:
    """An entity in the relation's own space."""
    return rescal(entity, relation["matrix"])


def transd(head: dict[str, Array], relation: dict[str, Array]) -> tuple[Array, Array]:
    """TransD (Ji et al. 2015): h + <h_p, h> r_p + r; and the direction r_p."""
    moved = transd_projection(transd_entity(head), relation)
    return moved + relation["shift"], relation["direction"]


def transd_projection(entity: tuple[Array, Array], relation: dict[str, Array]) -> Array:
    """A prepared entity, moved along the relation's direction."""
    return entity[0] + entity[1] * relation["direction"]


def transd_entity(entity: dict[str, Array]) -> tuple[Array, Array]:
    """An entity's vector e, and the distance <e_p, e> that it moves along a direction."""
    return entity["vector"], jnp.sum(entity["vector"] * entity["weights"])


def rotate(head: Array, phases: Array) -> Array:
    """RotatE (Sun et al. 2019): each complex coordinate of h, turned by its phase."""
    chex.assert_shape(phases, (head.size // 2,))
    return complex_product(head, on_circles(phases))


def toruse(head: Array, relation: Array) -> Array:
    """TorusE (Ebisu and Ichise 2018): h + r on the torus, with coordinates in radians."""
    return on_circles(transe(head, relation))


def on_circles(angles: Array) -> Array:
    """The angles' cosines, then their sines."""
    return jnp.concatenate([jnp.cos(angles), jnp.sin(angles)])
