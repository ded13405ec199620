"""A generated shop, for the demo, tests and benchmarks. No user or item in it is real."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kgjax.data import from_numpy, strings

_ITEMS_OF_A_KIND, _KINDS_IN_A_GROUP = 25, 4


class Shop(NamedTuple):
    """Tables for `kgjax.rec.train(*shop)`."""

    interactions: pa.Table
    items: pa.Table


def generated_shop(users: int = 600, items: int = 400, rows: int = 9000, seed: int = 0) -> Shop:
    """Each user favours two kinds of item, and within a kind the popular ones.

    An item's attributes are its group of kinds, its maker, which tells its kind, and a colour,
    which tells nothing. A few users have most of the rows.
    """
    rng, kinds = np.random.default_rng(seed), max(items // _ITEMS_OF_A_KIND, 1)
    who = (users * rng.random(rows) ** 1.5).astype(np.int32)
    favourites = (kinds * rng.random((users, 2)) ** 1.5).astype(np.int32)
    kind = favourites[who, rng.integers(2, size=rows)]
    kind = np.where(rng.random(rows) < 0.15, rng.integers(kinds, size=rows), kind)
    what = kind + kinds * (items // kinds * rng.random(rows) ** 2).astype(np.int32)
    own_kind = np.arange(items) % kinds
    columns = {
        "item": _labels("item", np.arange(items)),
        "group": _labels("group", own_kind // _KINDS_IN_A_GROUP),
        "maker": _labels("maker", 2 * own_kind + rng.integers(2, size=items)),
        "colour": _labels("colour", rng.integers(6, size=items)),
    }
    log = {"user": _labels("generated-user", who), "item": _labels("item", what)}
    return Shop(*(pa.table(list(table.values()), names=list(table)) for table in (log, columns)))


def _labels(stem: str, numbers: np.ndarray) -> pa.Array:
    return strings(f"{stem}-{n}" for n in range(numbers.max() + 1)).take(from_numpy(numbers))
