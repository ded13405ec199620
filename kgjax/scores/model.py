"""What a link predictor is: rows, a query function and a comparison."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from kgjax.scores.comparisons import Comparison, dot

#: One entity's or relation's parameters: an array, or a dict of arrays.
Row = Any
Initialiser = Callable[[np.random.Generator, tuple[int, ...], float], np.ndarray]


def normal(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Normal values with the run's `init_scale` as their standard deviation."""
    return rng.standard_normal(shape, np.float32) * np.float32(scale)


def unit_normal(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Standard normal values."""
    return normal(rng, shape, 1)


def short(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Vectors of length about 0.1: as prototypes they differ, but hardly gate yet."""
    return rng.standard_normal(shape, np.float32) / np.float32(10 * shape[-1] ** 0.5)


def angles(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Uniform on the circle, in radians."""
    return rng.uniform(-np.pi, np.pi, shape).astype(np.float32)


def zeros(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Zeros."""
    return np.zeros(shape, np.float32)


def identity(rng: np.random.Generator, shape: tuple[int, ...], scale: float) -> np.ndarray:
    """Matrices near the identity."""
    return normal(rng, shape, scale) + np.eye(*shape[-2:], dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Field:
    """One array of a row.

    Attributes:
      shape: of one row's array.
      init: draws its first values.
      penalised: whether N3 and L2 shrink it, or the share of the penalty that applies to it.
      rate: its learning rate, as a multiple of the run's.
      mixes: whether it is a square matrix whose off-diagonal rate is scaled by `mixing_rate`.
    """

    shape: tuple[int, ...]
    init: Initialiser = normal
    penalised: bool | float = True
    rate: float = 1.0
    mixes: bool = False


def vector(dim: int) -> Field:
    """A row that is one vector of the run's width."""
    return Field((dim,))


@dataclasses.dataclass(frozen=True)
class Recipe:
    """A model's constants in the presets' formulas. The defaults are ComplEx's.

    Attributes:
      regulariser, loss, dropout, exact_every, network_learning_rate: the settings of these names.
      learning_rate, init_scale: at width 128, on a large graph with many facts for each entity.
      width, negatives, time, penalty: multiples of the preset's own.
      sparse_rate: the share by which the learning rate rises on large sparse graphs.
      penalty_power: how strongly the penalty follows the graph's statistics, from 0 to 1.
      offset, largest_offset: the logistic losses' margin at width 128, and at any width.
      rate_power: the rate and the first weights are multiplied by (128 / width) to this power,
        and the penalty is divided by the square of that.
      relation_rate: the relations' rate as a multiple, on dense graphs. It nears 1 on sparse ones.
      query_cost: the time to compute a query, in products of a vector and a square matrix.
      reciprocal_if_sparse: whether sparse graphs get reciprocal relations too.
      negatives_per_triple, correct_sampling, penalise_negatives, temperature: those settings.
      if_sparse: another recipe, for large graphs with few facts for each entity.
    """

    regulariser: str = "n3"
    learning_rate: float = 0.25
    sparse_rate: float = 1.4
    network_learning_rate: float = 1e-3
    init_scale: float = 1e-3
    dropout: float = 0.0
    width: float = 1.0
    negatives: float = 1.0
    time: float = 1.0
    penalty: float = 1.0
    penalty_power: float = 1.0
    offset: float = 0.0
    query_cost: float = 0.0
    rate_power: float = 0.0
    relation_rate: float = 1.0
    loss: str = "softmax"
    exact_every: int = 1
    reciprocal_if_sparse: bool = True
    negatives_per_triple: int = 0
    correct_sampling: bool = True
    penalise_negatives: bool = False
    if_sparse: "Recipe | None" = None
    largest_offset: float = float("inf")
    temperature: float = 1.0


def _largest(arrays: Any) -> Array:
    return max(jax.tree.leaves(arrays), key=np.size).ravel()


def _unchanged(row: Row) -> Row:
    return row


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A link predictor: score(h, r, t) = compare(query(h, r), candidate(t)).

    Every function here sees one example's rows, never ids or shards.

    Attributes:
      name: what the setting `model` and a saved run call it.
      query: from a head row and a relation row to what candidates are compared with. With a
        `network`, its output takes the place of the head row.
      compare: the comparison.
      entity, relation: from the width to a row's `Field`, or dict of them.
      candidate: prepares an entity's row for comparison.
      project: moves a prepared candidate by the relation. Needs `grouped`.
      view: a prepared candidate as the relation sees it, where the comparison does the projecting.
        Type gates use it; it must be linear in the candidate.
      invert: the relation row r' with score(h, r, t) = score(t, r', h), for training without
        reciprocal relations.
      relation_query: from a head and a tail to what relation rows are compared with, for
        relation prediction.
      network: from the width to a Flax Linen module, called as `module(heads, relations, noise)`
        on heads [G, K, ...] and relations [G, ...]. `noise` is None outside training.
      grouped: asks for batches made of same-relation chunks, when a relation holds a matrix.
      largest_group: the most triples in such a chunk.
      parts: real numbers per coordinate (2 if complex); the width must be a multiple.
      width_step: anything else that the width must be a multiple of.
      recipe: what the presets make of it.
      gating: set by `kgjax.gates.gated`: type gates, and how they join the score.
    """

    name: str
    query: Callable[[Row, Row], Any]
    compare: Comparison = dot
    entity: Callable[[int], Any] = vector
    relation: Callable[[int], Any] = vector
    candidate: Callable[[Row], Any] = _unchanged
    project: Callable[[Any, Row], Any] | None = None
    view: Callable[[Any, Row], Array] | None = None
    invert: Callable[[Row], Row] | None = None
    relation_query: Callable[[Row, Row], Any] | None = None
    network: Callable[[int], Any] | None = None
    grouped: bool = False
    largest_group: int = 64
    parts: int = 1
    width_step: int = 1
    recipe: Recipe = dataclasses.field(default_factory=Recipe)
    gating: Any = None

    @property
    def width_multiple(self) -> int:
        return math.lcm(self.parts, self.width_step)

    def embedding(self, entity: Row) -> Array:
        """The vector that `similar` compares: the largest array of the prepared candidate."""
        return _largest(self.candidate(entity))

    def seen_by(self, candidate: Any, relation: Row) -> Array:
        """A prepared candidate's vector, projected if the model projects."""
        move = self.view or self.project
        return _largest(move(candidate, relation) if move else candidate)

    def target(self, tail: Row, relation: Row) -> Any:
        """The tail as the comparison sees it."""
        candidate = self.candidate(tail)
        return self.project(candidate, relation) if self.project else candidate

    def __call__(self, head: Row, relation: Row, tail: Row) -> Array:
        """The score of one triple."""
        score = self.compare(self.query(head, relation), self.target(tail, relation))
        if gating := self.gating:
            return gating.compose(score, gating.head(head, relation), gating.logit(tail, relation))
        return score
