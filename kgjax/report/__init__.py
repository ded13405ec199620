"""One offline page about a run, and its plots: functions from a model to a Matplotlib figure."""

from kgjax.report.entity_map import entity_map
from kgjax.report.graph_plots import by_degree, by_relation, reliability
from kgjax.report.pages import write
from kgjax.report.plotting import learning_curve
from kgjax.report.rec_plots import attribute_interests, baselines

__all__ = [
    "attribute_interests",
    "baselines",
    "by_degree",
    "by_relation",
    "entity_map",
    "learning_curve",
    "reliability",
    "write",
]
