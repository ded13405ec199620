"""Wraps any model in a type gate.

A slot is one end of a relation, and owns prototypes. An entity's row becomes {"base", "type"}, and
a relation's {"base", "slots"}, where slot 0 is the tail's and slot 1, if it is needed, the head's.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from kgjax.errors import UserError
from kgjax.gates.functions import Composition, add_log_gate
from kgjax.scores.comparisons import Comparison, unit
from kgjax.scores.model import Field, Model, Row, short, zeros
from kgjax.scores.products import Product
from kgjax.settings.embedding import TYPING_NAMES

TAIL, HEAD = 0, -1
#: The offset of a prototype that its slot does not use. Its exponential, and so its gradient, is 0.
UNUSED = -1000.0


@dataclasses.dataclass(frozen=True, eq=False)
class Gate:
    """How well an entity suits a slot.

    Attributes:
      name: what the setting `typing` and a saved run call it.
      logit: from an entity's matches with the slot's prototypes [K] to the gate's logit.
      prototypes: K.
      own_width: gives entities type vectors of this width, matched by cosine. At 0, prototypes
        meet the base model's embedding, projected if the model projects.
      offsets: whether each prototype learns a number that is added to its matches.
      rate: the prototypes' learning rate, as a multiple of the relations'.
      penalty: the prototypes' regulariser weight, as a multiple of the relations'.
      entity: any other arrays for an entity's row.
      cosine: if false, type vectors meet by their dot product, and are penalised as others are.

    With `calibration_weight` or `calibration_rate`, training also applies the hinge of
    `kgjax.losses.hinge_calibration` to the logits.
    """

    name: str
    logit: Callable[[Array], Array]
    prototypes: int = 1
    own_width: int = 0
    offsets: bool = True
    rate: float = 1.0
    entity: Mapping[str, Field] = dataclasses.field(default_factory=dict)
    penalty: float = 1.0
    cosine: bool = True


#: Every gate that was registered under each name, oldest first.
USER_GATES: dict[str, list[Gate]] = {}


def register_gate(gate: Gate) -> Gate:
    """Makes a user's gate known by its name, so that runs with it can be loaded.

    Args:
      gate: its name must not be a built-in typing's.

    Returns:
      The same gate.
    """
    if gate.name in TYPING_NAMES:
        raise UserError(f"{gate.name!r} is a built-in typing. Give your gate another name.")
    USER_GATES.setdefault(gate.name, []).append(gate)
    return gate


@dataclasses.dataclass(frozen=True, eq=False)
class Gating:
    """A gate on one base model: the `Model.gating` of a typed model."""

    base: Model
    gate: Gate
    compose: Composition
    dim: int

    def features(self, entity: Row) -> Array:
        """The vector [F] whose products with a slot's `probes` are the entity's matches."""
        if self.gate.own_width:
            return self._scaled(entity["type"]["vector"])
        return _joined(self.base.candidate(entity["base"]))

    def probes(self, relation: Row, side: int = TAIL) -> tuple[Array, Array]:
        """A slot's prototypes [K, F] in the space of `features`, and their offsets [K].

        Projections are linear, so K transposed projections replace one for every entity.
        """
        slots = relation["slots"]
        vectors, offsets = slots["vectors"][side], slots["offsets"][side]
        if self.gate.own_width:
            return self._scaled(vectors), offsets
        like = jax.eval_shape(self.base.candidate, _row_like(self.base.entity(self.dim)))
        back = jax.linear_transpose(lambda seen: self.base.seen_by(seen, relation["base"]), like)
        return jax.vmap(lambda vector: _joined(back(vector)))(vectors), offsets

    def _scaled(self, types: Array) -> Array:
        return unit(types) if self.gate.cosine else types

    def logit(self, entity: Row, relation: Row, side: int = TAIL) -> Array:
        probes, offsets = self.probes(relation, side)
        return self.gate.logit(probes @ self.features(entity) + offsets)

    def head(self, entity: Row, relation: Row) -> Array:
        return self.logit(entity, relation, HEAD)

    def tails(self, entities: Row, relations: Row, product: Product) -> Array:
        """Logits [G, C] of C entities in the tail slots of G relations, by one matrix product."""
        probes, offsets = jax.vmap(self.probes)(relations)
        matches = product(probes.reshape(offsets.size, -1), jax.vmap(self.features)(entities))
        matches = matches.reshape(*offsets.shape, -1) + offsets[..., None]
        return jax.vmap(jax.vmap(self.gate.logit, 1))(matches)


def gated(
    base: Model, gate: Gate, dim: int, compose: Composition = add_log_gate, reciprocal: bool = False
) -> Model:
    """Wraps a model in a type gate: score = compose(base score, head's logit, tail's logit).

    Args:
      base: any model.
      gate: its prototypes join each relation's row.
      dim: the base model's width.
      compose: one of the compositions in `kgjax.gates`.
      reciprocal: whether heads are ranked by reciprocal relations, which have their own slots.

    Returns:
      The typed model.

    Example:
      >>> from kgjax.scores import MODELS
      >>> typed = gated(MODELS["distmult"], Gate("nearest", jnp.max, prototypes=3), dim=8)
      >>> typed.relation(8)["slots"]["vectors"].shape  # sides, prototypes, width
      (2, 3, 8)
    """
    # A reciprocal row's tail slot is the head slot, which is enough when heads are not gated.
    sides = 1 if reciprocal and compose is add_log_gate else 2
    width = gate.own_width or jax.eval_shape(base.embedding, _row_like(base.entity(dim))).size
    own = {"vector": Field((width,), short, penalised=not gate.cosine)} if gate.own_width else {}
    penalised = 0 if gate.own_width and gate.cosine else gate.penalty
    shape = (sides, gate.prototypes)
    slots = {
        "vectors": Field((*shape, width), short, penalised=penalised, rate=gate.rate),
        "offsets": Field(shape, zeros, penalised=False, rate=float(gate.offsets)),
    }

    def invert(relation: Row) -> Row:
        assert base.invert
        swapped = jax.tree.map(lambda array: array[::-1], relation["slots"])
        return {"base": base.invert(relation["base"]), "slots": swapped}

    return dataclasses.replace(
        base,
        name=f"{base.name} with {gate.name} typing",
        entity=lambda dim: {"base": base.entity(dim), "type": {**own, **gate.entity}},
        relation=lambda dim: {"base": base.relation(dim), "slots": slots},
        query=_on_base(base.query),
        candidate=_on_base(base.candidate),
        project=base.project and _on_base(base.project),
        relation_query=base.relation_query and _on_base(base.relation_query),
        compare=_comparing_base(base.compare),
        invert=base.invert and invert,
        network=base.network and (lambda dim: _NetworkOnBase(base.network(dim))),  # type: ignore[misc]
        grouped=True,
        # Gates are computed once for each same-relation group, but mixed batches learn better.
        largest_group=base.largest_group if base.grouped else max(4, 2 * gate.prototypes),
        gating=Gating(base, gate, compose, dim),
    )


def _row_like(fields: Any) -> Any:
    return jax.tree.map(lambda field: jax.ShapeDtypeStruct(field.shape, "float32"), fields)


def _joined(arrays: Any) -> Array:
    return jnp.concatenate([jnp.ravel(array) for array in jax.tree.leaves(arrays)])


def _on_base(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *rows: {"base": function(*(row["base"] for row in rows))}


def _comparing_base(compare: Comparison) -> Comparison:
    return dataclasses.replace(
        compare,
        pair=lambda query, candidate: compare(query["base"], candidate["base"]),
        matrix=lambda q, c, product: compare.matrix(q["base"], c["base"], product),
        stand_in=compare.stand_in and _comparing_base(compare.stand_in),
    )


@dataclasses.dataclass(frozen=True)
class _NetworkOnBase:
    module: Any

    def init(self, key: Array, heads: Row, relations: Row, noise: Any) -> Any:
        return self.module.init(key, heads["base"], relations["base"], noise)

    def apply(self, variables: Any, heads: Row, relations: Row, *rest: Any, **options: Any) -> Any:
        inputs = heads["base"], relations["base"]
        output, state = self.module.apply(variables, *inputs, *rest, **options)
        return {"base": output}, state
