"""What kgjax does on a GPU or TPU: run on CPU devices that pose as one, or lowered for one."""

import dataclasses
import os
import re
import subprocess
import sys
from importlib.util import find_spec

import chex
import jax
import numpy as np
import pytest
from helpers import FAST, family_graph, random_model, weights

import kgjax
from kgjax.data import degrees
from kgjax.engine.sharding import layout as layouts
from kgjax.engine.sharding.layout import Layout, find_mesh, mesh_for_table
from kgjax.graph.embedding.batches import BATCH_SPECS, Batcher, Frozen
from kgjax.graph.embedding.choices import loss_for, scorer_for
from kgjax.graph.embedding.objective import Objective
from kgjax.graph.embedding.presets import GraphStatistics, settings_for
from kgjax.graph.embedding.ranking import bitmaps, sweep
from kgjax.graph.embedding.ranking.ranker import Ranker
from kgjax.graph.embedding.state import initial_params, initial_state, state_template
from kgjax.graph.embedding.step import compile_steps
from kgjax.scores import MODELS

TRAIN = kgjax.load_graph(family_graph()).train
PULL = kgjax.ExtraLoss(
    needs=lambda rng: kgjax.Needs(rng.integers(101, size=5), rng.integers(3, size=5)),
    loss=lambda entities, relations, _: ((entities - relations) ** 2).sum(),
)
EVERY_MODEL = [{"model": name} for name in MODELS] + [
    {"model": "distmult", "typing": "separate"},
    {"model": "distmult", "typing": "cooccurrence"},
    {"model": "transr", "typing": "prototype"},
    {"model": "rotate", "typing": "autoeter"},
]


@pytest.fixture
def pose(monkeypatch):
    return lambda: monkeypatch.setattr(layouts, "is_accelerator", lambda device: True)


def parts_for(devices=1, entities=101, **chosen):
    small = {"dim": 16, "batch_size": 100, "negatives": 30, "refit": False}
    settings = settings_for(GraphStatistics.of(TRAIN), small | chosen)
    return scorer_for(settings, 3), Layout(find_mesh(devices), entities), settings


def lowered_steps(parts, platform):
    scorer, layout, settings = parts
    batches = Batcher.of(TRAIN, degrees(TRAIN), 4 if scorer.model.grouped else 1, parts)
    inputs = state_template(*parts), layout.template(BATCH_SPECS, batches.batches(0, 7, 7))
    objective = Objective(scorer, settings, loss_for(settings), batches.extra_losses)
    return (
        compile_steps(objective, layout)
        .trace(*inputs, np.int32(3))
        .lower(lowering_platforms=(platform,))
    )


def products_in(lowered):
    """The lines of a program that hold a matrix product or a convolution."""
    return re.findall(r"stablehlo\.(?:dot_general|convolution).*", lowered.as_text())


@pytest.mark.parametrize(("devices", "chunk"), [(1, 1), (3, 4)])
def test_the_device_draws_the_batches_that_the_host_does(pose, devices, chunk):
    def batches():
        frozen = Frozen(np.arange(101) % 3 == 0, np.arange(6) < 2)
        parts = parts_for(devices, relation_weight=0.5)
        batcher = Batcher.of(TRAIN, degrees(TRAIN), chunk, parts, [PULL], frozen)
        batcher = dataclasses.replace(batcher, boosts=np.linspace(0, 1, 101, dtype="f"))
        return batcher.batches(5, 31, 32)  # across three epochs, and padded

    on_host = batches()
    pose()
    on_device = batches()
    assert all(isinstance(array, jax.Array) for array in jax.tree.leaves(on_device))
    chex.assert_trees_all_close(jax.device_get(on_device), on_host, rtol=0, atol=1e-6)


def test_triples_that_would_crowd_a_device_stay_on_the_host(pose, monkeypatch):
    pose()
    monkeypatch.setattr("kgjax.graph.embedding.sampling.device_bytes", lambda _: 2 * TRAIN.nbytes)
    assert not Batcher.of(TRAIN, degrees(TRAIN), 1, parts_for()).sampler.on_device


def test_a_run_with_padded_calls_equals_the_cpus(pose):
    # Adam would move the rows in a padding step, even with no gradient.
    settings = FAST | {"epochs": 1.3, "validate_every": 1, "refit": False}
    settings |= {"optimiser": "adam", "damping": 1.0}
    expected = kgjax.train(family_graph(), **settings)
    pose()
    found = kgjax.train(family_graph(), **settings | {"devices": 2, "spmd": "pmap"})
    chex.assert_trees_all_close(weights(found), weights(expected), rtol=1e-3, atol=1e-4)


