"""What a model learns from."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kgjax.rec.catalogue import Catalogue
from kgjax.rec.histories import Histories

#: A fitted model: arrays by name, in dicts to any depth.
Arrays = dict[str, Any]
#: From B histories to a new array of scores [B, items]. A higher score is a better item.
Scoring = Callable[[Histories], np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Log:
    """Histories over a catalogue. An item is warm if one of them holds it, and otherwise cold.

    Attributes:
      timed: whether the order within a history is that of time, rather than of chance.
    """

    histories: Histories
    catalogue: Catalogue
    timed: bool = False

    @functools.cached_property
    def popularity(self) -> np.ndarray:
        """How many users each item has."""
        return np.bincount(self.histories.items, minlength=len(self.catalogue))

    @functools.cached_property
    def warm(self) -> np.ndarray:
        return np.flatnonzero(self.popularity)

    @functools.cached_property
    def cold(self) -> np.ndarray:
        return np.flatnonzero(self.popularity == 0)

    @property
    def has_attributes(self) -> bool:
        return bool(self.catalogue.attributes.nnz)

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """[users, warm items]."""
        return self.over_warm(self.histories)

    def over_warm(self, histories: Histories) -> sparse.csr_array:
        """Any histories as a matrix over the warm items."""
        places = self._places_among_warm[histories.items]
        return (
            dataclasses.replace(histories, items=places).where(places >= 0).matrix(len(self.warm))
        )

    def side_by_side(self, warm: np.ndarray, cold: Any = 0) -> np.ndarray:
        """Scores of the warm items and of the cold ones, as one array over the catalogue."""
        if not len(self.cold):
            return warm
        cold = np.broadcast_to(np.float32(cold), (len(warm), len(self.cold)))
        return np.hstack([warm, cold]).take(self._places_side_by_side, axis=1)

    @functools.cached_property
    def _places_among_warm(self) -> np.ndarray:
        return np.where(self.popularity > 0, np.cumsum(self.popularity > 0) - 1, -1)

    @functools.cached_property
    def _places_side_by_side(self) -> np.ndarray:
        return np.argsort(np.concatenate([self.warm, self.cold]))
