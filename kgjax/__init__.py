"""Finds the missing facts in a knowledge graph.

Names are imported when first used, so that reading files and `--help` need no JAX.
"""

from typing import TYPE_CHECKING

from kgjax.lazy import lazy_names

__version__ = "0.3.0"

if TYPE_CHECKING:
    from kgjax import gates, losses, metagraph, rec, report, scores
    from kgjax.data import Graph, Table, example_path, load_graph
    from kgjax.errors import UserError
    from kgjax.losses.extra import ExtraLoss, Needs
    from kgjax.pipeline import train
    from kgjax.scores import Model, register
    from kgjax.settings import Resources, Settings
    from kgjax.trained import TrainedModel, load
    from kgjax.tuning import tune
    from kgjax.updating import update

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
    "rec",
    "register",
    "report",
    "scores",
    "train",
    "tune",
    "update",
]

__getattr__ = lazy_names(
    __name__,
    {
        "kgjax.data": ("Graph", "Table", "example_path", "load_graph"),
        "kgjax.errors": ("UserError",),
        "kgjax.losses.extra": ("ExtraLoss", "Needs"),
        "kgjax.pipeline": ("train",),
        "kgjax.scores": ("Model", "register"),
        "kgjax.settings": ("Resources", "Settings"),
        "kgjax.trained": ("TrainedModel", "load"),
        "kgjax.tuning": ("tune",),
        "kgjax.updating": ("update",),
    },
    subpackages=("gates", "losses", "metagraph", "rec", "report", "scores"),
)


def __dir__() -> list[str]:
    return __all__
