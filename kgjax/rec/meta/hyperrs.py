"""HyperRS (Lu 2023, chapter 5): a hypernetwork generates each user's own recommender."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree

from kgjax.meta import (
    attention,
    dense,
    generate,
    inner_loop,
    mlp,
    new_layer,
    new_mlp,
)
from kgjax.rec.meta.encoder import MOST_FIELDS
from kgjax.rec.meta.learner import MetaLearner, Task, masked_mean

_USER_RATE = 30.0


class HyperRS(MetaLearner):
    """kgjax's form. The generated recommender is one layer, so a catalogue is one product.

    The user is g(u* + sum_x a_x e_x), where g is the hypernetwork (eqs 5.8 and 5.9), u* starts as
    the mean of the support set, e_x is that set's mean embedding of attribute x, and a_x is the
    user's weight for that attribute, which starts from how alike their items are in it. The inner
    loop moves u* and a. Where order matters, the means favour recent items, and g sees the last.

    Reference: Lu (2023), chapter 5.
    """

    wide = True

    def init(self, key: Array) -> Any:
        dim, keys = self.settings.dim, jax.random.split(key, 3)
        hypernetwork = new_layer(keys[0], 3 * dim, dim, gain=0.3)
        hypernetwork["kernel"] += jnp.eye(3 * dim, dim) / 2
        order = {
            "recency": -jnp.log1p(jnp.arange(self.settings.support) / 2),
            "last": jnp.zeros((dim, dim)),
        }
        return (order if self.ordered else {}) | {
            "attention": jnp.zeros(dim),
            "basis": new_layer(keys[1], 2 * dim + 1, 2 * dim),
            "hypernetwork": hypernetwork,
            "log_rate": jnp.log(jnp.float32(self.settings.inner_rate)),
            "attributes": {
                "bias": jnp.zeros(MOST_FIELDS),
                "gain": jnp.zeros(MOST_FIELDS),
                "scale": jnp.ones(()),
            },
        }

    def adapt(self, params: Any, task: Task) -> Array:
        return self._adapted(params, task)[0]

    def attribute_weights(self, params: Any, task: Task) -> Array:
        """[F]: how much each attribute of the user's items counts, where 1 is unchanged."""
        return 1 + self._adapted(params, task)[1]

    def _adapted(self, params: Any, task: Task) -> tuple[Array, Array]:
        chex.assert_shape(task.support, (len(task.real), self.settings.dim))
        chex.assert_shape(task.attributes, (len(task.real), self.fields, self.settings.dim))
        count, shares = task.real.sum(), self._shares(params, task.real)
        size, own = count**0.5, params["attributes"]
        attended = attention(params["attention"], task.support, task.real) * size
        if self.ordered:
            attended += task.support[count - 1] @ params["last"]
        context = jnp.append(attended, jnp.log1p(count))
        means = jnp.tensordot(shares, task.attributes, 1)
        alike = (means**2).sum(axis=1) / (shares @ (task.attributes**2).sum(axis=2) + 1e-6)

        def recommender(local: tuple[Array, Array]) -> Array:
            interests = local[0] + size * own["scale"] * local[1] @ means
            mixed = jax.nn.gelu(dense(params["basis"], jnp.concatenate([interests, context])))
            return generate(params["hypernetwork"], jnp.concatenate([interests, mixed]), interests)

        weights = own["bias"][: self.fields] + own["gain"][: self.fields] * (size * alike - 1)
        local = inner_loop(
            lambda local, _: self.support_loss(params, recommender(local), task),
            (size * shares @ task.support, weights),
            jnp.arange(self.settings.inner_steps),
            jnp.exp(params["log_rate"]),
            self.settings.second_order,
        )
        return recommender(local), own["scale"] * local[1]

    def _shares(self, params: Any, real: Array) -> Array:
        """Each support item's share of the mean."""
        steps_ago = (real.sum() - 1 - jnp.arange(len(real))).clip(0)
        logits = params["recency"][steps_ago] if self.ordered else jnp.zeros(len(real))
        return jax.nn.softmax(logits, where=real)

    def score(self, params: Any, user: Array, item: Array) -> Array:
        return user @ item


