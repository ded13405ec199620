"""Type gates against values worked out on paper and NumPy brute force."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from helpers import FAST, family_graph, weights
from references import REFERENCES
from test_contract import DIM, batched, row

import kgjax
from kgjax import gates, losses
from kgjax.gates.slots import Slots
from kgjax.gates.wrapper import UNUSED
from kgjax.graph.embedding.choices import scorer_for
from kgjax.graph.embedding.presets import GraphStatistics, settings_for
from kgjax.graph.embedding.scorer import Params
from kgjax.graph.embedding.typing_loss import added_losses, pass_is_due
from kgjax.graph.embedding.typings.prototype_counts import automatic_counts
from kgjax.scores import MODELS
from kgjax.settings import check_choices
from kgjax.settings.embedding import MODEL_NAMES
from kgjax.settings.rules import refuse_unused

GRAPH = kgjax.load_graph(family_graph())
LOG3 = np.float32(np.log(3))  # sigmoid(log 3) = 3 / 4


def settings_of(**chosen):
    chosen = check_choices(chosen)[0]
    settings = settings_for(GraphStatistics.of(GRAPH.train), chosen | {"refit": False})
    refuse_unused(settings, chosen)
    return settings


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class TestFunctions(chex.TestCase):
    @chex.all_variants(with_pmap=False)
    def test_values_worked_out_on_paper(self):
        def check(function, expected, *arguments):
            found = self.variant(function)(*(np.array(a, "f") for a in arguments))
            np.testing.assert_allclose(found, expected, 1e-5)

        check(gates.max_softmax, 3 / 5, [0, LOG3, 0])
        check(gates.max_softmax, 1, [-7])
        check(gates.nearness, np.log(5), [0, LOG3, 0])
        check(gates.nearness, LOG3, [LOG3, UNUSED])
        check(gates.multiply_gates, 0.5 * -8 * 0.75, -8, 0, LOG3)
        check(gates.add_gates, 0.5 - 8 + 0.75, -8, 0, LOG3)
        check(gates.multiply_sigmoids, 0.5 * 0.25 * 0.75, -LOG3, 0, LOG3)
        check(gates.add_log_gate, -8 + np.log(0.75), -8, 0, LOG3)
        check(losses.hinge_calibration, 0.7, 0.9, 0.6)
        # (16 / 256)^(3/4) = 1 / 8; and past the cap the weight is 1.
        error = 11 + 1 - np.log(16)
        check(losses.cooccurrence, error**2 / 8, [1, 2], [3, 4], 1, 16, 256)
        check(losses.cooccurrence, error**2, [1, 2], [3, 4], 1, 16, 10)


def random_typed(**chosen):
    scorer, rng = scorer_for(settings_of(dim=DIM, **chosen), 2), np.random.default_rng(0)

    def table(fields, rows):
        return jax.tree.map(lambda f: rng.normal(size=(rows, *f.shape)).astype("f") / 2, fields)

    network = jax.tree.map(
        lambda like: rng.uniform(0.1, 0.5, like.shape).astype("f"),
        jax.eval_shape(scorer.initial_network, 0),
    )
    tables = table(scorer.model.entity(DIM), 7), table(scorer.model.relation(DIM), 4)
    return scorer, Params(*tables, *network)


def unit(x):
    return x / np.linalg.norm(x)


def off(x, normal):
    return x - x @ unit(normal) * unit(normal)


SEEN_AS = {
    "transh": lambda e, r: off(e, r["normal"]),
    "transr": lambda e, r: e @ r["matrix"],
    "transd": lambda e, r: e["vector"] + e["vector"] @ e["weights"] * r["direction"],
    "toruse": lambda e, r: np.concatenate([np.cos(e), np.sin(e)]),
    "conve": lambda e, r: e["vector"],
}


def check_scores(scorer, params, reference):
    exact = jax.tree.map(np.float64, params)
    expected = [
        [
            reference(row(exact.entities, h), row(exact.relations, h // 3), row(exact.entities, t))
            for t in range(7)
        ]
        for h in range(6)
    ]
    against_all, own = jax.jit(lambda params: batched(scorer, params))(params)
    np.testing.assert_allclose(against_all, expected, 5e-4, 5e-4)
    np.testing.assert_allclose(own, np.array(expected)[:, 6], 5e-4, 5e-4)


def base_score(name, params, h, r, t):
    network = params[2:] if MODELS[name].network else ()
    return REFERENCES[name](h["base"], r["base"], t["base"], *network)


def matches(name, entity, relation, side):
    seen = SEEN_AS.get(name, lambda e, r: e)(entity["base"], relation["base"])
    return relation["slots"]["vectors"][side] @ seen + relation["slots"]["offsets"][side]


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_prototypes_over_every_model_match_brute_force(name):
    scorer, params = random_typed(model=name, typing="prototype", prototypes=3)

    def reference(h, r, t):
        gate = sigmoid(np.log(np.exp(matches(name, t, r, 0)).sum()))
        return base_score(name, params, h, r, t) + np.log(gate)

    check_scores(scorer, params, reference)


@pytest.mark.parametrize(
    ("name", "alpha", "join"),
    [("distmult", 4, np.prod), ("transr", -4, np.prod), ("rotate", 4, np.sum)],
)
def test_the_paper_preset_scores_by_eq_4_4(name, alpha, join):
    scorer, params = random_typed(model=name, typing="prototype", preset="paper")

    def reference(h, r, t):
        both = (np.exp(matches(name, e, r, side)) for e, side in ((h, 1), (t, 0)))
        head, tail = (sigmoid(alpha * x.max() / x.sum()) for x in both)
        if name == "rotate":
            turned = (h["base"][: DIM // 2] + 1j * h["base"][DIM // 2 :]) * np.exp(1j * r["base"])
            distance = np.linalg.norm(np.concatenate([turned.real, turned.imag]) - t["base"])
            return 20 * join([head, -distance, tail])
        return 20 * join([head, base_score(name, params, h, r, t), tail])

    check_scores(scorer, params, reference)
    h, r, t = row(params.entities, 0), row(params.relations, 0), row(params.entities, 1)
    turned = jax.jit(lambda r: scorer.model(t, scorer.model.invert(r), h))(r)
    np.testing.assert_allclose(20 * turned, reference(h, r, t), 1e-3)


@pytest.mark.parametrize(
    ("typing", "more"),
    [("separate", {}), ("separate", {"unit_types": False}), ("cooccurrence", {})],
)
def test_the_paper_preset_scores_by_eqs_2_6_and_3_11(typing, more):
    scorer, params = random_typed(model="complex", typing=typing, preset="paper", **more)
    scaled = np.asarray if more else unit

    def gate(entity, relation, side):
        vector, offset = (relation["slots"][name][side, 0] for name in ("vectors", "offsets"))
        if typing == "separate":
            return sigmoid(scaled(entity["type"]["vector"]) @ scaled(vector) + offset)
        return sigmoid(entity["base"] @ vector + offset)

    def reference(h, r, t):
        return 20 * gate(h, r, 1) * sigmoid(base_score("complex", params, h, r, t)) * gate(t, r, 0)

    check_scores(scorer, params, reference)


def test_autoeter_matches_brute_force():
    def reference(h, r, t):
        head, tail = (off(e["base"], r["normal"]) for e in (h, t))
        gap = off(h["type"] - t["type"], r["type_normal"]) + r["type_shift"]
        return REFERENCES["rotate"](head, r["base"], tail) - 0.1 * np.abs(gap).sum()

    check_scores(*random_typed(typing="autoeter"), reference)


def test_sampled_pairs_estimate_the_sum_over_the_cooccurrence_matrix():
    rng = np.random.default_rng(0)
    triples = np.column_stack(
        [rng.zipf(1.6, 150) % 30, rng.integers(3, size=150), rng.integers(30, size=150)]
    )
    counts = np.zeros((30, 6))
    np.add.at(counts, (triples[:, 0], triples[:, 1]), 1)
    np.add.at(counts, (triples[:, 2], triples[:, 1] + 3), 1)
    dense, terms = counts @ counts.T, rng.random((30, 30))
    pairs, found, importance = Slots(triples, 3).draw_pairs(rng, 200_000)
    np.testing.assert_array_equal(found, dense[tuple(pairs.T)])
    estimate = importance @ (np.log(found + 1) * terms[tuple(pairs.T)])
    assert estimate == pytest.approx(np.sum(np.log(dense + 1) * terms), rel=0.01)


def test_an_added_loss_is_used_in_the_first_of_every_few_epochs():
    settings = settings_of(
        typing="prototype", calibration_every=3, calibration_weight=0.5, batch_size=1
    )
    [extra] = added_losses(scorer_for(settings, 3), settings, GRAPH.train, 2)
    assert list(map(extra.schedule, range(12))) == [1, 1, 0, 0, 0, 0] * 2


def test_an_own_pass_follows_the_call_that_completes_such_an_epoch():
    calls = [range(start, start + 4) for start in range(0, 80, 4)]
    assert [call.stop for call in calls if pass_is_due(call, 10, 3)] == [12, 40, 72]


def mixed_owners():
    """People, firms and states all own things, and each kind has a fact of its own."""
    kinds = {"person": "born in", "firm": "listed in", "state": "governed from"}
    facts = []
    for number in range(120):
        kind = list(kinds)[number % 3]
        facts += [(f"{kind}{number}", kinds[kind], f"town{number % 7}")]
        facts += [(f"{kind}{number}", "owns", f"thing{(number + k) % 40}") for k in (0, 1)]
    return kgjax.load_graph(facts, valid=[("firm1", "owns", "thing9")])


def test_automatic_counts_find_the_kinds_in_a_slot():
    graph = mixed_owners()
    counts = automatic_counts(Slots(graph.train, 4)).reshape(2, 4)
    owns, born = graph.relations.lookup(["owns", "born in"])
    assert (counts[1, owns], counts[0, owns], counts[1, born]) == (3, 1, 1)


def test_types_lists_each_slots_own_number_of_prototypes_with_its_own_entities(tmp_path):
    counts = {"owns": ["auto", 2], "*": 1}
    chosen = {"typing": "prototype", "prototypes": counts, "reciprocal": False, "refit": False}
    model = kgjax.train(mixed_owners(), **FAST | chosen, out=tmp_path / "run")
    rows = kgjax.load(tmp_path / "run", devices=2).types(top=500).to_list()
    assert rows == model.types(top=500).to_list()

    def of(relation, side, column):
        return {r[column] for r in rows if (r["relation"], r["side"]) == (relation, side)} - {None}

    assert of("owns", "head", "prototype") == {1, 2, 3}
    assert of("owns", "tail", "prototype") == {1, 2}
    assert of("born in", "head", "share") == {1}
    assert {label[:6] for label in of("born in", "head", "entity")} == {"person"}
    assert {label[:5] for label in of("owns", "tail", "entity")} == {"thing"}


@pytest.mark.parametrize(
    "chosen",
    [
        {"typing": "separate", "model": "transe"},
        {"typing": "autoeter"},
        {"typing": "cooccurrence", "pretrain": "metagraph", "cluster_share": 0.5},
        {"typing": "prototype", "model": "tucker", "network_learning_rate": 1e-5},
        {"typing": "prototype", "calibration_rate": 0.05, "epochs": 1, "negatives_per_triple": 9},
    ],
    ids=lambda chosen: chosen["typing"],
)
def test_each_typing_learns_alike_on_one_shard_and_three(chosen):
    settings = FAST | {"epochs": 0.4, "damping": 1.0, "init_scale": 0.3, "refit": False}
    settings |= chosen
    one, three = (kgjax.train(GRAPH, **settings | {"devices": n}) for n in (1, 3))
    chex.assert_trees_all_close(weights(three), weights(one), rtol=2e-3, atol=5e-4)
    assert three.metrics["test"]["mrr"] == pytest.approx(one.metrics["test"]["mrr"], abs=5e-3)


def test_the_cooccurrence_loss_estimates_eq_3_9():
    settings = settings_of(typing="cooccurrence", dim=4, batch_size=400_000, cooccurrence_cap=99)
    [extra] = added_losses(scorer_for(settings, 3), settings, GRAPH.train, 1)
    rng, slots = np.random.default_rng(0), Slots(GRAPH.train, 3)
    vectors, biases = rng.normal(size=(101, 4)), rng.normal(size=101)
    pairs, _, data = extra.needs(rng)
    found = extra.loss({"base": vectors[pairs], "type": {"bias": biases[pairs]}}, None, data)
    dense = (slots.counts @ slots.counts.T).toarray()
    errors = vectors @ vectors.T + biases + biases[:, None] - np.log(dense.clip(1))
    expected = np.sum(np.minimum(dense / 99, 1) ** 0.75 * errors**2)
    assert found * slots.pairs == pytest.approx(expected, rel=0.02)


def test_a_users_own_gate_trains():
    gate = gates.Gate("nearest only", lambda found: found.max(), prototypes=2)
    model = kgjax.train(GRAPH, typing=gate, **FAST | {"epochs": 20})
    assert model.metrics["test"]["hits@3"] > 0.8
    with pytest.raises(kgjax.UserError, match="built-in"):
        gates.register_gate(dataclasses.replace(gate, name="prototype"))


@pytest.mark.parametrize(
    ("chosen", "reason"),
    [
        ({"typing": "autoeter", "model": "complex"}, "defined on RotatE"),
        ({"typing": "proto"}, "Choose --typing from: none, separate"),
        ({"prototypes": 3}, "does nothing with --typing=none"),
        ({"levels": 2}, "does nothing with --pretrain=none"),
        ({"composition": "sum"}, "does nothing with --typing=none"),
        ({"margin": 2}, "does nothing with --loss=softmax"),
        ({"temperature": 2, "loss": "margin"}, "give --loss=self_adversarial"),
        ({"network_learning_rate": 0.1}, "does nothing with --model=complex"),
        ({"typing": "separate", "calibration_every": 2}, "does nothing with --typing=separate"),
        ({"typing": "prototype", "calibration_weight": 1, "calibration_rate": 1}, "does nothing"),
        ({"model": "transe", "regulariser": "n3"}, "does nothing with --penalty=0"),
        ({"norm": "l2"}, "give --model=rotate"),
        ({"typing": "prototype", "prototypes": 0}, "must be auto, a count"),
        ({"typing": "prototype", "prototypes": 1, "preset": "paper"}, "always 1"),
        ({"typing": "prototype", "model": "transe", "composition": "product"}, "worse type"),
        ({"typing": "separate", "model": "transe", "composition": "product"}, "worse type"),
        ({"typing": "prototype", "gate_scale": -1}, "worse type"),
    ],
)
def test_senseless_combinations_are_refused(chosen, reason):
    with pytest.raises(kgjax.UserError, match=reason):
        settings_of(**chosen)


def test_a_plain_run_has_no_types(model):
    with pytest.raises(kgjax.UserError, match="--typing=prototype"):
        model.types()
