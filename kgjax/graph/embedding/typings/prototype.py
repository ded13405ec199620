"""ProtoE (Lu 2023, chapter 4): each slot has several prototypes in the entities' own space."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from kgjax.data import Graph
from kgjax.errors import UserError
from kgjax.gates.functions import max_softmax, nearness
from kgjax.gates.wrapper import UNUSED, Gate, Gating
from kgjax.graph.embedding.typings.base import GatedTyping, Values
from kgjax.messages import option
from kgjax.scores.comparisons import unit
from kgjax.scores.model import Model, Row
from kgjax.settings import Settings
from kgjax.settings.embedding import MOST_AUTOMATIC_PROTOTYPES, prototype_counts

_CONCENTRATION = 10.0
# For a bilinear model and then a distance; each on a dense graph and then a sparse one. A
# distance's own penalty would shrink prototypes until every gate was 1 / K.
_PRINTED_PENALTIES = ((0.05, 0.01), (0.01, 0.001))


def _specialisation(member: Array, prototypes: Array, offsets: Array) -> Array:
    """Spreads a slot's prototypes over its kinds of entity. The hinge is content with one for all.

    The prototypes' directions fit a mixture of von Mises-Fisher distributions to the members, and
    the matches learn to agree with that mixture's assignment.
    """
    in_use = offsets > UNUSED / 2
    closeness = jnp.where(in_use, _CONCENTRATION * unit(prototypes) @ unit(member), UNUSED)
    assignment = lax.stop_gradient(jax.nn.softmax(closeness))
    agreement = assignment @ jax.nn.log_softmax(prototypes @ member + offsets)
    return -jax.nn.logsumexp(closeness) - agreement


class Prototypes(GatedTyping):
    """The gate's logit is a function of the embedding's products with the slot's prototypes."""

    def gate(self, settings: Settings) -> Gate:
        printed = settings.prototype_gate == "max_softmax"
        scale, reduce = settings.gate_scale, max_softmax if printed else nearness
        counts = prototype_counts(settings.prototypes).values()
        most = max(count or MOST_AUTOMATIC_PROTOTYPES for pair in counts for count in pair)

        return Gate(
            "prototype",
            lambda found: scale * reduce(found),
            most,
            offsets=not printed,
            penalty=settings.prototype_penalty,
        )

    def default_values(self, sparsity: float) -> Values:
        return {"calibration_weight": 0.1}

    def paper_values(self, base: Model, sparsity: float, chosen: Values) -> Values:
        composition = chosen.get("composition", "sum" if base.name == "rotate" else "product")
        shrinks = composition == "product" and base.compare.distance
        values: Values = {
            "composition": composition,
            "gate_scale": -4.0 if shrinks else 4.0,
            "prototype_gate": "max_softmax",
            # The best counts of Tables 4.5 and 4.6.
            "prototypes": "10" if sparsity < 0.5 or base.compare.distance else "2",
            "calibration_every": 50,
            "calibration_rate": 0.00005,
            "prototype_penalty": _PRINTED_PENALTIES[base.compare.distance][sparsity >= 0.5],
        }
        if shrinks and sparsity < 0.5:  # a distance's short vectors leave the gates nearly flat
            values |= {"calibration_rate": 0.001, "prototype_penalty": 0.001}
        row = base.name, composition, chosen.get("source", "chapter4")
        if row == ("distmult", "product", "chapter4") and sparsity < 0.5:  # it overfits soonest
            values |= {"learning_rate": 0.0004, "penalty": 0.009, "calibration_rate": 0.00001}
            values["prototype_penalty"] = 0.064
        return values

    def check(self, base: Model, settings: Settings) -> None:
        super().check(base, settings)
        counts = prototype_counts(settings.prototypes).values()
        if settings.prototype_gate == "max_softmax" and all(pair == (1, 1) for pair in counts):
            raise UserError(
                "The max-softmax of one prototype is always 1, so it gates nothing. "
                f"Raise {option('prototypes')}."
            )

    def loss_of_pair(self, gating: Gating, settings: Settings, pair: Row, relation: Row) -> Array:
        hinge = super().loss_of_pair(gating, settings, pair, relation)
        if settings.prototype_gate == "max_softmax":
            return hinge
        member = jax.vmap(gating.features)(pair)[0]
        return hinge + _specialisation(lax.stop_gradient(member), *gating.probes(relation))

    def first_relations(self, rows: Row, graph: Graph, settings: Settings) -> Row:
        """Switches off the prototypes past each slot's own count."""
        from kgjax.graph.embedding.typings.prototype_counts import first_offsets, slot_counts

        counts = slot_counts(graph, settings.prototypes, settings.seed)
        offsets = first_offsets(counts, rows["slots"]["offsets"].shape)
        return rows | {"slots": rows["slots"] | {"offsets": offsets}}
