"""Losses and regularisers, as pure functions of one example."""

from kgjax.losses.contrastive import logistic, margin_ranking, self_adversarial, softmax
from kgjax.losses.regularisers import dura, l2, n3
from kgjax.losses.types import cooccurrence, hinge_calibration

__all__ = [
    "cooccurrence",
    "dura",
    "hinge_calibration",
    "l2",
    "logistic",
    "margin_ranking",
    "n3",
    "self_adversarial",
    "softmax",
]
