"""Each experiment at its smoke size; and the runner skips the cells that are finished."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from absl import flags
from absl.testing import flagsaver

from experiments import graph_runs, runner

ROOT = Path(__file__).parents[1]
FIGURES = {
    "attribute_weights": "share from 0.5 up",
    "cold_start": "warm NDCG@10",
    "cooccurrence": "MRR",
    "dropped_attributes": "warm NDCG@10, kgjax's form",
    "gains": "test MRR",
    "graph_to_recommender": "graph_run",
    "influence_maps": "neighbours of the same type",
    "maps": "neighbours with the same usual slot",
    "metagraph_gain": "pre-trained",
    "protoe": "MRR",
    "protoe_and_cooccurrence": "MRR",
    "prototype_counts": "MRR",
    "support_sizes": "NDCG@10 from 15 items",
    "type_agreement": "neighbours that share a type",
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One folder for all, so that they share cells as they do in earnest."""
    return tmp_path_factory.mktemp("experiments")


@pytest.mark.parametrize("name", FIGURES)
def test_an_experiment_writes_its_table(name, out, one_device):
    experiment = importlib.import_module(f"experiments.{name}")
    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(smoke=True, out=str(out)):
        table = runner.write(name, experiment.rows())
    rows = json.loads((out / f"{name}.json").read_text())
    assert rows
    assert all(0 < row[FIGURES[name]] <= 1 for row in rows)
    assert table.count("\n") == len(rows) + 2


def test_a_restart_takes_finished_cells_from_the_record(tmp_path):
    def run():
        line = ["-m", "experiments.similar_entities", "--smoke", f"--out={tmp_path}"]
        return subprocess.check_output([sys.executable, *line], cwd=ROOT, text=True)

    assert "Spain" in run()
    cells = tmp_path / "cells" / "most_alike.jsonl"
    cells.write_text(cells.read_text().replace("Spain", "Atlantis"))
    assert "Atlantis" in run()


def test_a_cell_that_was_cut_is_run_again_only_when_it_is_given_longer(tmp_path):
    def slow(cut_at):
        return {"given": cut_at, "stopped_by": "max_seconds" if cut_at < 9 else "patience"}

    flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(out=str(tmp_path)):
        given = [runner.cell(slow, cut_at=seconds)["given"] for seconds in (5, 3, 9, 20)]
    assert given == [5, 5, 9, 9]


def test_a_cell_whose_settings_or_commit_no_longer_apply_is_run_again_or_left_out(tmp_path):
    preset, calls = {"rate": 0.1}, []

    @runner.with_settings(lambda: preset)
    def counted():
        calls.append(1)
        return {"call": len(calls)}

    def cell(**values):
        with flagsaver.flagsaver(out=str(tmp_path), **values):
            return runner.cell(counted)

    flags.FLAGS.mark_as_parsed()
    assert cell() == cell() == {"call": 1}
    preset["rate"] = 0.2
    assert cell(only="nothing") is None
    assert cell() == cell() == {"call": 2}
    assert cell(since="no-such-commit") == {"call": 3}


def test_a_run_from_before_since_is_trained_again(tmp_path, one_device):
    def marks_left(**values):
        with flagsaver.flagsaver(smoke=True, out=str(tmp_path), **values):
            graph_runs.fitted("any")
        return list(tmp_path.glob("runs/*/mark"))

    flags.FLAGS.mark_as_parsed()
    marks_left()
    next(tmp_path.glob("runs/*/run.json")).with_name("mark").touch()
    assert marks_left()
    assert not marks_left(since="no-such-commit")


def test_every_experiment_is_tested_and_has_its_results():
    found = {p.stem for p in ROOT.glob("experiments/*.py") if "runner.run(" in p.read_text()}
    assert found == {*FIGURES, "similar_entities"}
    assert found == {path.stem for path in ROOT.glob("experiments/results/*.md")}
