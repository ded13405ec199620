"""TypeDM and TypeComplEx (Jain et al. 2018): type vectors in a space of their own."""

from kgjax.gates.autoeter import TYPE_WIDTH
from kgjax.gates.wrapper import Gate
from kgjax.graph.embedding.typings.base import GatedTyping, Values
from kgjax.scores.model import Model
from kgjax.settings import Settings


class SeparateTypes(GatedTyping):
    """The gate's logit is the cosine, or the product, of the entity's and the slot's types."""

    def gate(self, settings: Settings) -> Gate:
        scale, cosine = settings.gate_scale, settings.unit_types
        return Gate(
            "separate", lambda match: scale * match[0], 1, TYPE_WIDTH, offsets=False, cosine=cosine
        )

    def default_values(self, sparsity: float) -> Values:
        return {"gate_scale": 6.0}

    def paper_values(self, base: Model, sparsity: float, chosen: Values) -> Values:
        # Eq 2.6 does not bound the gates' logits. A cosine alone is often too narrow for that.
        if base.compare.distance:
            gates = {"gate_scale": 6.0} if sparsity < 0.5 else {"unit_types": False}
            return {"composition": "sigmoids", **gates}
        scale = 1.0 if sparsity < 0.5 else 3.0
        return {"composition": "sigmoids", "gate_scale": scale, "source": "chapter3"}
