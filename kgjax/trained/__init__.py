"""A finished run, and everything that can be asked of it."""

from kgjax.trained.model import TrainedModel, load
from kgjax.trained.state import ranker_for

__all__ = ["TrainedModel", "load", "ranker_for"]