def test_padding_steps_leave_a_network_and_its_batch_statistics_alone(pose):
    pose()
    scorer, layout, settings = parts = parts_for(model="conve")
    batches = Batcher.of(TRAIN, degrees(TRAIN), 1, parts).batches(0, 2, 2)
    steps = compile_steps(Objective(scorer, settings, loss_for(settings)), layout)
    state = initial_state(initial_params(*parts), *parts)
    before = jax.tree.map(np.array, state)
    chex.assert_trees_all_equal(jax.device_get(steps(state, batches, 0)), (before, 0))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_the_steps_loop_to_a_constant_and_never_branch(pose, platform):
    pose()
    text = lowered_steps(parts_for(4, typing="cooccurrence"), platform).as_text()
    [condition] = re.findall(r"stablehlo\.while.*?cond \{(.*?)\} do", text, re.S)
    assert "dense<7>" in condition
    assert not re.search(r"stablehlo\.if|callback", text)
    # A choice by platform is a case on a constant, and then a case on that one's result.
    by_platform = re.findall(r'(%\d+) = "stablehlo.case"\(%c\w*\)', text)
    assert set(re.findall(r'"stablehlo.case"\((%\d+)\)', text)) <= set(by_platform)


def test_masked_steps_do_not_copy_the_table(pose):
    pose()
    compiled = lowered_steps(parts_for(entities=4_000_000), "cpu").compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 1e6


@pytest.mark.parametrize("chosen", EVERY_MODEL, ids=lambda chosen: "-".join(chosen.values()))
def test_every_product_in_a_ranking_has_full_precision(chosen):
    scorer, layout, _ = parts_for(**chosen)
    ranker, ids = Ranker(scorer, layout), np.zeros(4, np.int32)
    excluded = np.zeros((4, layout.padded // 8), np.uint8)
    chunk = sweep.Chunk(ids[:, None], ids, excluded, ids, ids, np.int32(101))
    for program, platform in [(ranker._ranks, "cuda"), (ranker._best(16), "tpu")]:
        traced = program.trace(scorer.template(layout), chunk)
        products = products_in(traced.lower(lowering_platforms=(platform,)))
        assert products or scorer.model.compare.stand_in  # a sum of moduli needs none
        assert all(product.count("HIGHEST") == 2 for product in products)


def test_float32_training_has_full_precision():
    products = products_in(lowered_steps(parts_for(model="conve", precision="float32"), "cuda"))
    assert products and all(product.count("HIGHEST") == 2 for product in products)


@pytest.mark.parametrize("devices", [1, 3])
def test_filters_built_on_the_device_give_the_same_answers(pose, monkeypatch, devices):
    def answers():
        model, _ = random_model(700, devices)
        some = [f"e{i}" for i in range(0, 700, 2)]
        return model.ranks(candidates=some), model.predict("e1", "r0", top=700)

    expected = answers()
    pose()
    monkeypatch.setattr(bitmaps, "_MOST_UPLOADED_BYTES", 0)
    monkeypatch.setattr(bitmaps, "_BYTES_AT_ONCE", 50)
    assert answers() == expected


def test_an_accelerator_gets_larger_blocks_and_a_small_table_gets_one_device(pose, monkeypatch):
    assert (mesh_for_table(10**6).size, Layout(find_mesh(1), 14_541).blocks) == (4, 15)
    pose()
    monkeypatch.setattr(layouts, "device_bytes", lambda _: 16e9)
    assert Layout(find_mesh(1), 14_541).blocks == 1
    assert [mesh_for_table(*case).size for case in [(10**6,), (10**6, 2), (10**10,)]] == [1, 2, 4]


@pytest.mark.skipif(any(map(find_spec, ["jax_plugins", "libtpu"])), reason="JAX has a plugin here")
def test_a_command_warns_of_a_gpu_that_jax_cannot_use_and_reserves_no_memory(run):
    program = f"""
import os
from jax._src import hardware_utils
from kgjax.cli.launcher import launch
hardware_utils.has_visible_nvidia_gpu = lambda: True
launch(["similar", "--run={run}", "--entity=p0", "--quiet"])
print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"])
"""
    unset = ("JAX_PLATFORMS", "XLA_PYTHON_CLIENT_PREALLOCATE")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert done.stderr.count('pip install ".[cuda]"') == 1
    assert done.stdout.endswith("false\n")
