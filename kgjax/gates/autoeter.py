"""AutoETER (Niu et al. 2020): RotatE on a hyperplane, and TransH on small type vectors."""

import dataclasses

import jax.numpy as jnp
from jax import Array

from kgjax.scores.comparisons import Comparison
from kgjax.scores.coordinatewise import l1
from kgjax.scores.distance import on_hyperplane, rotate
from kgjax.scores.model import Field, Model, Row, unit_normal

TYPE_WIDTH = 20
_TYPE_WEIGHT = 0.1


def projected_type(entity: Row, relation: Row) -> Array:
    """An entity's type vector on the relation's hyperplane for types."""
    return on_hyperplane(entity["type"], relation["type_normal"])


def _project(entity: Row, relation: Row) -> tuple[Array, Array]:
    return on_hyperplane(entity["base"], relation["normal"]), projected_type(entity, relation)


def _query(head: Row, relation: Row) -> tuple[Array, Array]:
    vector, kind = _project(head, relation)
    return rotate(vector, relation["base"]), kind + relation["type_shift"]


def _invert(relation: Row) -> Row:
    return relation | {name: jnp.negative(relation[name]) for name in ("base", "type_shift")}


def _summed(base: Comparison, types: Comparison) -> Comparison:
    return Comparison(
        lambda q, c: base(q[0], c[0]) + _TYPE_WEIGHT * types(q[1], c[1]),
        lambda q, c, product: (
            base.matrix(q[0], c[0], product) + _TYPE_WEIGHT * types.matrix(q[1], c[1], product)
        ),
        base.cost,
        distance=True,
        stand_in=base.stand_in and types.stand_in and _summed(base.stand_in, types.stand_in),
    )


def autoeter(rotation: Model) -> Model:
    """RotatE's distance between projected entities plus 0.1 of their types' distance, negated."""
    kind = Field((TYPE_WIDTH,))
    return dataclasses.replace(
        rotation,
        name="autoeter",
        query=_query,
        project=_project,
        invert=_invert,
        compare=_summed(rotation.compare, l1),
        entity=lambda dim: {"base": rotation.entity(dim), "type": kind},
        relation=lambda dim: {
            "base": rotation.relation(dim),
            "normal": Field((dim,), unit_normal, penalised=False),
            "type_shift": kind,
            "type_normal": Field((TYPE_WIDTH,), unit_normal, penalised=False),
        },
        grouped=True,
    )
