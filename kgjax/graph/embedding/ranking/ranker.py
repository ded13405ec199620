"""Feeds any number of queries through the sweep, in chunks of bounded memory."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from kgjax.data import query_keys
from kgjax.engine.sharding.layout import SPLIT_COLUMNS, WHOLE, Layout
from kgjax.engine.sharding.runners import with_shard_map
from kgjax.engine.threads import in_threads
from kgjax.errors import UserError
from kgjax.graph.embedding.ranking import sweep
from kgjax.graph.embedding.ranking.bitmaps import Bitmaps
from kgjax.graph.embedding.ranking.exclusions import Exclusions
from kgjax.graph.embedding.ranking.packing import ChunkShape, Packed, pack
from kgjax.graph.embedding.scorer import PARAM_SPECS, Params, Scorer
from kgjax.messages import option
from kgjax.scores.groups import pad_groups

_CHUNK_SPECS = sweep.Chunk(WHOLE, WHOLE, SPLIT_COLUMNS, WHOLE, WHOLE, WHOLE)
# Of a chunk's bitmap and results. An accelerator needs many queries to be busy at any size.
_MOST_CPU_BYTES, _MOST_ACCELERATOR_BYTES = 64 << 20, 512 << 20
_MOST_QUERIES = 1024
_FEW, _QUERIES_WITH_OWN_TARGETS = 20, 256
_GROUP_SIZES = (64, 16, 4)
# The cost of a group's gates or matrices, counted in queries. Projecting candidates costs `dim`.
_COST_OF_A_GROUP = 6


class NotANumber(UserError):
    """A score is NaN, so no rank means anything."""

    def __init__(self) -> None:
        super().__init__(
            "The model gives a score that is not a number. Train it again with a lower "
            f"{option('learning_rate')}."
        )


class Ranker:
    """Ranks with one model on one layout. Queries are rows (head, directed relation, target)."""

    def __init__(self, scorer: Scorer, layout: Layout):
        self.scorer, self.layout = scorer, layout
        self._ranks = self._compile(sweep.doubled_ranks)
        self._scores_of = self._compile(sweep.scores_of)
        self._best = functools.cache(lambda k: self._compile(sweep.best, k))

    def ranks(self, params: Params, queries: np.ndarray, exclusions: Exclusions) -> np.ndarray:
        """Each target's rank, from 1; a tie takes the mean of its best and worst rank."""
        shape = self._chunk_shape(self.layout.padded // 8, 2, queries)
        doubled = self._run(self._ranks, params, queries, exclusions, shape)
        if (doubled < 0).any():
            raise NotANumber
        return 1 + doubled / 2

    def best(
        self, params: Params, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> sweep.Best:
        """Each query's `top` answers, normaliser and target's score. Equal ones share a sweep."""
        _, firsts, kinds = np.unique(query_keys(queries), return_index=True, return_inverse=True)
        best = self._best_of_distinct(params, queries[firsts], exclusions, top)
        best = sweep.Best(*(column[kinds] for column in best))
        # Without `top`, one program scores every target, whatever else is in the file.
        rest = (queries[:, 2] != queries[firsts[kinds], 2]) | (top == 0)
        others = queries[rest]
        scores = self._scores_in_chunks(params, others, others[:, 2:], _QUERIES_WITH_OWN_TARGETS)
        best.target_scores[rest] = scores[:, 0]
        return best

    def _best_of_distinct(
        self, params: Params, queries: np.ndarray, exclusions: Exclusions, top: int
    ) -> sweep.Best:
        # A few sizes serve every request, so that little is compiled.
        k = top and min(max(16, 1 << (top - 1).bit_length()), self.layout.padded)
        # Without `top` the shape is fixed, so that rounding does not depend on the other queries.
        fitted_to = queries if top else queries[:0]
        shape = self._chunk_shape(self.layout.padded // 8 + 24 * k, 1, fitted_to)
        if top and len(queries) <= _FEW:
            few = 1 if len(queries) == 1 else _FEW
            shape = ChunkShape(few, 1, few)
        best = self._run(self._best(k), params, queries, exclusions, shape)
        if not np.isfinite(best.log_normaliser).all():
            raise NotANumber
        return best._replace(entities=best.entities[:, :top], scores=best.scores[:, :top])

    def scores_of(self, params: Params, queries: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """Each query's scores of its own few `entities` [queries, M]."""
        size = _FEW if len(queries) <= _FEW else _QUERIES_WITH_OWN_TARGETS
        return self._scores_in_chunks(params, queries, entities, size)

    def _scores_in_chunks(
        self, params: Params, queries: np.ndarray, entities: np.ndarray, size: int
    ) -> np.ndarray:
        def launch(start: int) -> Any:
            asked, targets = (
                pad_groups(a[start : start + size], size) for a in (queries, entities)
            )
            chunk = sweep.Chunk(asked[:, :1], asked[:, 1], None, targets, None)
            return self._scores_of(params, self.layout.place(_CHUNK_SPECS, chunk))

        parts = list(_one_ahead(map(launch, range(0, len(queries), size))))
        return np.concatenate(parts)[: len(queries)] if parts else np.empty(entities.shape, "f")

    def _compile(self, body: Callable[..., Any], *static: Any) -> Any:
        def exact(params: Params, chunk: sweep.Chunk) -> Any:
            # By default, accelerators round the inputs of every product, a query's own included.
            with jax.default_matmul_precision("highest"):
                return body(self.scorer, self.layout, *static, params, chunk)

        return with_shard_map(exact, self.layout, (PARAM_SPECS, _CHUNK_SPECS), WHOLE)

    def _chunk_shape(self, bytes_each: int, targets_each: int, queries: np.ndarray) -> ChunkShape:
        """Groups of one relation are smaller where large ones would be mostly padding."""
        most_bytes = _MOST_ACCELERATOR_BYTES if self.layout.on_accelerator else _MOST_CPU_BYTES
        room = max(1, min(self.layout.block // 2, _MOST_QUERIES, most_bytes // bytes_each))
        cost = self.scorer.dim if self.scorer.model.project else _COST_OF_A_GROUP
        size = min(_group_size(queries, room, cost), room) if self.scorer.model.grouped else 1
        return ChunkShape(room // size, size, room // size * size * targets_each)

    def _run(
        self,
        program: Any,
        params: Params,
        queries: np.ndarray,
        exclusions: Exclusions,
        shape: ChunkShape,
    ) -> Any:
        """The program's results for all the queries, in their order."""
        bitmaps, positions = Bitmaps(exclusions), np.empty(len(queries), np.intp)
        learnt = np.int32(exclusions.learnt or self.layout.entities)

        def launch(number: int, packed: Packed) -> Any:
            served = packed.targets[: packed.used]
            positions[served] = number * shape.targets + np.arange(packed.used)
            asked = queries[packed.asked]
            targets = queries[packed.targets, 2]
            chunk = sweep.Chunk(asked[..., 0], asked[:, 0, 1], None, targets, packed.askers, learnt)
            chunk = self.layout.place(_CHUNK_SPECS, chunk)
            return program(params, chunk._replace(excluded=bitmaps.of(asked.reshape(-1, 3))))

        chunks = enumerate(pack(queries, shape))
        threads = self.layout.sweeps_at_once
        if self.layout.on_accelerator or threads == 1:
            parts = list(_one_ahead(itertools.starmap(launch, chunks)))
        else:  # XLA's top-k uses one core of a CPU
            parts = in_threads(lambda it: jax.device_get(launch(*it)), chunks, most=threads)
        return jax.tree.map(lambda *arrays: np.concatenate(arrays)[positions], *parts)


def _group_size(queries: np.ndarray, room: int, cost_of_a_group: int) -> int:
    """The size of same-relation groups that ranks these queries fastest, `room` to a chunk."""
    counts = np.bincount(queries[np.unique(query_keys(queries), return_index=True)[1], 1])

    def cost(size: int) -> float:
        return max(np.ceil(counts / size).sum(), room / size) * (size + cost_of_a_group)

    return min(_GROUP_SIZES, key=cost)


def _one_ahead(launches: Iterator[Any]) -> Iterator[Any]:
    """Results on the host. The next chunk is prepared while one runs, but no more pile up."""
    pending: collections.deque[Any] = collections.deque()
    for launched in launches:
        pending.append(launched)
        if len(pending) > 2:
            yield jax.device_get(pending.popleft())
    yield from jax.device_get(list(pending))
