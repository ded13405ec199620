"""What a meta-learner is. Its functions see one user's encoded items, never ids."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from kgjax.losses import softmax
from kgjax.rec.settings import RecSettings


class Task(NamedTuple):
    """What is known of one user."""

    support: Array  # [S, ...] their items, in order
    real: Array  # [S], false for padding, which comes last
    others: Array  # [N, ...] items drawn at random
    unseen: Array  # [N], false for one that is in the support set


def task_of(items: Array, support: Array, real: Array, others: Array) -> Task:
    """From places among the encoded `items`."""
    return Task(items[support], real, items[others], absent(others, support, real))


def absent(places: Array, support: Array, real: Array) -> Array:
    """Which of these places the support set does not hold."""
    return ~jnp.any((places[:, None] == support) & real, axis=1)


@dataclasses.dataclass(frozen=True)
class Method:
    """Adapts to a user, then scores items for them."""

    settings: RecSettings
    fields: int

    #: Whether it is given an item as a vector for each attribute, without the id.
    by_field = False
    #: Whether scoring is a dot product, so that training can afford every item as a candidate.
    wide = False

    def init(self, key: Array) -> Any:
        raise NotImplementedError

    def adapt(self, params: Any, task: Task) -> Any:
        """The user: whatever `score` needs."""
        raise NotImplementedError

    def score(self, params: Any, user: Any, item: Array) -> Array:
        raise NotImplementedError

    def loss(self, positive: Array, negatives: Array) -> Array:
        """Of one query item against other items, where -inf marks one that does not count."""
        return softmax(positive, negatives)

    def objective(self, params: Any, task: Task, loss: Callable[[Any], Array], key: Array) -> Array:
        """One episode's share of training, given the query `loss` of an adapted user."""
        return loss(self.adapt(params, task))

    def scores(self, params: Any, user: Any, items: Array) -> Array:
        return jax.vmap(self.score, (None, None, 0))(params, user, items)

    def support_loss(self, params: Any, user: Any, task: Task) -> Array:
        """The method's loss with the support set as the query."""
        others = jnp.where(task.unseen, self.scores(params, user, task.others), -jnp.inf)
        losses = jax.vmap(self.loss, (0, None))(self.scores(params, user, task.support), others)
        return masked_mean(losses, task.real)


def masked_mean(values: Array, real: Array) -> Array:
    """Over the first axis; 0 where nothing is real."""
    return real.astype(values.dtype) @ values / jnp.maximum(real.sum(), 1)
