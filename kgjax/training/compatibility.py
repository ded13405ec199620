"""Refuses settings that are each valid, but not with this model."""

from kgjax.errors import UserError
from kgjax.scores.model import Model
from kgjax.settings import Settings


def check_compatible(model: Model, settings: Settings) -> None:
    step, dim = model.width_multiple, settings.dim
    if dim % step:
        nearest = [str(width) for width in (dim - dim % step, dim - dim % step + step) if width]
        raise UserError(
            f"--dim must be a multiple of {step} for {model.name}, not {dim}. "
            f"Try {' or '.join(nearest)}."
        )
    if not settings.reciprocal and not model.invert:
        raise UserError(
            f"{model.name} cannot turn a relation round, so it needs reciprocal relations. "
            "Leave out --noreciprocal."
        )
    if settings.relation_weight and not model.relation_query:
        raise UserError(f"{model.name} cannot predict relations. Leave out --relation_weight.")
