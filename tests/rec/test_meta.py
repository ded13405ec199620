"""Generated weights and the inner loop against finite differences; what every network must do."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from shops import SHOP, SMALL, histories, training_of

import kgjax
from kgjax.rec import HyperRS, MetaLearner, PrintedHyperRS, Task, generate, inner_loop
from kgjax.rec.metrics import measure

LIKE = {"bias": np.zeros(2), "kernel": np.zeros((3, 2))}


class TestFunctions(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    def test_generated_weights_worked_out_on_paper(self):
        layer = {"kernel": np.float32([np.arange(8), np.ones(8)]), "bias": np.full(8, -4, "f")}
        found = self.variant(lambda h, u: generate(h, u, LIKE, jax.nn.relu))(
            layer, np.float32([2, 1])
        )
        np.testing.assert_allclose(found["bias"], [0, 0])
        np.testing.assert_allclose(found["kernel"], [[1, 3], [5, 7], [9, 11]])

    @chex.all_variants(with_pmap=False)
    def test_the_inner_loop_worked_out_on_paper(self):
        # Each step on (w - x)^2 at rate 1/4 halves the gap: 8, then 4 on the way to 0, then 3.
        def adapted(start, second_order):
            return inner_loop(
                lambda w, x: (w - x) ** 2, start, np.float32([0, 2]), 0.25, second_order
            )

        for second_order, slope in ((True, 0.25), (False, 1.0)):
            both = self.variant(jax.value_and_grad(lambda w, s=second_order: adapted(w, s)))
            np.testing.assert_allclose(both(np.float32(8)), (3, slope))


def test_the_gradient_through_generation_and_adaptation_equals_finite_differences():
    rng = np.random.default_rng(0)
    support, query = rng.normal(size=(2, 4, 3))

    def error(kernel, interest, items):
        weights = generate({"kernel": kernel, "bias": 0.1}, interest, LIKE, jnp.tanh)
        return jnp.mean((jnp.tanh(items @ weights["kernel"] + weights["bias"]) - 1) ** 2)

    def outer(kernel):
        interest = inner_loop(lambda u, item: error(kernel, u, item), jnp.ones(2), support, 0.3)
        return error(kernel, interest, query)

    with jax.enable_x64():
        kernel, steps = rng.normal(size=(2, 8)), 1e-6 * np.eye(16).reshape(16, 2, 8)
        values = jax.jit(jax.vmap(outer))
        differences = (values(kernel + steps) - values(kernel - steps)) / 2e-6
        np.testing.assert_allclose(jax.jit(jax.grad(outer))(kernel).ravel(), differences, atol=1e-7)


@pytest.mark.parametrize(
    "chosen",
    [
        {"model": "hyperrs", "second_order": False},
        {"model": "hyperrs", "preset": "paper", "query": 0, "dim": 8, "learning_rate": 0.01},
        {"model": "melu"},
        {"model": "s2meta", "inner_steps": 6, "batch_size": 16},
        {"model": "metatl"},
        {"model": "mecos"},
    ],
    ids=lambda chosen: chosen.get("preset", chosen["model"]),
)
def test_every_network_learns_and_adapts_to_each_user_alone(chosen):
    training = training_of(**{"steps": 150, "validate_every": 150, "learning_rate": 0.02} | chosen)
    training.fit_network()
    log, test = training.splits.test[:2]
    scoring = training.sources([chosen["model"]], log)[chosen["model"]].scores
    chance = measure(lambda given: np.zeros((len(given), 200)), test)["warm"]["ndcg@10"]
    assert measure(scoring, test)["warm"]["ndcg@10"] > 2 * chance
    warm = log.warm
    users = warm[:2], warm[5:6], warm[20:]
    together = scoring(histories(*users))
    np.testing.assert_allclose(scoring(histories(*users[::-1]))[::-1], together, atol=1e-4)
    assert np.abs(together[0] - together[1]).max() > 1e-3


def test_the_inner_loop_with_adam_has_finite_derivatives_where_a_gradient_is_zero():
    def outer(start):
        steps = jnp.arange(3)
        adapted = inner_loop(lambda w, _: w[0] ** 4, start, steps, 0.1, True, optax.scale_by_adam())
        return jnp.sum(adapted**3)

    # The second weight never moves, so its derivatives are those of w^3.
    start = jnp.array([1.0, 2.0])
    first, second = jax.grad(outer)(start), jax.jacrev(jax.grad(outer))(start)
    chex.assert_tree_all_finite((first, second))
    np.testing.assert_allclose([first[1], second[1, 1]], [12, 12], rtol=1e-5)


def test_a_batch_is_refused_where_one_user_is_meant():
    with pytest.raises(AssertionError):
        generate({"kernel": np.zeros((4, 8))}, np.zeros((2, 2)), LIKE)
    with pytest.raises(AssertionError):
        inner_loop(lambda w, x: w.sum(), np.zeros(2), np.zeros(3), np.ones(2))


def test_users_get_their_own_embedding_and_attribute_weights():
    def settings(preset):
        return training_of(model="hyperrs", preset=preset, dim=4).record.settings

    items = jax.random.normal(jax.random.key(0), (2, 6, 3, 4))  # users, items, attributes, width
    real = jnp.ones(3, bool)
    printed, ours = PrintedHyperRS(settings("paper"), 3), HyperRS(settings("default"), 3)

    def both(own):
        task = Task(own[:3], real, own[3:], real, own[:3])
        summed = task._replace(support=own[:3].sum(axis=1), others=own[3:].sum(axis=1))
        return (
            printed.adapt(printed.init(jax.random.key(1)), task)["user"],
            ours.attribute_weights(ours.init(jax.random.key(1)), summed),
        )

    for first, second in jax.jit(jax.vmap(both))(items):
        assert np.abs(first - second).max() > 0.01


class Mean(MetaLearner):
    wide = True

    def init(self, key):
        return [jnp.ones(self.settings.dim), ()]

    def adapt(self, params, task):
        return task.real @ task.support * params[0]

    def score(self, params, user, item):
        return user @ item


def test_a_users_own_meta_learner_trains_saves_and_must_be_given_again(tmp_path):
    chosen = SMALL | {"learning_rate": 0.03}
    model = kgjax.rec.train(*SHOP, model=Mean, out=tmp_path, **chosen)
    found = model.evaluate()
    assert found["warm"]["ndcg@10"] > 1.5 * found["baselines"]["popular"]["warm"]["ndcg@10"]
    assert kgjax.rec.load(tmp_path, model=Mean).recommend(["item-3"]) == model.recommend(["item-3"])
    for wrong in (None, HyperRS):
        with pytest.raises(kgjax.UserError, match="your own class Mean"):
            kgjax.rec.load(tmp_path, model=wrong)


def test_four_devices_learn_as_one():
    def learnt(**resources):
        training = training_of(model="hyperrs", steps=5, validate_every=5, **resources)
        training.fit_network()
        return training.arrays_for(["hyperrs"], training.splits.valid.train)

    one = learnt(devices=1)
    chex.assert_trees_all_close(learnt(devices=4), one, atol=2e-4)
    chex.assert_trees_all_close(learnt(devices=2, spmd="pmap"), one, atol=2e-4)
