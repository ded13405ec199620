"""Opens a source with the module for its format: by suffix, or else by its first line."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from kgjax.data.arrays import is_empty
from kgjax.data.reader import json_text, limits, rdf
from kgjax.data.reader.delimited import delimited_sheet
from kgjax.data.reader.excel import WORKBOOK_SUFFIXES, workbook_sheet
from kgjax.data.reader.files import FilePath, format_suffix, is_path, open_bytes, seekable
from kgjax.data.reader.frames import parquet_sheet
from kgjax.data.reader.objects import object_sheet
from kgjax.data.reader.sheet import Reading, Sheet
from kgjax.data.reader.text import Block, open_text

_BINARY = {".parquet": parquet_sheet, ".pq": parquet_sheet}
_BINARY |= dict.fromkeys(WORKBOOK_SUFFIXES, workbook_sheet)
_SUFFIX_BY_FIRST_LINE = {
    r'\s*(\{\s*"[^"]*"\s*:|\[\s*[\[{]\s*("|$)|\[\s*"[^"]*"\s*,|[\[{]\s*$)': ".json",
    r"(<[^<>\s]+:[^<>\s]*>|_:\S+)\s+<[^<>\s]+>\s+\S.*\.\s*$": ".nt",
    r"(@prefix|@base|PREFIX|BASE)\s+(\S*:\s*)?<": ".ttl",
}
_LONGEST_JSON_LINE = 2**30


def open_sheet(source: Any, reading: Reading) -> AbstractContextManager[Sheet | None]:
    """Opens any source. The sheet is None if the source is empty."""
    if not is_path(source):
        reading.unit = "row"
        return nullcontext(object_sheet(source, reading))
    return _open_file(source, reading)


@contextmanager
def _open_file(path: FilePath, reading: Reading) -> Iterator[Sheet | None]:
    suffix = format_suffix(path)
    if suffix in (".tar", ".tgz", ".7z", ".rar"):
        raise reading.refusal("this is an archive. Unpack it, and give the folder or a file in it.")
    if suffix in _BINARY:
        reading.unit = "row"
        with open_bytes(path) as stream:
            yield _BINARY[suffix](seekable(stream), reading)
    else:
        longest_line = _LONGEST_JSON_LINE if suffix == ".json" else limits.LONGEST_LINE
        with open_text(path, reading.options.encoding, longest_line) as blocks:
            yield _text_sheet(blocks, suffix, reading)


def _text_sheet(blocks: Iterator[Block], suffix: str, reading: Reading) -> Sheet | None:
    top = _first_filled(blocks)
    if top is None:
        reading.report.format = "empty"
        return None
    suffix = _text_format(top, suffix, reading)
    if suffix in json_text.SUFFIXES:
        return json_text.json_sheet(top, blocks, suffix, reading)
    if suffix in rdf.SYNTAXES:
        return rdf.rdf_sheet(chain([top], blocks), top.first, suffix, reading)
    return delimited_sheet(top, blocks, suffix, reading)


def _first_filled(blocks: Iterator[Block]) -> Block | None:
    """The rest of the first block that holds anything, from its first such line."""
    for block in blocks:
        if len(filled := np.flatnonzero(~is_empty(pc.utf8_trim_whitespace(block.lines)))):
            return Block(block.lines[filled[0] :], block.first + int(filled[0]))
    return None


def _text_format(top: Block, suffix: str, reading: Reading) -> str:
    line = top.lines[0].as_py()[:10_000]
    if "\0" in line:
        raise reading.refusal(
            "it holds NUL bytes, so it is not UTF-8 text. Give it the suffix of its format, "
            "or name its encoding: --encoding=utf-16-le, say."
        )
    if line.lower().startswith(("<?xml", "<!doctype", "<html")):
        raise reading.refusal("this is XML or a web page. Save it as CSV, or RDF as Turtle.")
    if reading.options.mark or suffix in (".csv", ".tsv", *json_text.SUFFIXES, *rdf.SYNTAXES):
        return suffix
    return next((s for start, s in _SUFFIX_BY_FIRST_LINE.items() if re.match(start, line)), suffix)
