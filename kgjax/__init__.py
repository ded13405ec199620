"""Finds the missing facts in a knowledge graph.

Names are imported when first used, so that reading files and `--help` need no JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from kgjax import gates, losses, metagraph, scores
    from kgjax.data import Graph, Table, example_path, load_graph
    from kgjax.errors import UserError
    from kgjax.losses.extra import ExtraLoss, Needs
    from kgjax.pipeline import train
    from kgjax.scores import Model, register
    from kgjax.settings import Resources, Settings
    from kgjax.trained import TrainedModel, load
    from kgjax.tuning import tune

__all__ = [
    "ExtraLoss",
    "Graph",
    "Model",
    "Needs",
    "Resources",
    "Settings",
    "Table",
    "TrainedModel",
    "UserError",
    "example_path",
    "gates",
    "load",
    "load_graph",
    "losses",
    "metagraph",
    "register",
    "scores",
    "train",
    "tune",
]

_MODULES = {
    "data": ("Graph", "Table", "example_path", "load_graph"),
    "errors": ("UserError",),
    "pipeline": ("train",),
    "scores": ("Model", "register"),
    "settings": ("Resources", "Settings"),
    "trained": ("TrainedModel", "load"),
    "losses.extra": ("ExtraLoss", "Needs"),
    "tuning": ("tune",),
}


def __getattr__(name: str) -> Any:
    if name in ("gates", "losses", "metagraph", "scores"):
        return importlib.import_module(f"kgjax.{name}")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"kgjax.{module}"), name)
    raise AttributeError(f"module 'kgjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
