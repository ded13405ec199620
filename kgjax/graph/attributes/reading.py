"""Gathers what is known of a graph's entities: a table, RDF literals, names, and wordy labels."""

import dataclasses
import os
import urllib.parse
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.arrays import (
    contiguous,
    from_numpy,
    matches,
    numbered,
    rows_by_value,
    strings,
    to_numpy,
)
from kgjax.data.graph import Graph
from kgjax.data.vocabulary import Vocabulary
from kgjax.data.wide import WideTable, literals_of, read_entity_table
from kgjax.errors import UserError
from kgjax.features.columns import Cells, Field, plan_fields, records_of
from kgjax.features.words import are_words
from kgjax.messages import listed, option, options_of

#: The titles of the two columns that the vocabulary gives.
NAMES, LABELS = "(names)", "(labels)"


def read_tables(entities: Any) -> list[WideTable]:
    """Reads a table of entities' attributes, or each of a list of files or tables."""
    if entities is None:
        return []
    is_several = isinstance(entities, list) and entities and all(map(_is_whole_table, entities))
    with options_of("entities"):
        sources = entities if is_several else [entities]
        tables = [it if isinstance(it, WideTable) else read_entity_table(it) for it in sources]
    for table in tables:
        if table.ids is None:
            raise UserError(
                f"{table.report.source} holds no entities. Give {option('entities')} rows of a "
                "label, and then any text, numbers, dates and categories."
            )
    return tables


def _is_whole_table(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def labels_of(tables: Sequence[WideTable]) -> pa.Array:
    """The distinct labels that have a row."""
    return numbered(pa.concat_arrays([strings([]), *(t.ids.cells for t in tables if t.ids)]))[1]


def with_listed_entities(graph: Graph, tables: Sequence[WideTable]) -> Graph:
    """The graph with the tables' entities that no fact mentions, numbered last."""
    labels, old = labels_of(tables), graph.entities
    for table in tables:
        if table.columns and (old.lookup(own := labels_of([table])) < 0).all():
            raise UserError(
                f"{table.report.source} describes no entity of the graph: it has "
                f"{listed(own[:3].to_pylist())}, and the graph has "
                f"{listed(old.labels[:3].to_pylist())}. Name the column of labels in "
                f"{option('entities_columns')}."
            )
    if not len(unknown := labels.filter(from_numpy(old.lookup(labels) < 0))):
        return graph
    old.refuse_shared_names(unknown)
    return dataclasses.replace(graph, entities=old.extended(unknown))


def given_columns(
    entities: Vocabulary, tables: Sequence[WideTable], reports: Sequence[Any]
) -> dict[str, Cells]:
    """The cells of the tables, and of the literals in a graph's `reports`, by title."""
    found: list[tuple[str, Cells]] = []
    for number, table in enumerate(tables):
        rows = entities.lookup(labels_of([table]))
        for column in table.columns:
            is_bare = number > 0 and not column.is_named
            title = f"{column.name} of table {number + 1}" if is_bare else column.name
            found.append((title, Cells.of(rows, column.cells)))
    if (literals := literals_of(reports)) is not None:
        rows = entities.lookup(contiguous(literals["entity"]))
        kinds, titles = numbered(literals["attribute"])
        groups = rows_by_value(kinds, len(titles))
        for title, own in zip(titles.to_pylist(), groups, strict=False):
            values = contiguous(literals["value"].take(from_numpy(own)))
            found.append((title, Cells.of(rows[own], values)))
    columns: dict[str, Cells] = {}
    for title, cells in found:
        columns[title] = columns[title].replaced(cells) if title in columns else cells
    return columns


def vocabulary_columns(entities: Vocabulary, ids: np.ndarray) -> dict[str, Cells]:
    """These entities' readable names, and their labels without any namespace."""
    named = ids[_is_named(entities, ids)]
    return {
        NAMES: Cells.of(named, entities.names_of(named)),
        LABELS: Cells.of(ids, _local_names(entities.take(ids))),
    }


def _is_named(entities: Vocabulary, ids: np.ndarray) -> np.ndarray:
    return to_numpy(pc.not_equal(entities.take(ids), entities.names_of(ids)))


def _local_names(labels: pa.Array) -> pa.Array:
    """What follows an IRI's namespace. Other labels stay whole."""
    labels = pc.replace_substring_regex(labels, r"^<?\w+://.*[/#]([^/#>]+)[/#]?>?$", r"\1")
    if (is_escaped := matches(labels, "%[0-9A-F]{2}")).any():
        escaped = labels.filter(from_numpy(is_escaped)).to_pylist()
        plain = strings(map(urllib.parse.unquote, escaped))
        labels = pc.replace_with_mask(labels, from_numpy(is_escaped), plain)
    return labels


def planned(graph: Graph, tables: Sequence[WideTable]) -> tuple[list[Field], dict[str, Cells]]:
    """All the columns that describe the graph's entities, and how each is used."""
    entities, every = graph.entities, np.arange(len(graph.entities))
    is_wordy = are_words(_local_names(entities.take(every[:: 1 + len(every) // 2000])))
    own = vocabulary_columns(entities, every if is_wordy or entities.has_names else every[:0])
    # Of an entity's names the first counts, so its label comes last.
    columns = {NAMES: own[NAMES], **given_columns(entities, tables, graph.reports)}
    columns |= {LABELS: own[LABELS]} if is_wordy else {}
    fields = plan_fields(columns, names=(NAMES, LABELS))
    if not entities.has_names and any(field.is_name for field in fields):
        fields[0] = Field(NAMES, "name")  # for the names that an update may bring
    return fields, columns


def with_table_names(
    graph: Graph, fields: Sequence[Field], columns: Mapping[str, Cells], tables: Sequence[WideTable]
) -> Graph:
    """The graph, with the tables' names as the readable names of entities that have none."""
    titles = {column.name for table in tables for column in table.columns} & columns.keys()
    if not (own := [field for field in fields if field.is_name and field.title in titles]):
        return graph
    rows = np.unique(np.concatenate([columns[field.title].rows for field in own]))
    rows = rows[~_is_named(graph.entities, rows)]
    labels, names = graph.entities.take(rows), records_of(own, columns, rows).names
    by_label = dict(zip(labels.to_pylist(), names.to_pylist(), strict=True))
    return dataclasses.replace(graph, entities=graph.entities.with_names(by_label))
