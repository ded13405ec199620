"""What the rest of training asks of a type-aware method."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kgjax.data import Graph
from kgjax.errors import UserError
from kgjax.gates.functions import COMPOSITIONS
from kgjax.gates.wrapper import Gate, Gating, gated
from kgjax.graph.embedding.extra_losses import ExtraLoss, Needs
from kgjax.graph.embedding.scorer import Scorer
from kgjax.losses import hinge_calibration
from kgjax.messages import option
from kgjax.scores.model import Model, Row
from kgjax.settings import Settings

if TYPE_CHECKING:  # loading a run does not need SciPy
    from kgjax.gates.slots import Slots

Values = dict[str, Any]
#: By the form of the score: the learning rate and penalty on a dense graph, then on a sparse one.
RatesAndPenalties = dict[str, tuple[tuple[float, float], tuple[float, float]]]
_FEWEST_SLOTS, _TERMS_PER_SLOT = 16, 32


class Typing:
    """A type-aware method. This base class is `typing="none"`, which changes nothing."""

    default_model = "complex"
    #: Where the paper preset's rates and penalties differ for this method.
    paper_rates: ClassVar[RatesAndPenalties] = {}

    def wrap(self, base: Model, settings: Settings) -> Model:
        """The base model with this method's parameters and score."""
        return base

    def default_values(self, sparsity: float) -> Values:
        """Its settings under the ordinary presets. `sparsity` is from 0 to 1."""
        return {}

    def paper_values(self, base: Model, sparsity: float, chosen: Values) -> Values:
        """Its settings under the paper preset, given the user's own."""
        return {}

    def check(self, base: Model, settings: Settings) -> None:
        """Raises `UserError` for settings under which the method cannot work."""

    def first_relations(self, rows: Row, graph: Graph, settings: Settings) -> Row:
        """Adjusts the randomly initialised relation table, on the host."""
        return rows

    def loss(self, scorer: Scorer, settings: Settings, slots: "Slots", terms: int) -> ExtraLoss:
        """Its own loss: the mean of about this many sampled terms in each step."""
        raise NotImplementedError


class GatedTyping(Typing):
    """A method that joins a gate to the base model's score. Its own loss is the hinge."""

    def gate(self, settings: Settings) -> Gate:
        raise NotImplementedError

    def wrap(self, base: Model, settings: Settings) -> Model:
        compose = COMPOSITIONS[settings.composition]
        return gated(base, self.gate(settings), settings.dim, compose, settings.reciprocal)

    def check(self, base: Model, settings: Settings) -> None:
        # A distance's score is negative, so a good type must make the product smaller.
        shrinks = settings.composition == "product" and base.compare.distance
        if shrinks != (settings.gate_scale < 0):
            raise UserError(
                f"With {option('composition', settings.composition)} on {base.name}, a worse type "
                f"would raise the score. Make {option('gate_scale')} "
                f"{'negative' if shrinks else 'positive'}."
            )

    def loss(self, scorer: Scorer, settings: Settings, slots: "Slots", terms: int) -> ExtraLoss:
        def term(pair: Row, relation: Row, _: Array) -> Array:
            return self.loss_of_pair(scorer.model.gating, settings, pair, relation)

        return slot_contrast(scorer, slots, terms, 1, term)

    def loss_of_pair(self, gating: Gating, settings: Settings, pair: Row, relation: Row) -> Array:
        """For the rows of one of the slot's entities, and of a random one."""
        logits = jax.vmap(gating.logit, (0, None))(pair, relation)
        return hinge_calibration(*(logits / settings.gate_scale))


@dataclasses.dataclass(frozen=True)
class UserTyping(GatedTyping):
    """A gate that the user wrote."""

    user_gate: Gate

    def gate(self, settings: Settings) -> Gate:
        logit, scale = self.user_gate.logit, settings.gate_scale
        return dataclasses.replace(self.user_gate, logit=lambda matches: scale * logit(matches))


def slot_contrast(
    scorer: Scorer,
    slots: "Slots",
    terms: int,
    members: int,
    term: Callable[[Row, Row, Array], Array],
) -> ExtraLoss:
    """A loss that sets a slot's entities against random ones. Slots are drawn by their facts.

    `term(entities, relation, also_fills)` gets the rows of so many `members` of the slot and then
    of one random entity, the slot's relation row, and whether the random entity fills the slot too.
    """
    count = max(_FEWEST_SLOTS, terms // _TERMS_PER_SLOT)
    each = max(1, terms // count)

    def needs(rng: np.random.Generator) -> Needs:
        chosen = rng.choice(len(slots.facts), count, p=slots.facts / slots.facts.sum())
        true = slots.draw_fillers(rng, chosen, each * members).reshape(-1, each, members)
        others = rng.choice(slots.entities, (count, each))
        also_fills = slots.counts[others.ravel(), chosen.repeat(each)].reshape(others.shape) > 0
        data = chosen >= scorer.relations, also_fills
        return Needs(np.dstack([true, others]), chosen % scorer.relation_rows, data)

    def loss(entities: Row, relations: Row, data: Any) -> Array:
        each_term = jax.vmap(jax.vmap(term, (0, None, 0)))
        return jnp.mean(each_term(entities, scorer.directed(relations, data[0]), data[1]))

    return ExtraLoss(needs, loss)
