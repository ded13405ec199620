import os
import shutil
import tempfile

# Four host devices for the sharding tests, set before JAX starts. Subprocesses inherit the rest.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["KGJAX_CACHE"] = _CACHE = tempfile.mkdtemp(prefix="kgjax-tests-")

import jax
import pytest
from helpers import FAST, family_graph

import kgjax

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_compilation_cache_dir", os.path.join(_CACHE, "tests"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def pytest_unconfigure():
    shutil.rmtree(_CACHE, ignore_errors=True)


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """A finished run on a graph that kgjax split itself."""
    folder = tmp_path_factory.mktemp("runs") / "run"
    kgjax.train(family_graph(), out=folder, **FAST | {"epochs": 30})
    return folder


@pytest.fixture(scope="session")
def model(run):
    return kgjax.load(run, devices=1)


@pytest.fixture
def facts_file(tmp_path):
    path = tmp_path / "facts.tsv"
    path.write_text("".join("\t".join(triple) + "\n" for triple in family_graph()))
    return path
