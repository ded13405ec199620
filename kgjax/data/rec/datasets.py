"""Public recommendation data sets by name: one archive each, and how to read what it holds."""

import shutil
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow.compute as pc

from kgjax.data.arrays import scalar
from kgjax.data.datasets import data_set_folder, retrieve
from kgjax.data.reader import limits
from kgjax.data.rec.item_table import Column, ItemTable
from kgjax.data.writing import replacing
from kgjax.errors import UserError

_OWN_COPY = "them as --interactions and --items"


@dataclass(frozen=True)
class Download:
    address: str
    checksum: str | None

    def into(self, folder: Path) -> Path:
        path = folder / self.address.rpartition("/")[2]
        retrieve(self.address, self.checksum, path, _OWN_COPY)
        return path


@dataclass(frozen=True)
class RecDataSet:
    """A zip archive, and the names of the files in it.

    Attributes:
      items: a file in the archive, or a download of its own.
      item_options: the `ReadOptions` that the items need.
      adapt: gives the columns of a table without a header their names.
    """

    archive: Download
    interactions: str
    items: str | Download
    item_options: dict[str, Any] = field(default_factory=dict)
    list_separator: str | None = None
    adapt: Callable[[ItemTable], ItemTable] = lambda table: table


def _named(names: str, table: ItemTable) -> ItemTable:
    """`names` are those of the columns after the id."""
    by_position = dict(enumerate(names.split(), 2))
    columns = [c._replace(name=by_position.get(c.position, c.name)) for c in table.columns]
    return replace(table, columns=columns)


def _with_genres_joined(table: ItemTable) -> ItemTable:
    """MovieLens-100k has a column of 0 and 1 for each genre."""
    table = _named(f"title released video_released url {_GENRES}", table)
    flags = [column for column in table.columns if column.name in _GENRES.split()]
    if not flags:
        return table
    parts = [pc.if_else(pc.equal(c.cells, scalar("1")), scalar(c.name), scalar("")) for c in flags]
    genres = Column("genres", flags[0].position, pc.binary_join_element_wise(*parts, scalar("|")))
    others = [column for column in table.columns if column.name not in _GENRES.split()]
    return replace(table, columns=[*others, genres])


_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_GROUPLENS = "https://files.grouplens.org/datasets/movielens"
_GITHUB = "https://raw.githubusercontent.com"

REC_DATA_SETS = {
    "ml-100k": RecDataSet(
        Download(
            f"{_GROUPLENS}/ml-100k.zip",
            "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
        ),
        "u.data",
        "u.item",
        {"delimiter": "|", "encoding": "latin-1", "header": False},
        adapt=_with_genres_joined,
    ),
    "ml-1m": RecDataSet(
        Download(
            f"{_GROUPLENS}/ml-1m.zip",
            "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
        ),
        "ratings.dat",
        Download(
            f"{_GITHUB}/hoyeoplee/MeLU/f70c8ff91471193cd598bc241c6b0f22665f6375"
            "/movielens/ml-1m/movies_extrainfos.dat",
            "sha256:18432b1713b66a5262c11f6d929801a6e6f414d861cd2adf191dfba61e45c74d",
        ),
        {"delimiter": "::", "header": False},
        list_separator=",",
        adapt=partial(
            _named, "title year rated released genres directors writers actors plot poster"
        ),
    ),
    "ml-10m": RecDataSet(
        Download(f"{_GROUPLENS}/ml-10m.zip", None),
        "ratings.dat",
        "movies.dat",
        {"delimiter": "::", "header": False},
        adapt=partial(_named, "title genres"),
    ),
    "book-crossing": RecDataSet(
        Download(
            f"{_GITHUB}/caserec/Datasets-for-Recommender-Systems"
            "/4180b4dc4103452c591a1718560d29bdf1f48540"
            "/Processed%20Datasets/BookCrossing/book_crossing.zip",
            "sha256:a796eb89e3200a91eb48161079a9abbba0a8e89e1df27bfbd63d8f6b2f7927d8",
        ),
        "book_history.dat",
        "items_info.dat",
        {"bad_rows": "skip"},  # A tab in a title or a publisher shifts 973 rows.
    ),
}


def fetch_file(name: str, file: str | Download) -> Path:
    """A data set's file in the cache, downloaded and unpacked if it is missing or damaged."""
    folder = data_set_folder(name)
    if isinstance(file, Download):
        return file.into(folder)
    archive = REC_DATA_SETS[name].archive.into(folder)
    try:
        _unpack(archive, folder / file)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        archive.unlink()  # Without a checksum, it would be trusted next time.
        raise UserError(
            f"The download {archive.name} is damaged ({error}). "
            f"Try again, or get the files yourself and give {_OWN_COPY}."
        ) from None
    return folder / file


def _unpack(path: Path, target: Path) -> None:
    """Copies out the member of the target's name. No path in the archive is ever written to."""
    with zipfile.ZipFile(path) as archive:
        members = (m for m in archive.infolist() if PurePosixPath(m.filename).name == target.name)
        if (member := next(members, None)) is None:
            raise zipfile.BadZipFile(f"it holds no {target.name}")
        if target.is_file() and zlib.crc32(target.read_bytes()) == member.CRC:
            return
        limits.check_expansion(str(path), member.compress_size, member.file_size)
        with archive.open(member) as packed, replacing(target) as new, new.open("wb") as stream:
            shutil.copyfileobj(packed, stream)
