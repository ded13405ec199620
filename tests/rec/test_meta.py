"""Generated weights and the inner loop against finite differences; what every network must do."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shops import histories, training_of

from kgjax.rec import generate, inner_loop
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
    scoring, test = training.scoring(chosen["model"]), training.split.test
    chance = measure(lambda given: np.zeros((len(given), 200)), test)["warm"]["ndcg@10"]
    assert measure(scoring, test)["warm"]["ndcg@10"] > 2 * chance
    warm = training.split.train.warm
    users = warm[:2], warm[5:6], warm[20:]
    together = scoring(histories(*users))
    np.testing.assert_allclose(scoring(histories(*users[::-1]))[::-1], together, atol=1e-4)
    assert np.abs(together[0] - together[1]).max() > 1e-3


def test_four_devices_learn_as_one():
    def learnt(**resources):
        training = training_of(model="hyperrs", steps=5, validate_every=5, **resources)
        training.fit_network()
        return training.fitted("hyperrs", training.split.train)

    one = learnt(devices=1)
    chex.assert_trees_all_close(learnt(devices=4), one, atol=2e-4)
    chex.assert_trees_all_close(learnt(devices=2, spmd="pmap"), one, atol=2e-4)
