"""From a request to rows: what may be recommended to whom, fallbacks, variety and reasons."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kgjax.data import from_numpy, strings
from kgjax.engine.threads import ahead_in_threads
from kgjax.messages import counted
from kgjax.messages import log as notes
from kgjax.rec.histories import Histories
from kgjax.rec.log import Log
from kgjax.rec.protocol import user_batches
from kgjax.rec.ranking import Ranked, Ranking, best_of
from kgjax.rec.reasons import POPULAR, reasons
from kgjax.rec.requests import Request
from kgjax.rec.similarity import Similarity
from kgjax.rec.sources.content import views_of

# With this many dislikes and no like, an item is never recommended.
_DISLIKES = 3
# A varied list is picked from so many of the best items, or from twice its own length.
_POOL_FOR_VARIETY = 150


class Wishes(NamedTuple):
    """The options of `Recommender.recommend`. `allowed` is a mask of items."""

    top: int
    allowed: np.ndarray
    keep_known: bool
    diversity: float
    explain: bool


class Answerer:
    """`known` holds every user's likes and dislikes. Nothing here changes, but for caches."""

    def __init__(self, ranking: Ranking, similarity: Similarity, known: Histories):
        self._ranking, self._similarity, self._log = ranking, similarity, ranking.log
        rated = np.bincount(known.items, minlength=len(self._log.catalogue))
        liked = np.bincount(known.liked.items, minlength=len(rated))
        # To a model these look new, and their attributes alone could put them first.
        self._is_unwanted = (rated >= _DISLIKES) & (liked == 0)

    def answers(self, request: Request, wishes: Wishes) -> Iterator[pa.Table]:
        fallbacks, cost = 0, max(len(self._log.catalogue), min(100 * wishes.top, 2**21))
        batches = user_batches(len(request.users), cost)
        for table, count in ahead_in_threads(
            functools.partial(self._rows, request, wishes), batches
        ):
            fallbacks += count
            yield table
        if fallbacks:
            who = counted(fallbacks, "user")
            notes.warning("Popular items for %s with no item that the model can use.", who)

    def _rows(self, request: Request, wishes: Wishes, users: np.ndarray) -> tuple[pa.Table, int]:
        """The answers to one batch of users, and how many of those get popular items."""
        known = request.histories.take(users)
        liked = known.liked.where(self._is_known[known.liked.items])
        found, is_fallback = self._best(liked, self._allowed(known, wishes), wishes)
        rows, places = np.nonzero(found.scores > -np.inf)
        items = found.items[rows, places]
        first = {"user": request.users.take(from_numpy(users[rows]))}
        fallback = from_numpy(is_fallback[rows] | ~self._is_known[items])
        table = item_table(self._log, first, places, items, found.scores[rows, places], fallback)
        if wishes.explain:
            table = table.append_column("because", self._because(liked, is_fallback, rows, items))
        return table, int(is_fallback.sum())

    def _allowed(self, known: Histories, wishes: Wishes) -> np.ndarray:
        allowed = np.tile(wishes.allowed & ~self._is_unwanted, (len(known), 1))
        barred = known.where(~known.is_in(known.liked)) if wishes.keep_known else known
        allowed[barred.owners, barred.items] = False
        return allowed

    def _best(self, liked: Histories, allowed: np.ndarray, wishes: Wishes) -> tuple[Ranked, Any]:
        """Also says which users get popular items, since their history tells nothing."""
        count = max(_POOL_FOR_VARIETY, 2 * wishes.top) if wishes.diversity else wishes.top
        is_fallback = self._tells_nothing(liked)
        found = self._ranking.best(liked, allowed & self._is_known & ~is_fallback[:, None], count)
        # Items that the model knows nothing about come last, as do all items for such a user.
        is_short = (found.scores > -np.inf).sum(axis=1) < count
        rest = allowed & is_short[:, None] & (is_fallback[:, None] | ~self._is_known)
        if rest.any():
            found = found.followed_by(best_of(self._popularity, rest, count, self._log))
            found = found.in_order(count, self._log)
        if wishes.diversity:
            found = self._similarity.varied(found, wishes.top, wishes.diversity)
        return found, is_fallback

    def _tells_nothing(self, liked: Histories) -> np.ndarray:
        if self._ranking.ranker:
            return liked.lengths == 0
        [source] = self._ranking.sources.values()
        return (liked.lengths == 0) | (np.ptp(source.scores(liked), axis=1) == 0)

    def _because(
        self, liked: Histories, is_fallback: np.ndarray, rows: np.ndarray, items: np.ndarray
    ) -> pa.Array:
        texts = np.where(self._log.popularity[items] > 0, POPULAR, "").astype(object)
        for row in np.unique(rows[~is_fallback[rows]]):
            own = np.flatnonzero((rows == row) & self._is_known[items])
            texts[own] = reasons(self._ranking, self._similarity, liked.take(row[None]), items[own])
        return strings(texts)

    @functools.cached_property
    def _is_known(self) -> np.ndarray:
        """For each item: whether it has users, or has something in common with one that has."""
        has_users = self._log.popularity > 0
        is_known = has_users.copy()
        for view in views_of(self._log).values() if not has_users.all() else ():
            is_known |= abs(view) @ (has_users @ abs(view)) > 0
        return is_known

    @functools.cached_property
    def _popularity(self) -> np.ndarray:
        """[1, I]. With times, a like fades by half in each horizon."""
        likes = self._log.histories
        counts = np.bincount(likes.items, 0.5 ** self._log.ages(likes), len(self._log.catalogue))
        return np.log1p(counts, dtype=np.float32)[None]


def item_table(
    log: Log,
    first: dict[str, Any],
    places: np.ndarray,
    items: np.ndarray,
    scores: np.ndarray,
    fallback: pa.Array | None = None,
) -> pa.Table:
    """The `first` columns, then rank, item, score, and any fallback and name."""
    labels = log.catalogue.items
    columns = first | {"rank": from_numpy(places + 1), "item": labels.take(items)}
    columns |= {"score": from_numpy(scores)} | ({} if fallback is None else {"fallback": fallback})
    if labels.has_names:
        columns["name"] = labels.names_of(items)
    return pa.table(list(columns.values()), names=list(columns))
