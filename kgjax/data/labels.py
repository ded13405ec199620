"""A graph's labels as users give them: readable names, and lists of relations."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from kgjax.data.graph import Graph
from kgjax.data.inputs import read_names
from kgjax.errors import UserError


def named(graph: Graph, names: Any) -> Graph:
    """The graph with readable names from a file, a table or a dict, if there is one."""
    if names is None:
        return graph
    found = read_names(names)
    entities, relations = graph.entities.with_names(found), graph.relations.with_names(found)
    if not (entities.has_names or relations.has_names):
        raise UserError("--names has no label of this graph. Give rows of label, then name.")
    return dataclasses.replace(graph, entities=entities, relations=relations)


def relation_ids(graph: Graph, labels: Any) -> list[int]:
    """From None, one label, or any collection of them."""
    if labels is None:
        return []
    many = isinstance(labels, Iterable) and not isinstance(labels, str)
    return sorted({graph.relations.id(label) for label in (labels if many else [labels])})
