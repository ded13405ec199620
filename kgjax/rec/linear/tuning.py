"""Picks a baseline's settings on validation users, one at a time."""

import dataclasses
from collections.abc import Callable

from kgjax.rec.log import Arrays, Log, Scoring
from kgjax.rec.metrics import headline, measure
from kgjax.rec.protocol import HeldOut

_FACTOR, _MOST_STEPS = 2.5, 8


@dataclasses.dataclass
class Tuner:
    """`chosen` fills as settings are picked. One that is already there is kept."""

    log: Log
    bind: Callable[[Arrays, Log], Scoring]
    valid: HeldOut | None
    chosen: dict[str, float]

    def pick(self, name: str, start: float, build: Callable[[float], Arrays], kind: str) -> Arrays:
        """The arrays of the best value, found by steps up or down from `start` while NDCG rises."""
        if name in self.chosen or not self.valid or kind not in self.valid.candidates:
            return build(self.chosen.setdefault(name, float(start)))
        best = self._tried(start, build, kind)
        for factor in (_FACTOR, 1 / _FACTOR):
            for _ in range(_MOST_STEPS):
                tried = self._tried(best[1] * factor, build, kind)
                if tried[0] <= best[0]:
                    break
                best = tried
            if best[1] != start:
                break
        self.chosen[name] = float(best[1])
        return best[2]

    def _tried(
        self, value: float, build: Callable[[float], Arrays], kind: str
    ) -> tuple[float, float, Arrays]:
        assert self.valid
        arrays = build(value)
        return (
            headline(measure(self.bind(arrays, self.log), self.valid, [kind])[kind]),
            value,
            arrays,
        )
