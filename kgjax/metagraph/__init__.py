"""Metagraph pre-training (Chung and Whang 2021): learn groups of like entities first."""

from kgjax.metagraph.affinity import Hypergraph
from kgjax.metagraph.coarsening import Level, coarsen, coarsen_in_levels
from kgjax.metagraph.gain import gain
from kgjax.metagraph.linkage import average_linkage

__all__ = ["Hypergraph", "Level", "average_linkage", "coarsen", "coarsen_in_levels", "gain"]
