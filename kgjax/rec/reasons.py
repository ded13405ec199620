"""Why an item is recommended: the history items that it would lose most without."""

import numpy as np

from kgjax.rec.catalogue import Catalogue
from kgjax.rec.histories import Histories
from kgjax.rec.log import Scoring
from kgjax.rec.protocol import user_batches

POPULAR = "popular"
_MOST_TRIED, _MOST_ITEMS, _MOST_VALUES = 100, 3, 2


def reasons(
    scoring: Scoring, catalogue: Catalogue, history: Histories, items: np.ndarray
) -> list[str]:
    """For one user's recommended `items`. Each of their latest items is left out in turn."""
    tried = np.arange(len(history.items))[-_MOST_TRIED:]
    copies = history.take(np.zeros(len(tried) + 1, int))
    copies = copies.where(copies.positions != np.append(tried, -1)[copies.owners])
    parts = (copies.take(part) for part in user_batches(len(copies), len(catalogue)))
    scores = np.vstack([_standing(scoring(part), items) for part in parts])
    losses = scores[-1] - scores[:-1]
    order = np.argsort(-losses, axis=0, kind="stable")[:_MOST_ITEMS].T
    return [
        "; ".join(_reason(catalogue, history.items[tried[n]], item) for n in best if loss[n] > 1e-5)
        or POPULAR
        for item, best, loss in zip(items, order, losses.T, strict=True)
    ]


def _standing(scores: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Some models' scores all move together, which ranks nothing."""
    return scores[:, items] - scores.mean(axis=1, keepdims=True)


def _reason(catalogue: Catalogue, cause: int, item: int) -> str:
    """The history item, with the rarest values that the two share."""
    shared = np.intersect1d(*(catalogue.attributes[[one]].indices for one in (cause, item)))
    rarest = shared[np.argsort(catalogue.value_counts[shared], kind="stable")[:_MOST_VALUES]]
    name = catalogue.items.names_of([cause])[0].as_py()
    return name + f" ({', '.join(catalogue.describe(rarest))})" * bool(len(rarest))
