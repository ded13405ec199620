"""TypeDM and TypeComplEx (Jain et al. 2018): type vectors in a space of their own."""

from kgjax.gates.autoeter import TYPE_WIDTH
from kgjax.gates.wrapper import Gate
from kgjax.graph.embedding.typings.base import GatedTyping, Values
from kgjax.scores.model import Model
from kgjax.settings import Settings


class SeparateTypes(GatedTyping):
    """The gate's logit is the cosine of the entity's and the slot's type vectors."""

    def gate(self, settings: Settings) -> Gate:
        scale = settings.gate_scale
        return Gate("separate", lambda cosine: scale * cosine[0], 1, TYPE_WIDTH, offsets=False)

    def default_values(self, sparsity: float) -> Values:
        return {"gate_scale": 6.0}

    def paper_values(self, base: Model, sparsity: float, chosen: Values) -> Values:
        # Eq 2.6 does not bound the gates' logits. A cosine alone is often too narrow for that.
        if base.compare.distance:
            # On a sparse graph, slow relations stay near 0, and each entity ranks itself first.
            scale, rate = (6.0, 1.0) if sparsity < 0.5 else (3.0, 30.0)
            return {"composition": "sigmoids", "gate_scale": scale, "relation_rate": rate}
        scale = 1.0 if sparsity < 0.5 else 3.0
        return {"composition": "sigmoids", "gate_scale": scale, "source": "chapter3"}
