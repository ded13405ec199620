"""Turns drawn examples into what a step takes: the ids to fetch, and where their gradients go.

The gradients of a row that occurs several times are added up before the optimiser sees them,
exactly as in a dense gradient.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kgjax.engine.sharding.layout import SPLIT_COLUMNS, WHOLE, Layout
from kgjax.errors import UserError
from kgjax.graph.embedding.extra_losses import ExtraLoss, Needs
from kgjax.graph.embedding.sampling import Draw, Sampler
from kgjax.graph.embedding.scorer import Scorer
from kgjax.graph.embedding.typing_loss import added_losses, loss_of_own_pass
from kgjax.scores.groups import pad_groups
from kgjax.settings import Settings

#: An id past the end of any table: never written.
NO_ROW = np.iinfo(np.int32).max


class Uses(NamedTuple):
    """One value for each of the ways in which a step uses a table."""

    own: Any  # entities [G, 2, K], each triple's head and tail; relations [G, 2], one a direction
    candidates: Any  # [C]
    extras: Any  # what each extra loss needs


class Access(NamedTuple):
    """How a step reads and writes one table."""

    ids: Uses
    slots: Uses  # each id's place among the distinct ones
    distinct: Any  # [U] the rows to update; NO_ROW for spare slots and frozen rows


class Batch(NamedTuple):
    """One step's input. Stacked, each array gains a first axis of steps."""

    entities: Access
    relations: Access
    real: Any  # [G, K], false for padding
    offsets: Any  # [C], added to the candidates' scores
    step: Any  # uint32, as a float32 cannot count past 2**24
    key: Any
    extras: Any  # each extra loss's weight and data


_USES = Uses(SPLIT_COLUMNS, WHOLE, WHOLE)
_ACCESS = Access(_USES, _USES, WHOLE)
BATCH_SPECS = Batch(_ACCESS, _ACCESS, SPLIT_COLUMNS, WHOLE, WHOLE, WHOLE, WHOLE)


class Frozen(NamedTuple):
    """Masks of the rows that fitting must leave as they are."""

    entities: np.ndarray | None = None
    relations: np.ndarray | None = None


