import math

import chex
import jax
import numpy as np
import pytest

from kgjax import losses

NEGATIVES = np.array([0.0, 2.0, -np.inf], "f")


def softplus(x):
    return math.log(1 + math.exp(x))


class TestValues(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    def test_losses(self):
        e, weight = math.e, 1 / (1 + math.e**2)
        expected = {
            losses.softmax: math.log(e + 1 + e**2) - 1,
            losses.margin_ranking: (0 + 2) / 2,
            losses.logistic: softplus(-1) + (softplus(0) + softplus(2)) / 2,
            losses.self_adversarial: softplus(-1)
            + weight * softplus(0)
            + (1 - weight) * softplus(2),
        }
        for loss, value in expected.items():
            np.testing.assert_allclose(self.variant(loss)(np.float32(1), NEGATIVES), value, 1e-6)

    @chex.all_variants(with_pmap=False)
    def test_regularisers(self):
        x = np.array([3, 0, -4, 1], "f")
        assert self.variant(losses.n3)(x) == 27 + 64 + 1
        assert self.variant(lambda x: losses.n3(x, 2))(x) == 125 + 1  # |3 - 4i| and |i|
        assert self.variant(losses.l2)(x) == 26
        assert self.variant(losses.dura)(x, 2 * x) == 26 + 104


@pytest.mark.parametrize("seed", range(5))
def test_the_softmax_gradient_is_the_probabilities_less_the_answer(seed):
    scores = np.random.default_rng(seed).normal(size=9) * 8 + 500
    probabilities = np.exp(scores - 500) / np.exp(scores - 500).sum()
    positive, negatives = jax.grad(losses.softmax, (0, 1))(scores[0], scores[1:])
    np.testing.assert_allclose([positive + 1, *negatives], probabilities, atol=1e-4)


def test_a_hopeless_answer_still_has_its_gradient():
    positive, negatives = jax.grad(losses.softmax, (0, 1))(0.0, np.array([1000.0, 0], "f"))
    np.testing.assert_allclose([positive, *negatives], [-1, 1, 0], atol=1e-5)


@pytest.mark.parametrize(
    "loss", [losses.softmax, losses.margin_ranking, losses.logistic, losses.self_adversarial]
)
@pytest.mark.parametrize("negatives", [NEGATIVES, NEGATIVES[2:]])
def test_candidates_that_do_not_count_have_no_gradient(loss, negatives):
    value, (positive, wrong) = jax.value_and_grad(loss, (0, 1))(1.0, negatives)
    chex.assert_tree_all_finite((value, positive, wrong))
    assert wrong[-1] == 0


def test_the_n3_gradient_is_three_times_the_modulus_times_the_value():
    gradient = jax.grad(lambda x: losses.n3(x, 2))(np.array([3, 0, -4, 0], "f"))
    np.testing.assert_allclose(gradient, [45, 0, -60, 0])
