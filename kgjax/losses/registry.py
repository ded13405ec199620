"""The losses that `--loss` names."""

from collections.abc import Callable
from functools import partial

from kgjax.errors import UserError
from kgjax.losses import contrastive
from kgjax.losses.contrastive import Loss
from kgjax.settings import Settings

LOSSES: dict[str, Callable[[Settings], Loss]] = {
    "softmax": lambda settings: contrastive.softmax,
    "margin": lambda settings: partial(contrastive.margin_ranking, margin=settings.margin),
    "logistic": lambda settings: partial(contrastive.logistic, offset=settings.margin),
    "self_adversarial": lambda settings: partial(
        contrastive.self_adversarial, offset=settings.margin, temperature=settings.temperature
    ),
}


def register_loss(loss: Loss) -> str:
    """Makes a user's function known, under a name that no built-in loss has."""
    name = f"custom:{getattr(loss, '__name__', type(loss).__name__)}"
    LOSSES[name] = lambda settings: loss
    return name


def find_loss(settings: Settings) -> Loss:
    if settings.loss not in LOSSES:
        raise UserError(f"Unknown loss {settings.loss!r}. Choose --loss from: {', '.join(LOSSES)}.")
    return LOSSES[settings.loss](settings)