def candidate_sets(settings: Settings, candidates: int) -> int:
    """The number of sets that a step's candidates form. Each query is scored against one."""
    return max(1, candidates // (settings.negatives_per_triple or candidates))


def plan_access(uses: Uses, rows: int, frozen: Any = None) -> Access:
    """Finds the distinct ids in each step of `uses`, for a table of `rows` rows."""
    arrays, structure = jax.tree.flatten(uses)
    xp = arrays[0].__array_namespace__()
    ids = xp.concatenate([array.reshape(len(array), array[0].size) for array in arrays], axis=1)
    distinct, slots = _distinct_in_each_row(ids)
    if frozen is not None:
        distinct = xp.where(frozen.take(distinct, mode="clip"), NO_ROW, distinct)
    parts = xp.split(slots, np.cumsum([array[0].size for array in arrays])[:-1], axis=1)
    shaped = [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
    return Access(uses, jax.tree.unflatten(structure, shaped), distinct[:, :rows])


def _distinct_in_each_row(ids: Any) -> tuple[Any, Any]:
    """Each row's sorted distinct ids, padded with NO_ROW; and each id's place among them."""
    if not isinstance(ids, np.ndarray):
        options: Any = {"return_inverse": True, "size": ids.shape[1], "fill_value": NO_ROW}
        return jax.vmap(lambda row: jnp.unique(row, **options))(ids)
    # Sorting ids with their positions packed in is several times faster than an argsort.
    packed: np.ndarray = np.sort(ids.astype(np.int64) << 32 | np.arange(ids.shape[1]), axis=1)
    ordered = packed >> 32
    ranks = np.cumsum(np.diff(ordered, axis=1, prepend=ordered[:, :1]) > 0, axis=1)
    distinct, slots = np.full(ids.shape, NO_ROW, np.int32), np.empty(ids.shape, np.int32)
    np.put_along_axis(distinct, ranks, ordered, axis=1)
    np.put_along_axis(slots, packed & 0xFFFFFFFF, ranks, axis=1)
    return distinct, slots


def _check_ids(ids: Any, rows: int) -> None:
    """A device would clamp an id that is out of range, and so train the wrong row."""
    for array in jax.tree.leaves(ids):
        if array.size and (array.min() < 0 or array.max() >= rows):
            raise UserError(
                f"A step needs ids {array.min()} to {array.max()} of a table of {rows} rows."
            )


@dataclasses.dataclass(frozen=True)
class Batcher:
    """Builds the stacked batches of any range of steps.

    `boosts` are added, by entity, to candidates' scores. `pass_loss` is the typing's loss, if it
    is learnt in passes of its own.
    """

    sampler: Sampler
    scorer: Scorer
    layout: Layout
    settings: Settings
    extra_losses: Sequence[ExtraLoss] = ()
    frozen: Frozen = dataclasses.field(default_factory=Frozen)
    boosts: np.ndarray | None = None
    pass_loss: ExtraLoss | None = None

    @classmethod
    def of(
        cls,
        triples: np.ndarray,
        degrees: np.ndarray,
        chunk: int,
        parts: tuple[Scorer, Layout, Settings],
        extra_losses: Sequence[ExtraLoss] = (),
        frozen: Frozen | None = None,
    ) -> "Batcher":
        """For these triples, with the typing's own loss after the `extra_losses`."""
        scorer, layout, settings = parts
        _check_ids(triples[:, ::2], layout.entities)
        _check_ids(triples[:, 1], scorer.relations)
        sampler = Sampler(triples, degrees, settings, chunk, layout)
        added = added_losses(scorer, settings, triples, sampler.steps_per_epoch)
        pass_loss = loss_of_own_pass(scorer, settings, triples)
        return cls(sampler, *parts, [*extra_losses, *added], frozen or Frozen(), None, pass_loss)

    def batches(self, start: int, stop: int, capacity: int) -> Batch:
        """Steps `start` to `stop`, padded to `capacity` steps so that one program serves."""
        steps = np.arange(start, stop)
        needs = [self._needs(loss, at, steps, 1) for at, loss in enumerate(self.extra_losses)]
        weights = [
            np.array([loss.schedule(step) for step in steps.tolist()], np.float32)
            for loss in self.extra_losses
        ]
        keys = steps * 0x9E3779B1 + self.settings.seed % 2**32
        per_step = steps.astype(np.uint32), keys.astype(np.uint32), weights, needs
        padded = jax.tree.map(lambda values: pad_groups(values, capacity), per_step)
        return self._assembler(self.sampler.draw(start, stop, capacity), *padded)

    def place(self, batches: Batch) -> Batch:
        """Puts what `batches` returned on the devices, unless it was made there."""
        return batches if self.sampler.on_device else self.layout.place(BATCH_SPECS, batches)

    @functools.cached_property
    def _assembler(self) -> Callable[..., Batch]:
        assemble: Any = self._assemble
        if self.sampler.on_device:
            shardings = jax.tree.map(self.layout.sharding, BATCH_SPECS)
            assemble = jax.jit(assemble, out_shardings=shardings)
        return functools.partial(assemble, *self.sampler.place((self.frozen, self.boosts)))

    def _assemble(
        self,
        frozen: Frozen,
        boosts: Any,
        draw: Draw,
        steps: Any,
        keys: Any,
        weights: list[Any],
        needs: list[Needs],
    ) -> Batch:
        """Takes NumPy's arrays or JAX's, as the sampler does."""
        xp, rows = steps.__array_namespace__(), self.scorer.relation_rows
        ends = self._for_shards(draw.triples[..., ::2].swapaxes(-1, -2))
        entities = Uses(ends, draw.candidates, [need.entities for need in needs])
        directions = np.array([0, rows - self.scorer.relations], np.int32)
        relations = Uses(
            self._for_shards(draw.triples[:, :, :1, 1] + directions),
            xp.tile(xp.arange(rows), (len(steps), 1)) if self.settings.relation_weight else None,
            [need.relations for need in needs],
        )
        return Batch(
            entities=plan_access(entities, self.layout.entities, frozen.entities),
            relations=plan_access(relations, rows, frozen.relations),
            real=self._for_shards(draw.real, "constant"),
            offsets=self._offsets(draw, boosts),
            step=steps,
            key=keys,
            extras=[(weight, need.data) for weight, need in zip(weights, needs, strict=True)],
        )

    def pass_batches(self, steps: np.ndarray, after: int, capacity: int) -> Batch:
        """These steps of the typing's own pass that follows main step `after`. No triples."""
        assert self.pass_loss
        needs = self._needs(self.pass_loss, after, steps, 8)
        entities, relations = (Uses(None, None, [ids]) for ids in needs[:2])
        batch = Batch(
            entities=plan_access(entities, self.layout.entities, self.frozen.entities),
            relations=plan_access(relations, self.scorer.relation_rows, self.frozen.relations),
            real=None,
            offsets=None,
            step=steps.astype(np.uint32),
            key=None,
            extras=[(None, needs.data)],
        )
        return jax.tree.map(lambda values: pad_groups(values, capacity), batch)

    def _offsets(self, draw: Draw, boosts: Any) -> Any:
        corrects = self.settings.correct_sampling and self.settings.loss == "softmax"
        boosts = 0 if boosts is None else boosts[draw.candidates]
        return boosts - float(corrects) * (draw.log_inclusion - math.log(self._sets))

    @property
    def _sets(self) -> int:
        return candidate_sets(self.settings, self.sampler.candidates)

    def _for_shards(self, values: Any, mode: str = "edge") -> Any:
        """Adds empty groups until each shard has as many for each set of candidates."""
        missing = -values.shape[1] % (self.layout.shards * self._sets)
        widths = [(0, missing * (axis == 1)) for axis in range(values.ndim)]
        return values.__array_namespace__().pad(values, widths, mode)

    def _needs(self, loss: ExtraLoss, key: int, steps: np.ndarray, stream: int) -> Needs:
        seeds = ([self.settings.seed, key, step, stream] for step in steps)
        drawn = [loss.needs(np.random.default_rng(seed)) for seed in seeds]
        needs = jax.tree.map(lambda *arrays: np.stack(arrays), *drawn)
        _check_ids(needs.entities, self.layout.entities)
        _check_ids(needs.relations, self.scorer.relation_rows)
        return needs
