"""CoDM and CoCX (Lu 2023, chapter 3): embeddings also fit how often entities share slots."""

from typing import TYPE_CHECKING, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kgjax.gates.wrapper import Gate
from kgjax.graph.embedding.extra_losses import ExtraLoss, Needs
from kgjax.graph.embedding.scorer import Scorer
from kgjax.graph.embedding.typings.base import GatedTyping, Values
from kgjax.losses import cooccurrence
from kgjax.scores.model import Field, Model, Row, zeros
from kgjax.settings import Settings

if TYPE_CHECKING:
    from kgjax.gates.slots import Slots

# The thesis's x_max on its dense graphs, and on its sparse one.
_DENSE_CAP, _SPARSE_CAP = 250.0, 10.0


class Cooccurrence(GatedTyping):
    """The gate's logit is the embedding's product with one vector of the slot (eq 3.11)."""

    paper_rates: ClassVar = {"bilinear in a sigmoid": ((0.001, 0.001), (0.002, 0.002))}

    def gate(self, settings: Settings) -> Gate:
        scale, bias = settings.gate_scale, Field((), zeros, penalised=False)
        return Gate(
            "cooccurrence", lambda match: scale * match[0], offsets=False, entity={"bias": bias}
        )

    def default_values(self, sparsity: float) -> Values:
        cap = _DENSE_CAP ** (1 - sparsity) * _SPARSE_CAP**sparsity
        return {"calibration_weight": 0.003, "cooccurrence_cap": float(f"{cap:.2g}")}

    def paper_values(self, base: Model, sparsity: float, chosen: Values) -> Values:
        return {
            "source": "chapter3",
            "composition": "sigmoids",
            "gate_scale": 6.0 if base.compare.distance else 1.0,
            "cooccurrence_cap": _DENSE_CAP if sparsity < 0.5 else _SPARSE_CAP,
            "calibration_every": 20,
            "calibration_rate": 0.00005,
        }

    def loss(self, scorer: Scorer, settings: Settings, slots: "Slots", terms: int) -> ExtraLoss:
        """An unbiased estimate of eq 3.9, divided by `slots.pairs`."""

        def needs(rng: np.random.Generator) -> Needs:
            pairs, counts, weights = slots.draw_pairs(rng, terms)
            data = np.asarray([counts, weights / slots.pairs], np.float32)
            return Needs(pairs, np.empty(0, np.int32), data)

        def term(pair: Row, count: Array) -> Array:
            first, second = jax.vmap(scorer.model.embedding)(pair)
            biases = jnp.sum(pair["type"]["bias"])
            return cooccurrence(first, second, biases, count, settings.cooccurrence_cap)

        return ExtraLoss(needs, lambda pairs, _, data: jax.vmap(term)(pairs, data[0]) @ data[1])
