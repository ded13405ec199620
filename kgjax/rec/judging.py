"""One pass over held-out users gives each baseline's figures and the ranker's examples."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kgjax.engine.threads import ahead_in_threads
from kgjax.messages import log as notes
from kgjax.rec import ranker_fitting
from kgjax.rec.log import Log
from kgjax.rec.metrics import ByUser, by_scope, summarise
from kgjax.rec.protocol import HeldOut
from kgjax.rec.ranker import Ranker
from kgjax.rec.ranker_fitting import Examples
from kgjax.rec.shortlists import Proposed, Shortlists
from kgjax.rec.sources.base import Source, for_each_user

# Proposals that are shown beside the model, besides the sources' own; and those that are not.
_ALSO_SHOWN, _NOT_SHOWN = ("text",), ("attribute_prior", "neighbours")
_FEWEST_USERS, _SECONDS_BETWEEN_LINES = 200, 10


@dataclasses.dataclass
class Judge:
    """Gathers figures and shortlists, batch by batch.

    Attributes:
      sources: all that are measured.
      ranked: the names of those that make shortlists; none, for a model with no ranker.
      deadline: after it, the remaining users are left out.
    """

    sources: Mapping[str, Source]
    ranked: list[str]
    log: Log
    deadline: float
    names: list[str] = dataclasses.field(default_factory=list)
    _figures: dict[str, list[ByUser]] = dataclasses.field(default_factory=dict)
    _lists: list[tuple[HeldOut, Shortlists]] = dataclasses.field(default_factory=list)
    _examples: list[Examples] = dataclasses.field(default_factory=list)

    def measure(self, held: HeldOut) -> None:
        parts = self._in_time(held, "Measuring", _FEWEST_USERS)
        for part, figures, lists in ahead_in_threads(self._measured, parts):
            for name, found in figures.items():
                self._figures.setdefault(name, []).append(found)
            if lists:
                self._lists.append((part, lists))
                self._keep_examples(part, lists)

    def add_examples(self, held: HeldOut) -> None:
        sources = {name: self.sources[name] for name in self.ranked}

        def shortlisted(part: HeldOut) -> tuple[HeldOut, Shortlists]:
            return part, _shortlists(Proposed.by(sources, self.log, part.support), part)

        parts = self._in_time(held, "Shortlisting", 0) if len(held) else ()
        for part, lists in ahead_in_threads(shortlisted, parts):
            self._keep_examples(part, lists)

    @property
    def figures(self) -> dict[str, Any]:
        """By baseline."""
        return {name: summarise(parts) for name, parts in self._figures.items()}

    @property
    def examples(self) -> Examples:
        self._examples = [ranker_fitting.joined(self._examples)]
        return self._examples[0]

    def figures_of(self, *rankers: Ranker) -> dict[str, Any]:
        """With several rankers, user u is judged by the one at u modulo their number."""
        parts = []
        for part, lists in self._lists:
            scores = np.stack([ranker.scores(lists) for ranker in rankers])
            own = scores[part.users % len(rankers), np.arange(len(part))]
            parts.append(by_scope(own, part, lists.items))
        return summarise(parts)

    def _measured(self, part: HeldOut) -> tuple[HeldOut, dict[str, ByUser], Shortlists | None]:
        proposed = Proposed.by(self.sources, self.log, part.support)
        figures = {
            name: by_scope(for_each_user(proposal.scores, part.support), part)
            for name, proposal in proposed.proposals.items()
            if (name in self.sources or name in _ALSO_SHOWN) and name not in _NOT_SHOWN
        }
        return part, figures, _shortlists(proposed.only(self.ranked), part) if self.ranked else None

    def _keep_examples(self, part: HeldOut, lists: Shortlists) -> None:
        hits = (part.query.index_of(lists.items) >= 0) & (lists.kinds >= 0)
        examples = Examples(part.users, lists.features, lists.kinds, hits)
        self._examples.append(examples.take(np.flatnonzero(hits.any(axis=1))))
        self.names = lists.names

    def _in_time(self, held: HeldOut, job: str, fewest: int) -> Iterator[HeldOut]:
        done, last_line = 0, time.monotonic()
        for part in held.parts():
            if (now := time.monotonic()) > self.deadline and done >= fewest:
                return
            if now - last_line > _SECONDS_BETWEEN_LINES:
                notes.info("%s: %s of %s users", job, f"{done:,}", f"{len(held):,}")
                last_line = now
            yield part
            done += len(part)


def _shortlists(proposed: Proposed, part: HeldOut) -> Shortlists:
    allowed = np.broadcast_to(part.candidates, (len(part), len(part.candidates)))
    lists = proposed.described(proposed.candidates(allowed, part.scopes["warm"].keep_known))
    return lists._replace(features=lists.features.astype(np.float16, order="C"))
