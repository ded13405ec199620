"""The loss of one shard's part of a batch, as a function of the fetched rows."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from kgjax.engine.sharding import collectives
from kgjax.graph.embedding.batches import Batch, candidate_sets
from kgjax.graph.embedding.extra_losses import ExtraLoss
from kgjax.graph.embedding.scorer import Params, Scorer
from kgjax.losses import regularisers
from kgjax.losses.contrastive import Loss, softmax
from kgjax.scores.groups import flatten_groups
from kgjax.scores.model import Row
from kgjax.scores.noise import Noise
from kgjax.scores.products import Product, training_product
from kgjax.settings import Settings

# Too high a rate gives scores whose differences are mostly rounding, long before any overflows.
_LARGEST_SCORE = 1e5


@dataclass(frozen=True)
class Objective:
    """Sums over queries, two for each triple, so that shards' losses and gradients add up."""

    scorer: Scorer
    settings: Settings
    loss: Loss
    extra_losses: Sequence[ExtraLoss] = ()

    def __call__(self, rows: Params, batch: Batch) -> tuple[Array, Any]:
        """The objective; and the main loss within it, with the network's new state."""
        model, every = self.scorer.model, self.settings.exact_every
        if every == 1:
            return self._sums(rows, batch)
        assert model.compare.stand_in
        cheaper = replace(self.scorer, model=replace(model, compare=model.compare.stand_in))
        exact = batch.step % every == every - 1
        return lax.cond(exact, self._sums, replace(self, scorer=cheaper)._sums, rows, batch)

    def _sums(self, rows: Params, batch: Batch) -> tuple[Array, Any]:
        scorer, settings = self.scorer, self.settings
        # A triple's two queries share their rows: each one's head is the other's tail.
        heads = flatten_groups(rows.entities.own)
        tails = flatten_groups(jax.tree.map(lambda ends: ends[:, ::-1], rows.entities.own))
        real = batch.real.repeat(2, axis=0)
        backward = jnp.arange(len(real)) % 2 == 1
        relations = scorer.directed(flatten_groups(rows.relations.own), backward)
        first = collectives.shard_index() * len(real)
        noise = Noise(batch.key, first, settings.dropout, real, self._product, collectives.total)
        queries, statistics = scorer.queries(rows, noise.drop(heads, 0), relations, noise)
        positive = scorer.against_own(queries, relations, tails)
        negatives = self._negatives(queries, relations, rows.entities.candidates, batch)
        losses = jax.vmap(self.loss)(positive, negatives).reshape(real.shape)
        reported = jnp.sum(
            jnp.where(jnp.abs(positive) < _LARGEST_SCORE, losses.ravel(), jnp.inf),
            where=real.ravel(),
        )
        if settings.penalty:
            losses += settings.penalty * self._penalties(
                heads, relations, queries, rows.entities.candidates
            )
        total = jnp.sum(losses * real) + self._extra_loss(rows, batch)
        if settings.relation_weight:
            total += settings.relation_weight * self._relation_loss(rows, batch)
        return total, (reported, statistics)

    @property
    def _product(self) -> Product:
        return training_product(self.settings.precision)

    def _negatives(self, queries: Any, relations: Row, candidates: Row, batch: Batch) -> Array:
        """Scores [G * K, C] of each query's candidates, with -inf for its answer."""
        ids = batch.entities.ids
        groups = queries, relations, flatten_groups(ids.own[:, ::-1])
        shared = candidates, ids.candidates, batch.offsets
        sets = candidate_sets(self.settings, len(ids.candidates))
        size = min(self.settings.negatives_per_triple or math.inf, len(ids.candidates))
        if size == len(ids.candidates):
            return self._against(groups, shared)
        # A group's queries take different sets. If they shared one, a hard negative would get all
        # their gradients at once, and that noise costs accuracy. A model that projects candidates
        # keeps one set for a group, as it would otherwise project K times as many.
        chunk = batch.real.shape[1]
        within = 1 if self.scorer.model.project else math.gcd(chunk, sets)
        across = sets // within
        dealt = jax.tree.map(lambda x: x.reshape(-1, across, *x.shape[1:]), groups)
        split = jax.tree.map(lambda x: x[: sets * size].reshape(across, -1, *x.shape[1:]), shared)
        scores = jax.vmap(functools.partial(self._against, sets=within), (1, 0))(dealt, split)
        return scores.reshape(across, -1, chunk, size).swapaxes(0, 1).reshape(-1, size)

    def _against(self, groups: Any, shared: Any, sets: int = 1) -> Array:
        (queries, relations, answers), (candidates, ids, offsets) = groups, shared
        scores = self.scorer.against_all(queries, relations, candidates, self._product, sets)
        is_answer = answers.reshape(-1, sets, 1) == ids.reshape(sets, -1)
        by_set = scores.reshape(is_answer.shape) + offsets.reshape(sets, -1)
        return jnp.where(is_answer, -jnp.inf, by_set).reshape(scores.shape)

    def _penalties(self, heads: Row, relations: Row, queries: Any, candidates: Row) -> Array:
        """[G, K]: for each query's head, its relation, and its answer or its mean candidate."""
        model, dim = self.scorer.model, self.scorer.dim

        def size(fields: Any, row: Row) -> Array:
            pairs = zip(jax.tree.leaves(fields), jax.tree.leaves(row), strict=True)
            return jnp.asarray(sum(f.penalised * self._size(x) for f, x in pairs if f.penalised))

        if self.settings.regulariser == "dura":
            each = jax.vmap(jax.vmap(lambda q, h: regularisers.dura(q, model.embedding(h))))
            return each(jax.tree.leaves(queries)[0], heads)
        of_entities = jax.vmap(lambda row: size(model.entity(dim), row))
        of_heads = jax.vmap(of_entities)(heads)
        of_relations = jax.vmap(lambda row: size(model.relation(dim), row))(relations)[:, None]
        if self.settings.penalise_negatives:
            return of_heads + of_relations + jnp.mean(of_entities(candidates))
        return 2 * of_heads + of_relations  # each answer is the head of the opposite query

    def _size(self, array: Array) -> Array:
        if self.settings.regulariser == "n3":
            return regularisers.n3(array.ravel(), self.scorer.model.parts)
        return regularisers.l2(array)

    def _relation_loss(self, rows: Params, batch: Batch) -> Array:
        """Cross-entropy of each triple's relation among all relation rows.

        The two directions are nearly one task, so steps take them in turn, at twice the weight.
        """
        model, chunk = self.scorer.model, batch.real.shape[1]
        assert model.relation_query
        backward = batch.step % 2 * self.scorer.reciprocal

        def at(end: Array, values: Any) -> Any:
            return jax.tree.map(lambda array: jnp.where(end, array[:, 1], array[:, 0]), values)

        heads, tails = (
            flatten_groups(at(end, rows.entities.own)) for end in (backward, 1 - backward)
        )
        own = at(backward, (rows.relations.own, batch.relations.ids.own))
        relations, answers = jax.tree.map(lambda array: array.repeat(chunk, axis=0), own)
        queries = jax.vmap(model.relation_query)(heads, tails)
        scores = model.compare.matrix(queries, rows.relations.candidates, self._product)
        others = jnp.where(answers[:, None] == jnp.arange(scores.shape[1]), -jnp.inf, scores)
        losses = jax.vmap(softmax)(jax.vmap(model.compare)(queries, relations), others)
        return 2 * jnp.sum(losses * batch.real.ravel())

    def _extra_loss(self, rows: Params, batch: Batch) -> Array:
        total = jnp.zeros(())
        inputs = zip(rows.entities.extras, rows.relations.extras, batch.extras, strict=True)
        for extra, (*needed, (weight, data)) in zip(self.extra_losses, inputs, strict=True):
            total += weight * _unless_idle(extra.loss, weight != 0, *needed, data)
        return total / collectives.shard_count()  # every shard computes the same value


def _unless_idle(loss: Callable[..., Array], is_due: Array, *inputs: Any) -> Array:
    """A CPU skips a loss that has no weight. A GPU would wait for the host to test that."""
    return lax.platform_dependent(
        cpu=lambda: lax.cond(is_due, loss, lambda *_: 0.0, *inputs), default=lambda: loss(*inputs)
    )
