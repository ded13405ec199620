"""A model's single-example functions, batched for training and ranking alike.

A batch is G groups of K examples that share a relation; K is 1 unless the model is `grouped`.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from kgjax.engine.sharding.layout import SPLIT, WHOLE, Layout
from kgjax.scores.groups import flatten_groups, take
from kgjax.scores.model import Model, Row
from kgjax.scores.noise import Noise
from kgjax.scores.products import Product

# Numbers in the projected candidates that are held at once, whatever the number of groups.
_MOST_PROJECTED = 2**21


class Params(NamedTuple):
    """All that a model has learnt. Only `entities` is split across devices."""

    entities: Any
    relations: Any
    weights: Any  # the network's
    statistics: Any  # the network's running state, such as batch normalisation's


PARAM_SPECS = Params(SPLIT, WHOLE, WHOLE, WHOLE)


class Queries(NamedTuple):
    """[G, K] of what the comparison takes, and of the heads' type gates if the model has any."""

    values: Any
    gates: Any


@dataclasses.dataclass(frozen=True)
class Scorer:
    """A model at one width, for a graph with R `relations`.

    Directed relation ids run to 2 R: id R + r asks for the heads of relation r. Every score
    is multiplied by `sharpness`.
    """

    model: Model
    dim: int
    relations: int
    reciprocal: bool = True
    sharpness: float = 1.0

    @property
    def relation_rows(self) -> int:
        return self.relations * (2 if self.reciprocal else 1)

    def work_per_query(self, candidates: int) -> float:
        """Roughly the time to score one query, in multiply-adds of a matrix product."""
        # Fetching a row and taking the loss of a score each cost as much as many multiply-adds.
        rows = (candidates * self.model.compare.cost + 300) * self.dim + 50 * candidates
        return rows + self.model.recipe.query_cost * self.dim**2

    def directed(self, rows: Row, backward: Array) -> Row:
        """Relation rows [G] as queries use them: inverted where no reciprocal row is learnt."""
        if self.reciprocal:
            return rows

        def orient(row: Row, flip: Array) -> Row:
            assert self.model.invert
            return jax.tree.map(lambda a, b: jnp.where(flip, a, b), self.model.invert(row), row)

        return jax.vmap(orient)(rows, backward)

    def directed_rows(self, table: Row, ids: Any) -> Row:
        """The rows that answer these directed relations."""
        return self.directed(take(table, ids % self.relation_rows), ids >= self.relations)

    def queries(
        self, params: Params, heads: Row, relations: Row, noise: Noise | None = None
    ) -> tuple[Queries, Any]:
        """Queries [G, K] from heads [G, K] and relations [G], and the network's new state."""
        statistics, gating = params.statistics, self.model.gating
        gates = gating and _each(gating.head)(heads, relations)
        if self.model.network:
            heads, statistics = self.model.network(self.dim).apply(
                {"params": params.weights, **statistics},
                heads,
                relations,
                noise,
                mutable=list(statistics),
            )
        return Queries(_each(self.model.query)(heads, relations), gates), statistics

    def against_own(self, queries: Queries, relations: Row, tails: Row) -> Array:
        """Scores [G * K] of each query with its own tail."""
        targets = _each(self.model.target)(tails, relations)
        scores = jax.vmap(self.model.compare)(*flatten_groups((queries.values, targets)))
        if gating := self.model.gating:
            gates = flatten_groups((queries.gates, _each(gating.logit)(tails, relations)))
            scores = jax.vmap(gating.compose)(scores, *gates)
        return self.sharpness * scores

    def against_all(
        self, queries: Queries, relations: Row, rows: Row, product: Product, sets: int = 1
    ) -> Array:
        """Scores [G * K, C / sets] of the queries with C candidate rows.

        The rows form so many equal `sets`, and query k of each group meets set k % sets.
        """
        compare = self._compare_all if sets == 1 else functools.partial(self._compare_sets, sets)
        scores = compare(queries.values, relations, rows, product)
        if gating := self.model.gating:
            heads = queries.gates.reshape(len(queries.gates), -1, sets, 1)
            tails = gating.tails(rows, relations, product).reshape(len(heads), 1, sets, -1)
            by_set = scores.reshape(*heads.shape[:3], -1)
            scores = jnp.vectorize(gating.compose)(by_set, heads, tails).reshape(scores.shape)
        return self.sharpness * scores

    def _compare_sets(
        self, sets: int, queries: Any, relations: Row, rows: Row, product: Product
    ) -> Array:
        dealt = jax.tree.map(lambda x: x.reshape(len(x), -1, sets, *x.shape[2:]), queries)
        split = jax.tree.map(lambda x: x.reshape(sets, -1, *x.shape[1:]), rows)

        def one_set(own: Any, candidates: Row) -> Array:
            return self._compare_all(own, relations, candidates, product)

        return flatten_groups(jax.vmap(one_set, (2, 0), 1)(dealt, split))

    def _compare_all(self, queries: Any, relations: Row, rows: Row, product: Product) -> Array:
        model, candidates = self.model, jax.vmap(self.model.candidate)(rows)
        if model.project is None:
            return model.compare.matrix(flatten_groups(queries), candidates, product)
        project = jax.vmap(model.project, (0, None))

        def one_group(group: tuple[Any, Row]) -> Array:
            return model.compare.matrix(group[0], project(candidates, group[1]), product)

        groups = queries, relations
        at_once = max(1, _MOST_PROJECTED // sum(x.size for x in jax.tree.leaves(candidates)))
        if at_once >= len(jax.tree.leaves(relations)[0]):
            return flatten_groups(jax.vmap(one_group)(groups))
        return flatten_groups(jax.lax.map(jax.checkpoint(one_group), groups, batch_size=at_once))

    def initial_network(self, seed: Any) -> tuple[Any, Any]:
        """A new network's weights and state; both empty for a model without one."""
        if not self.model.network:
            return {}, {}
        heads = _zero_rows(self.model.entity(self.dim), (1, 1))
        relations = _zero_rows(self.model.relation(self.dim), (1,))
        module = self.model.network(self.dim)
        variables = dict(module.init(jax.random.key(seed), heads, relations, None))
        return variables.pop("params"), variables

    def template(self, layout: Layout) -> Params:
        """The shape and the sharding of each array of parameters."""

        def table(rows: int, fields: Any) -> Any:
            return jax.tree.map(lambda f: jax.ShapeDtypeStruct((rows, *f.shape), "float32"), fields)

        shapes = Params(
            table(layout.padded, self.model.entity(self.dim)),
            table(self.relation_rows, self.model.relation(self.dim)),
            *jax.eval_shape(self.initial_network, 0),
        )
        return layout.template(PARAM_SPECS, shapes)


def _each(function: Any) -> Any:
    """Maps a function of an entity and a relation over entities [G, K] and relations [G]."""
    return jax.vmap(jax.vmap(function, (0, None)))


def _zero_rows(fields: Any, batch: tuple[int, ...]) -> Row:
    return jax.tree.map(lambda field: np.zeros((*batch, *field.shape), np.float32), fields)
