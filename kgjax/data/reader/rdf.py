"""Reads and writes RDF through pyoxigraph. Each statement that links two things is a row."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data.arrays import is_empty, matches, numbered, pick, strings
from kgjax.data.reader import limits
from kgjax.data.reader.files import Block, as_stream
from kgjax.data.reader.objects import BATCH_ROWS, column_sheet
from kgjax.data.reader.sheet import Reading, Sheet
from kgjax.errors import UserError
from kgjax.messages import import_extra

SYNTAXES = {".nt": "N_TRIPLES", ".nq": "N_QUADS", ".ttl": "TURTLE", ".n3": "TURTLE"}
SYNTAXES |= {".trig": "TRIG", ".rdf": "RDF_XML", ".jsonld": "JSON_LD"}
_BASE = "relative:/"  # Cut off again, so that labels do not depend on where the file lies.
_ENCODED = "urn:kgjax:"  # Followed by a label that is no IRI, percent-encoded.
_RANDOM_ID = re.compile(r"[0-9a-f]{24,32}")  # What the parser calls an anonymous node.
_NAME_PREDICATES = ("rdf-schema#label", "#prefLabel", "/name", "/title")
_LINK = ["subject", "predicate", "object"]
_LITERAL = ["subject", "predicate", "value", "datatype", "language"]


def rdf_sheet(blocks: Iterator[Block], first: int, suffix: str, reading: Reading) -> Sheet | None:
    """Rows of subject, predicate and object; or of literals, for names and attributes."""
    oxigraph = import_extra("pyoxigraph", "rdf")
    syntax = getattr(oxigraph.RdfFormat, SYNTAXES[suffix])
    reading.report.format, source = syntax.name, reading.report.source
    parser = oxigraph.parse(as_stream(blocks), syntax, base_iri=_BASE, lenient=True)
    rows = _rows(_statements(parser, first, suffix, reading), oxigraph, reading)
    links, literals = [_table([], _LINK)], [_table([], _LITERAL)]
    while chunk := list(islice(rows, BATCH_ROWS)):
        links.append(_table(chunk, _LINK))
        literals.append(_table(chunk, _LITERAL))
        limits.check_memory(source, sum(table.nbytes for table in links + literals))
    table, reading.report.literals = pa.concat_tables(links), pa.concat_tables(literals)
    if "name" in reading.schema.roles:
        table = _names(reading.report.literals, reading)
    elif reading.schema.is_wide:
        table = in_one_language(reading.report.literals).select(_LITERAL[:3])
    else:
        kept = " from the facts, and kept them as attributes"
        reading.leave_out("literal", len(reading.report.literals), kept)
    return column_sheet(table.column_names, table.columns, reading)


def _statements(parser: Any, first: int, suffix: str, reading: Reading) -> Iterator[Any]:
    faulty_line = None
    while True:
        try:
            yield from parser
            return
        except SyntaxError as error:
            line, cause = error.lineno and first + error.lineno - 1, error.msg.split(": ", 1)[-1]
            if "remote context" in error.msg.lower():
                cause = "its @context is an address, which is not fetched. Paste the context in"
            if not line or suffix not in (".nt", ".nq"):  # An error may spoil many statements.
                raise reading.refusal(f"{cause}. Mend it.", line) from None
            if line != faulty_line:
                reading.malformed([faulty_line := line], cause)


def _rows(statements: Iterator[Any], oxigraph: Any, reading: Reading) -> Iterator[tuple[str, ...]]:
    file, anonymous = Path(reading.report.source).stem, dict[str, int]()

    def label(term: Any) -> str:
        if type(term) is oxigraph.BlankNode:
            if _RANDOM_ID.fullmatch(term.value):
                return f"_:{file}#{anonymous.setdefault(term.value, len(anonymous) + 1)}"
            return f"_:{term.value}"
        if (iri := str(term.value)).startswith(_ENCODED):
            return unquote(iri.removeprefix(_ENCODED))
        return iri.removeprefix(_BASE) or "<>"

    for statement in statements:
        target = statement.object
        if type(target) is oxigraph.Triple:
            reading.leave_out("quoted triple")
        elif type(target) is oxigraph.Literal:
            value = target.value, target.datatype.value, target.language or ""
            yield label(statement.subject), label(statement.predicate), *value
        else:
            yield label(statement.subject), label(statement.predicate), label(target)


def _table(rows: list[Any], names: list[str]) -> pa.Table:
    rows = [row for row in rows if len(row) == len(names)]
    return pa.table([strings([row[i] for row in rows]) for i in range(len(names))], names)


def _names(literals: pa.Table, reading: Reading) -> pa.Table:
    """Rows of id and name, best first. `where` can pick a predicate or a language."""
    wanted = reading.options.wanted_names
    literals = literals if "language" in wanted else in_one_language(literals)
    endings = [""] if "predicate" in wanted else _NAME_PREDICATES
    rows = pa.concat_tables(literals.filter(pc.ends_with(literals[1], end)) for end in endings)
    return rows.select([0, 2, 1, 4]).rename_columns(["id", "name", "predicate", "language"])


def in_one_language(literals: pa.Table) -> pa.Table:
    """For each subject and predicate: its English values, else those untagged, else the first's."""
    (subjects, _), (predicates, _), (language, tags) = (numbered(literals[i]) for i in (0, 1, 4))
    others = np.where(is_empty(tags), 1, 2 + np.arange(len(tags)))
    rank = np.where(matches(tags, "^en(-|$)"), 0, others)[language]
    group = np.unique(subjects.astype(np.int64) << 32 | predicates, return_inverse=True)[1]
    best = np.full(len(group), len(tags) + 2)
    np.minimum.at(best, group, rank)
    return pick(literals, rank == best[group])


def write_rdf(table: pa.Table, stream: IO[bytes], suffix: str) -> None:
    """Writes the columns head, relation and tail. `rdf_sheet` gives the same labels back."""
    oxigraph, roles = import_extra("pyoxigraph", "rdf"), ["head", "relation", "tail"]
    if not set(roles) <= set(table.column_names):
        raise UserError("Only rows of head, relation and tail can be RDF. Write .tsv instead.")

    @cache
    def term(label: str) -> Any:
        with suppress(ValueError):  # Parsers may resolve `.` and `..` in an IRI's path.
            if not re.search(rf"^{_ENCODED}|^{_BASE}|[/:]\.\.?($|[/?#])", label):
                return oxigraph.NamedNode(label)
        return oxigraph.NamedNode(_ENCODED + quote(label, safe=""))

    rows = zip(*table.select(roles).to_pydict().values(), strict=True)
    triples = (oxigraph.Triple(*map(term, row)) for row in rows)
    oxigraph.serialize(triples, stream, getattr(oxigraph.RdfFormat, SYNTAXES[suffix]))
