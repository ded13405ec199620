"""Feeds any number of queries through the sweep, in chunks of bounded memory."""

import collections
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from kgjax.errors import UserError
from kgjax.ranking import sweep
from kgjax.ranking.exclusions import Exclusions
from kgjax.scores.groups import group_by_relation, pad_groups
from kgjax.scores.scorer import PARAM_SPECS, Params, Scorer
from kgjax.sharding.layout import SPLIT_COLUMNS, WHOLE, Layout
from kgjax.sharding.runners import with_shard_map

_CHUNK_SPECS = sweep.Chunk(WHOLE, WHOLE, WHOLE, SPLIT_COLUMNS)
_MOST_QUERIES = 512
_MOST_BYTES = 64 << 20
_GROUP = 32


class NotANumber(UserError):
    """A score is NaN, so no rank means anything."""

    def __init__(self) -> None:
        super().__init__(
            "The model gives a score that is not a number. Train it again with a lower "
            "--learning_rate."
        )


class Ranker:
    """Ranks with one model on one layout. Queries are rows (head, directed relation, target)."""

    def __init__(self, scorer: Scorer, layout: Layout):
        self.scorer, self.layout = scorer, layout
        self._ranks = self._compile(sweep.doubled_ranks)
        self._best = functools.cache(lambda k: self._compile(sweep.best, k))

    def ranks(self, params: Params, queries: np.ndarray, exclusions: Exclusions) -> np.ndarray:
        """Each target's rank, from 1; a tie takes the mean of its best and worst rank."""
        size = self._chunk_size(bytes_each=self.layout.padded // 8)
        doubled = self._run(self._ranks, params, queries, exclusions, size, with_targets=True)
        if (doubled < 0).any():
            raise NotANumber
        return 1 + doubled / 2

    def best(
        self, params: Params, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> sweep.Best:
        """Each query's `top` answers, its normaliser and its target's score."""
        # A few sizes serve every request, so that little is compiled.
        k = top and min(max(16, 1 << (top - 1).bit_length()), self.layout.padded)
        kept = min(k, self.layout.block) * self.layout.blocks
        size = self._chunk_size(bytes_each=self.layout.padded // 8 + 8 * kept) // 2 or 1
        if top and len(queries) == 1:
            size = 1
        best = self._run(self._best(k), params, queries, exclusions, size, with_targets=False)
        if not np.isfinite(best.log_normaliser).all():
            raise NotANumber
        return best._replace(entities=best.entities[:, :top], scores=best.scores[:, :top])

    def _compile(self, body: Callable[..., Any], *static: Any) -> Any:
        bound = functools.partial(body, self.scorer, self.layout, *static)
        return with_shard_map(bound, self.layout, (PARAM_SPECS, _CHUNK_SPECS), WHOLE)

    def _chunk_size(self, bytes_each: int) -> int:
        most = max(1, min(_MOST_QUERIES, self.layout.block, _MOST_BYTES // bytes_each))
        return 1 << most.bit_length() - 1

    def _run(
        self,
        program: Any,
        params: Params,
        queries: np.ndarray,
        exclusions: Exclusions,
        size: int,
        with_targets: bool,
    ) -> Any:
        """The program's results for all the queries, in their order."""
        per_group = min(_GROUP, size) if self.scorer.model.grouped else 1
        # Equal queries side by side share the work of filtering.
        order = np.lexsort((queries[:, 0], queries[:, 1]))
        places, real = group_by_relation(queries[order, 1], per_group)
        shared = exclusions.shared_bits()

        def launch(start: int) -> Any:
            groups = size // per_group
            part = queries[order[pad_groups(places[start : start + groups], groups)]]
            flat = part.reshape(-1, 3).astype(np.int32)
            bits = exclusions.bits(flat, shared, with_targets)
            chunk = sweep.Chunk(part[..., 0], part[:, 0, 1], flat[:, 2], bits)
            return program(params, self.layout.place(_CHUNK_SPECS, chunk))

        parts = list(_one_ahead(map(launch, range(0, len(places), size // per_group))))
        positions = np.empty(len(queries), np.intp)
        positions[order[places[real]]] = np.flatnonzero(real)
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[positions], *parts)


def _one_ahead(launches: Iterator[Any]) -> Iterator[Any]:
    """Results on the host. The next chunk is prepared while one runs, but no more pile up."""
    pending: collections.deque[Any] = collections.deque()
    for launched in launches:
        pending.append(launched)
        if len(pending) > 2:
            yield jax.device_get(pending.popleft())
    yield from jax.device_get(list(pending))
