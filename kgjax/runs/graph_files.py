"""A run's labels and facts on disk."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data import Graph, Vocabulary
from kgjax.data.arrays import contiguous
from kgjax.data.graph import SPLITS


def write_graph(folder: Path, graph: Graph) -> None:
    """Writes a new folder."""
    folder.mkdir()
    np.savez(folder / "facts.npz", **{split: getattr(graph, split) for split in SPLITS})
    for vocabulary in (graph.entities, graph.relations):
        names = vocabulary.names_of(np.arange(len(vocabulary)))
        table = pa.table([vocabulary.labels, names], names=["label", "name"])
        with pa.ipc.new_file(str(folder / f"{vocabulary.kind}.arrow"), table.schema) as writer:
            writer.write_table(table)


def read_graph(folder: Path) -> Graph:
    with np.load(folder / "facts.npz") as facts:
        splits = [facts[split] for split in SPLITS]
    return Graph(_read_vocabulary(folder, "entity"), _read_vocabulary(folder, "relation"), *splits)


def _read_vocabulary(folder: Path, kind: str) -> Vocabulary:
    table = pa.ipc.open_file(pa.py_buffer((folder / f"{kind}.arrow").read_bytes())).read_all()
    named = table.filter(pc.not_equal(table["label"], table["name"])).to_pydict()
    names = dict(zip(named["label"], named["name"], strict=True))
    return Vocabulary(contiguous(table["label"]), kind, names)
