"""Reading and writing graphs, labels and results. Nothing here imports JAX or pandas."""

from kgjax.data.arrays import as_strings, from_numpy, strings, to_numpy
from kgjax.data.datasets import DATA_SETS
from kgjax.data.graph import Graph, both_directions, degrees, distinct, is_among, query_keys
from kgjax.data.inputs import read_labels, read_names, read_triples
from kgjax.data.labels import named, relation_ids
from kgjax.data.loading import load_graph
from kgjax.data.locations import cache_folder, example_path
from kgjax.data.reader import ReadOptions
from kgjax.data.splits import hold_out
from kgjax.data.table import Table
from kgjax.data.vocabulary import Vocabulary
from kgjax.data.writing import replacing, write_rows, write_table

__all__ = [
    "DATA_SETS",
    "Graph",
    "ReadOptions",
    "Table",
    "Vocabulary",
    "as_strings",
    "both_directions",
    "cache_folder",
    "degrees",
    "distinct",
    "example_path",
    "from_numpy",
    "hold_out",
    "is_among",
    "load_graph",
    "named",
    "query_keys",
    "read_labels",
    "read_names",
    "read_triples",
    "relation_ids",
    "replacing",
    "strings",
    "to_numpy",
    "write_rows",
    "write_table",
]
