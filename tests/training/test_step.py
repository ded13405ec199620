"""The sparse, sharded step against a dense one written out plainly."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import family_graph

import kgjax
from kgjax.data import degrees
from kgjax.engine.sharding.layout import WHOLE, Layout, find_mesh
from kgjax.engine.sharding.runners import RUNNERS
from kgjax.graph.embedding.batches import BATCH_SPECS, NO_ROW, Batcher, Frozen
from kgjax.graph.embedding.choices import scorer_for
from kgjax.graph.embedding.objective import Objective
from kgjax.graph.embedding.optimisers import adam
from kgjax.graph.embedding.presets import GraphStatistics, settings_for
from kgjax.graph.embedding.scorer import PARAM_SPECS
from kgjax.graph.embedding.state import initial_params, initial_state, state_template
from kgjax.graph.embedding.step import compile_steps, gradients
from kgjax.losses import softmax
from kgjax.scores.groups import take

# Ids spread over 501 rows, so that each of four shards owns some and the last is part padding.
ENTITIES = 501
TRAIN = kgjax.load_graph(family_graph()).train * np.array([5, 1, 5], np.int32)
CHOSEN = {"dim": 8, "batch_size": 30, "negatives": 20, "penalty": 0.05, "relation_weight": 0.5}
CHOSEN |= {"init_scale": 0.5, "precision": "float32", "learning_rate": 0.1, "damping": 0.01}
CHOSEN |= {"dropout": 0.0, "refit": False}
PULL = kgjax.ExtraLoss(
    needs=lambda rng: kgjax.Needs(rng.integers(ENTITIES, size=(5, 2)), rng.integers(3, size=5)),
    loss=lambda pairs, relations, _: jnp.sum((pairs[:, 0] - pairs[:, 1] + relations) ** 2),
    schedule=lambda step: 0.3 * (step % 2 == 0),
)


class Setup:
    def __init__(self, devices=1, entities=ENTITIES, frozen=None, **chosen):
        self.settings = settings_for(GraphStatistics.of(TRAIN), CHOSEN | chosen)
        self.scorer = scorer_for(self.settings, 3)
        model = self.scorer.model
        self.layout = Layout(find_mesh(devices), entities)
        self.parts = self.scorer, self.layout, self.settings
        chunk = self.settings.batch_size // 2 if model.grouped else 1
        extra = [PULL] if model.name == "complex" else []
        self.batcher = Batcher.of(TRAIN, degrees(TRAIN), chunk, self.parts, extra, frozen)
        self.sampler = self.batcher.sampler
        self.objective = Objective(self.scorer, self.settings, softmax, self.batcher.extra_losses)

    def state(self):
        return initial_state(initial_params(*self.parts), *self.parts)

    def run(self, steps, spmd="shard_map"):
        inputs = self.batcher.batches(0, steps, steps + 2), np.int32(steps)
        inputs = self.layout.place((BATCH_SPECS, WHOLE), inputs)
        state, _ = compile_steps(self.objective, self.layout, spmd)(self.state(), *inputs)
        return np.asarray(state.params.entities)[:ENTITIES], jax.device_get(state.params.relations)

    def lowered(self):
        batches = self.layout.template(BATCH_SPECS, self.batcher.batches(0, 2, 2))
        inputs = state_template(*self.parts), batches, np.int32(2)
        return compile_steps(self.objective, self.layout), inputs


def dense_gradients(setup, tables, step):
    draw = jax.tree.map(lambda array: array[0], setup.sampler.draw(step, step + 1))
    pull = jax.tree.map(lambda array: array[0], setup.batcher.batches(step, step + 1, 1))
    pairs, pulled = pull.entities.ids.extras[0], pull.relations.ids.extras[0]
    triples = draw.triples[draw.real]
    h, r, t = np.concatenate([triples, triples[:, ::-1] + [0, 3, 0]]).T

    def loss(entities, relations):
        e, w = (x[:, :4] + 1j * x[:, 4:] for x in (entities, relations))
        scores = jnp.einsum("bd,bd,nd->bn", e[h], w[r], e.conj()).real
        own = scores[np.arange(len(h)), t]
        sampled = scores[:, draw.candidates] - draw.log_inclusion
        sampled = jnp.where(draw.candidates == t[:, None], -jnp.inf, sampled)
        total = jnp.sum(jax.nn.logsumexp(jnp.column_stack([own, sampled]), 1) - own)
        by_relation = jnp.einsum("bd,rd,bd->br", e[h], w, e[t].conj()).real
        total += 0.5 * 2 * jnp.sum((jax.nn.logsumexp(by_relation, 1) - own) * (r // 3 == step % 2))
        total += 0.05 * sum(jnp.sum(jnp.abs(x) ** 3) for x in (e[h], w[r], e[t]))
        return total + PULL.schedule(step) * PULL.loss(entities[pairs], relations[pulled], ())

    return jax.device_get(jax.jit(jax.grad(loss, (0, 1)))(*tables))


def first_tables():
    params = jax.device_get(Setup().state().params)
    return params.entities[:ENTITIES], params.relations


RUNS = [(1, "shard_map"), (4, "shard_map"), (1, "pmap"), (4, "pmap")]


@pytest.mark.parametrize(("devices", "spmd"), RUNS)
def test_raw_gradients_equal_dense_ones(devices, spmd):
    setup = Setup(devices)
    batches = setup.batcher.batches(0, 1, 1)
    ids = batches.entities.ids.own
    assert len(np.unique(ids)) < ids.size  # there are duplicates

    def body(params, batches):
        return gradients(setup.objective, params, take(batches, 0))[1]

    run = RUNNERS[spmd](body, setup.layout, (PARAM_SPECS, BATCH_SPECS), WHOLE)
    found = jax.device_get(run(setup.state().params, setup.layout.place(BATCH_SPECS, batches)))
    expected = dense_gradients(setup, first_tables(), 0)
    for rows, access, dense in zip(found[:2], batches[:2], expected, strict=True):
        used = access.distinct[0] != NO_ROW
        summed = np.zeros_like(dense)
        summed[access.distinct[0, used]] = rows[used]
        np.testing.assert_allclose(summed, dense, rtol=1e-4, atol=1e-4)


def test_every_third_step_is_exact_and_the_others_use_the_stand_in():
    def losses(every):
        setup = Setup(model="rotate", relation_weight=0.0, exact_every=every)
        batches = setup.layout.place(BATCH_SPECS, setup.batcher.batches(0, 3, 3))

        def body(params, batches):
            return jax.lax.map(lambda batch: gradients(setup.objective, params, batch)[0], batches)

        run = RUNNERS["shard_map"](body, setup.layout, (PARAM_SPECS, BATCH_SPECS), WHOLE)
        return run(setup.state().params, batches)

    assert np.isclose(losses(3), losses(1), rtol=1e-5).tolist() == [False, False, True]


@pytest.mark.parametrize(("devices", "spmd"), RUNS)
def test_steps_equal_dense_adagrad(devices, spmd):
    setup, tables, squares = Setup(devices), first_tables(), (0, 0)
    for step in range(3):
        found = dense_gradients(setup, tables, step)
        squares = [s + g**2 for s, g in zip(squares, found, strict=True)]
        tables = [
            table - 0.1 * g / np.sqrt(s + 0.01)
            for table, g, s in zip(tables, found, squares, strict=True)
        ]
    chex.assert_trees_all_close(list(setup.run(3, spmd)), tables, rtol=1e-3, atol=1e-4)


def test_adam_on_rows_is_optax_adam():
    theirs, moments = optax.adam(0.1), (jnp.zeros(3), jnp.zeros(3))
    state = theirs.init(jnp.zeros(3))
    for step, gradient in enumerate(jnp.asarray(np.random.default_rng(0).normal(size=(4, 3)))):
        change, moments = adam(0.1).update(gradient, moments, step)
        expected, state = theirs.update(gradient, state)
        np.testing.assert_allclose(change, expected, rtol=1e-4)


def test_schedules_go_on_past_the_last_step_that_a_float32_counts():
    setup, first = Setup(model="rotate", relation_weight=0.0, exact_every=3), 2**24 + 2
    steps = setup.batcher.batches(first, first + 3, 3).step
    assert jax.jit(lambda step: step % 3)(steps).tolist() == [0, 1, 2]
    change, _ = adam(0.1).update(jnp.ones(1), (jnp.ones(1), jnp.ones(1)), jnp.asarray(steps[0]))
    np.testing.assert_allclose(change, -0.1, rtol=1e-5)


def first_gradients(setup):
    def body(params, batches):
        return gradients(setup.objective, params, take(batches, 0))

    run = RUNNERS["shard_map"](body, setup.layout, (PARAM_SPECS, BATCH_SPECS), WHOLE)
    return run(
        setup.state().params, setup.layout.place(BATCH_SPECS, setup.batcher.batches(0, 1, 1))
    )


@pytest.mark.parametrize("name", ["complex", "transe"])
def test_bfloat16_gradients_are_float32s_to_its_eight_bits(name):
    exact, rounded = (
        first_gradients(Setup(model=name, precision=precision))[1][:2]
        for precision in ("float32", "bfloat16")
    )
    for ours, theirs in zip(rounded, exact, strict=True):
        assert 1e-5 < np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 2**-7


@pytest.mark.parametrize("devices", [1, 4])
def test_each_query_meets_one_set_of_candidates_and_they_are_penalised(devices):
    chosen = {"model": "distmult", "negatives_per_triple": 6, "penalise_negatives": True}
    setup = Setup(devices, **chosen, regulariser="l2", relation_weight=0.0)
    draw = jax.tree.map(lambda array: array[0], setup.sampler.draw(0, 1))
    triples = draw.triples[:, 0]
    h, r, t = np.stack([triples, triples[:, ::-1] + [0, 3, 0]], axis=1).reshape(-1, 3).T
    places = np.arange(len(h))[:, None] % 3 * 6 + np.arange(6)  # 20 candidates make 3 sets of 6

    def loss(e, w):
        scores, rivals = (e[h] * w[r]) @ e.T, draw.candidates[places]
        own = scores[np.arange(len(h)), t]
        sampled = jnp.take_along_axis(scores, rivals, 1) - draw.log_inclusion[places] + np.log(3)
        sampled = jnp.where(rivals == t[:, None], -jnp.inf, sampled)
        sizes = jnp.sum(e[h] ** 2 + w[r] ** 2 + jnp.mean(e[draw.candidates] ** 2, axis=0))
        return jnp.sum(jax.nn.logsumexp(jnp.column_stack([own, sampled]), 1) - own) + 0.05 * sizes

    distinct = setup.batcher.batches(0, 1, 1).entities.distinct[0]
    used, found = distinct != NO_ROW, np.asarray(first_gradients(setup)[1].entities)
    expected = jax.jit(jax.grad(loss))(*first_tables())[distinct[used]]
    np.testing.assert_allclose(found[used], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("devices", [1, 4])
def test_the_queries_of_a_group_meet_different_sets_of_candidates(devices):
    chosen = {"model": "rescal", "negatives": 24, "negatives_per_triple": 4, "batch_size": 8}
    setup = Setup(devices, **chosen, penalty=0.0, relation_weight=0.0, correct_sampling=False)
    draw = jax.tree.map(lambda array: array[0], setup.sampler.draw(0, 1))
    queries = np.stack([draw.triples, draw.triples[..., ::-1] + [0, 3, 0]], axis=1)
    (h, r, t), real = queries.reshape(-1, 3).T, draw.real.repeat(2, axis=0).ravel()
    group, place = np.divmod(np.arange(len(h)), 4)
    sets = group % 3 * 2 + place % 2  # of 6 sets, each group of 4 takes 2
    rivals = draw.candidates.reshape(6, 4)[sets]
    e, w = jax.device_get(setup.state().params)[:2]
    scores = np.einsum("qd,qde,ne->qn", e[h], w[r], e)
    gaps = np.take_along_axis(scores, rivals, 1) - scores[np.arange(len(h)), t, None]
    expected = np.log1p(np.sum(np.exp(gaps) * (rivals != t[:, None]), axis=1)) @ real
    assert first_gradients(setup)[0] == pytest.approx(expected, rel=1e-4)


def test_frozen_rows_stay_put():
    frozen = Frozen(np.arange(ENTITIES) % 10 != 0, np.arange(6) < 2)
    after = Setup(frozen=frozen).run(30)
    for old, new, mask in zip(first_tables(), after, frozen, strict=True):
        np.testing.assert_array_equal((old == new).all(axis=1), mask)


def test_first_weights_do_not_depend_on_the_device_count():
    one, three = (np.asarray(Setup(n, 5000).state().params.entities)[:5000] for n in (1, 3))
    np.testing.assert_array_equal(one, three)


def compiled(setup):
    run, inputs = setup.lowered()
    return run.lower(*inputs).compile()


def test_a_step_never_copies_the_table_and_its_traffic_does_not_grow_with_it():
    small, large = (compiled(Setup(4, entities)) for entities in (10_000, 4_000_000))
    assert large.memory_analysis().temp_size_in_bytes < 1e6
    assert large.memory_analysis().argument_size_in_bytes < 1.01 * 2 * 1_000_000 * 8 * 4
    exchange = re.compile(r"= (.*) (?:all-reduce|all-gather|reduce-scatter)\(")
    assert exchange.findall(small.as_text()) == exchange.findall(large.as_text()) != []
    assert not exchange.findall(compiled(Setup(1)).as_text())


@pytest.mark.parametrize("name", ["transe_l1", "rotate", "transh", "transd", "transr"])
def test_no_array_has_batch_times_candidates_times_width(name):
    setup = Setup(model=name, batch_size=64, negatives=100, dim=64, relation_weight=0)
    assert compiled(setup).memory_analysis().temp_size_in_bytes < 128 * 100 * 64 * 4 * 0.6


def test_projected_candidates_are_held_a_few_groups_at_a_time(monkeypatch):
    chosen = {"model": "transr", "batch_size": 64, "negatives": 100, "relation_weight": 0}
    whole = Setup(**chosen).run(2)
    monkeypatch.setattr("kgjax.graph.embedding.scorer._MOST_PROJECTED", 3 * 100 * 8)
    chex.assert_trees_all_close(Setup(**chosen).run(2), whole, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", ["complex", "rotate", "transr", "conve"])
def test_the_step_lowers_for_accelerators(platform, name):
    run, inputs = Setup(4, model=name, precision="bfloat16", relation_weight=0).lowered()
    exported = jax.export.export(run, platforms=[platform])(*inputs)
    assert exported.nr_devices == 4
    assert "all_reduce" in exported.mlir_module()
