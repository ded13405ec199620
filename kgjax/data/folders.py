"""Folders that hold a graph: files named after the splits, OpenKE's id files, or RecBole's."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import from_numpy, strings
from kgjax.data.graph import SPLITS
from kgjax.data.notes import listed
from kgjax.data.reader.text import open_text
from kgjax.errors import UserError

_SPLIT_WORDS = {"train": "train|training", "valid": "valid|validation|val|dev", "test": "test"}


def split_files(folder: Path) -> dict[str, Path]:
    """The file of each split that the folder has."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    found = {split: _only(files, rf"({words})(\..*)?") for split, words in _SPLIT_WORDS.items()}
    found["train"] = found["train"] or _only(files, r"[^.].*\.kg")
    if not found["train"]:
        held = listed([file.name for file in files]) or "no files"
        raise UserError(
            f"The folder {folder} has no file called train (train.tsv, say); it holds {held}. "
            "Name the files themselves with --data, --valid and --test."
        )
    return {split: path for split, path in found.items() if path}


def _only(files: list[Path], pattern: str) -> Path | None:
    matches = [file for file in files if re.fullmatch(pattern, file.name, re.IGNORECASE)]
    if len(matches) > 1:
        raise UserError(
            f"The folder {matches[0].parent} has {listed([file.name for file in matches])} for "
            "one split. Name the files to use with --data, --valid and --test."
        )
    return matches[0] if matches else None


@dataclass(frozen=True)
class OpenKEFolder:
    """OpenKE's layout: each file is a count, then `label id` or `head tail relation` rows."""

    folder: Path
    encoding: str | None

    def split_files(self) -> dict[str, Path]:
        """Empty where the folder is not OpenKE's."""
        files = {split: self.folder / f"{split}2id.txt" for split in SPLITS}
        found = {split: path for split, path in files.items() if path.is_file()}
        return found if "train" in found else {}

    def triples(self, path: Path) -> pa.Table:
        rows = _counted_rows(path, self.encoding)
        try:
            ids = np.loadtxt(rows, np.int64, comments=None, ndmin=2) if rows else np.empty((0, 3))
            heads, tails, relations = ids.astype(np.int64).T
        except ValueError as error:
            raise UserError(f"{path} should hold three ids a row: {error}") from None
        return pa.table(
            {
                "head": self._entities.labels_of(heads, path),
                "relation": self._relations.labels_of(relations, path),
                "tail": self._entities.labels_of(tails, path),
            }
        )

    @cached_property
    def _entities(self) -> "_IdFile":
        return _IdFile(self.folder / "entity2id.txt", self.encoding)

    @cached_property
    def _relations(self) -> "_IdFile":
        return _IdFile(self.folder / "relation2id.txt", self.encoding)


class _IdFile:
    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        by_id: dict[int, str] = {}
        for row in _counted_rows(path, encoding):
            *label, number = row.rsplit(None, 1)
            if not label or not re.fullmatch(r"[0-9]{1,18}", number) or int(number) in by_id:
                raise UserError(f"{path}: {row!r} should be a label and an id of its own. Mend it.")
            by_id[int(number)] = label[0]
        self._ids = np.array(sorted(by_id), np.int64)
        self._labels = strings(by_id[number] for number in self._ids.tolist())

    def labels_of(self, ids: np.ndarray, user: Path) -> pa.Array:
        if len(unknown := ids[~np.isin(ids, self._ids)]):
            raise UserError(f"{user} uses the id {unknown[0]}, which {self._path} lacks. Add it.")
        return self._labels.take(from_numpy(np.searchsorted(self._ids, ids)))


def _counted_rows(path: Path, encoding: str | None) -> list[str]:
    with open_text(path, encoding) as blocks:
        count, *rows = [r for b in blocks for r in map(str.strip, b.lines.to_pylist()) if r] or [
            "0"
        ]
    if count != str(len(rows)):
        raise UserError(
            f"{path} starts with {listed([count])}, which should be the number of rows below it, "
            f"{len(rows)}. If the file is whole, mend its first line."
        )
    return rows
