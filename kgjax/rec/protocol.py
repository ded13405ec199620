"""Which users and items are held out, and what a held-out user gives and is asked.

Chance is keyed by the seed and by labels, so the order of a file's rows changes nothing.
"""

import dataclasses
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kgjax.data import Interactions, Vocabulary
from kgjax.errors import UserError
from kgjax.rec.histories import Histories, ordered_histories
from kgjax.rec.log import Log
from kgjax.rec.settings import RecSettings

_HELD_SHARE, _FEWEST_HELD, _MOST_HELD = 0.2, 10, 5000
# A large catalogue gets fewer held-out users, down to a thousand, since each ranks all of it.
_MOST_HELD_SCORES = 2e8
_SCORES_AT_ONCE = 2**22


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Users that training never sees.

    Attributes:
      candidates: masks over the items, for each of `warm`, `cold` and `mixed` that has any.
    """

    support: Histories
    query: Histories
    candidates: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.support)

    def take(self, users: np.ndarray) -> "HeldOut":
        return HeldOut(self.support.take(users), self.query.take(users), self.candidates)

    def parts(self) -> Iterator["HeldOut"]:
        for users in user_batches(len(self), len(self.candidates["warm"])):
            yield self.take(users)


class Split(NamedTuple):
    """`valid` and `test` are None when there are too few users to hold any out."""

    train: Log
    valid: HeldOut | None
    test: HeldOut | None


def user_batches(users: int, items: int) -> list[np.ndarray]:
    """Runs of users whose scores fit in a bounded array."""
    size = int(np.clip(_SCORES_AT_ONCE // items, 1, 256))
    return np.split(np.arange(users), range(size, users, size))


def all_histories(interactions: Interactions, seed: int) -> Histories:
    """In the order of time, with ties at random."""
    users, items = (_lots(labels, seed) for labels in (interactions.users, interactions.items))
    ties = _mix(users[interactions.user] ^ _mix(items)[interactions.item])
    return ordered_histories(interactions, interactions.item, np.ones(len(ties), bool), ties)


def split_log(whole: Log, interactions: Interactions, settings: RecSettings) -> Split:
    """Users go 60 / 20 / 20. Cold items leave all training and all support sets."""
    histories, items = whole.histories, len(whole.catalogue)
    cold_sets = _cold_items(whole, settings)
    is_cold = (cold_sets[0] | cold_sets[1])[histories.items]
    warm_lengths = np.bincount(histories.owners[~is_cold], minlength=len(histories))
    order = _user_order(interactions, settings)
    eligible = order[(warm_lengths[order] > 0) & (histories.lengths[order] > 1)]
    most = np.clip(_MOST_HELD_SCORES // items, 1000, _MOST_HELD)
    count = int(min(_HELD_SHARE * len(eligible), most))
    if count < _FEWEST_HELD:
        return Split(whole, None, None)
    valid, test = eligible[-2 * count : -count], eligible[-count:]
    trains = np.ones(len(histories), bool)
    trains[eligible[-2 * count :]] = False
    learnt = histories.where(~is_cold).take(order[trains[order] & (warm_lengths[order] > 0)])
    train = Log(learnt, whole.catalogue, whole.timed)
    return Split(
        train,
        _held_out(train, histories.take(valid), cold_sets, settings),
        _held_out(train, histories.take(test), cold_sets[::-1], settings),
    )


def _held_out(
    train: Log, histories: Histories, cold_sets: list[np.ndarray], settings: RecSettings
) -> HeldOut:
    """The first of `cold_sets` is this split's. A user always keeps an item to be asked."""
    own, other = cold_sets
    histories = histories.where(~other[histories.items])
    may_give = ~own[histories.items]
    owners = histories.owners
    given = np.bincount(owners[may_give], minlength=len(histories)) - 1
    given = np.clip(given, 1, settings.support)
    before = np.cumsum(may_give) - may_give
    is_support = may_give & (before - before[histories.starts[owners]] < given[owners])
    query = histories.where(~is_support)
    if settings.query:
        query = query.where(query.positions < settings.query)
    candidates = {"warm": train.popularity > 0}
    if own.any():
        candidates |= {"cold": own, "mixed": ~other}
    return HeldOut(histories.where(is_support), query, candidates)


def _cold_items(whole: Log, settings: RecSettings) -> list[np.ndarray]:
    """Masks of the validation's cold items and of the test's."""
    order = whole.warm[np.argsort(_lots(whole.catalogue.items, settings.seed + 1)[whole.warm])]
    count, ids = int(settings.cold_share * len(order) / 2), np.arange(len(whole.catalogue))
    return [np.isin(ids, order[start : start + count]) for start in (0, count)]


def _user_order(interactions: Interactions, settings: RecSettings) -> np.ndarray:
    """The users who are held out come last."""
    order = np.argsort(_lots(interactions.users, settings.seed + 2), kind="stable")
    if settings.split == "random":
        return order
    if interactions.time is None:
        raise UserError("--split=time needs a time column. Name one with --columns.")
    arrivals = np.full(len(order), np.inf)
    np.minimum.at(arrivals, interactions.user, interactions.time)
    return order[np.argsort(arrivals[order], kind="stable")]


def _lots(vocabulary: Vocabulary, seed: int) -> np.ndarray:
    """A random number for each label."""
    sums = np.array([zlib.crc32(label.encode()) for label in vocabulary.labels.to_pylist()], "u8")
    return _mix(sums + _mix(np.array([seed], "u8")))


def _mix(bits: np.ndarray) -> np.ndarray:
    """SplitMix64's finaliser."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)