class PrintedHyperRS(MetaLearner):
    """Eqs 5.1 to 5.9 and Algorithm 5.1. An item is its attributes' embeddings [F, D].

    Each user's u, u* and generated weights start from shared values, and Adam adapts all three.

    Reference: Lu (2023), chapter 5.
    """

    by_field = True

    def init(self, key: Array) -> Any:
        dim, keys = self.settings.dim, jax.random.split(key, 5)
        start = ravel_pytree(self._recommender(keys[0]))[0]
        # The bias is an ordinary network, or generated weights would start at any scale.
        hypernetwork = new_layer(keys[1], 2 * dim, start.size, gain=0.01) | {"bias": start}
        return {
            "user": jax.random.normal(keys[2], (dim,)) / dim**0.5,
            # A multiple of the inner rate. The generated weights collapse at one that moves u.
            "user_rate": jnp.float32(_USER_RATE),
            "interests": jax.random.normal(keys[3], (dim,)),
            "basis": new_layer(keys[4], dim, 2 * dim)["kernel"],
            "hypernetwork": hypernetwork,
        }

    def _recommender(self, key: Array) -> Any:
        dim, keys = self.settings.dim, jax.random.split(key, 3)
        head = new_mlp(keys[2], (2 * dim, dim, dim // 2 + 1, dim // 4 + 1, 1))
        del head["3"]["bias"]
        layers = {
            "fields": jax.vmap(lambda k: new_layer(k, dim, dim))(
                jax.random.split(keys[0], self.fields)
            ),
            "item": new_layer(keys[1], self.fields * dim, dim),
            "head": head,
        }
        # The activation switches off the negative weights, so the rest add up rather than cancel.
        return jax.tree.map(lambda array: array / 2, layers)

    def adapt(self, params: Any, task: Task) -> Any:
        """The user's network, and under "user" their embedding u."""
        import optax

        like = jax.eval_shape(self._recommender, jax.random.key(0))

        def recommender(local: tuple[Array, Array, Any]) -> Any:
            interests, shift, steps = local
            interest = interests @ params["basis"]
            weights = generate(params["hypernetwork"], interest, like, jax.nn.leaky_relu)
            user = params["user"] + lax.stop_gradient(params["user_rate"]) * shift
            return jax.tree.map(jnp.add, weights, steps) | {"user": user}

        def loss(local: tuple[Array, Array, Any], example: tuple[Array, ...]) -> Array:
            liked, real, other, unseen = example
            scores = self.scores(params, recommender(local), jnp.stack([liked, other]))
            return real * self.chosen_loss(scores[0], jnp.where(unseen, scores[1:], -jnp.inf))

        turns = jnp.arange(self.settings.inner_steps * len(task.real))
        own, other = turns % len(task.real), turns % len(task.unseen)
        local = inner_loop(
            loss,
            (params["interests"], *jax.tree.map(jnp.zeros_like, (params["user"], like))),
            (task.support[own], task.real[own], task.others[other], task.unseen[other]),
            self.settings.inner_rate,
            self.settings.second_order,
            optax.scale_by_adam(eps_root=1e-12),
        )
        return recommender(local)

    def score(self, params: Any, user: Any, item: Array) -> Array:
        chex.assert_shape(item, (self.fields, self.settings.dim))
        contents = jax.nn.leaky_relu(jax.vmap(dense)(user["fields"], item))
        embedding = jax.nn.leaky_relu(dense(user["item"], contents.ravel()))
        embedding += attention(user["user"], item)
        return mlp(user["head"], jnp.concatenate([embedding, user["user"]]))[0]

    def loss(self, positive: Array, negatives: Array) -> Array:
        """Eq 5.7, with target 1 for the user's item and 0 for the sampled ones."""
        counted = negatives > -jnp.inf
        return (positive - 1) ** 2 + masked_mean(jnp.where(counted, negatives, 0) ** 2, counted)
