"""Each experiment at its smoke size; and the runner skips the cells that are finished."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(name, folder):
    line = [sys.executable, "-m", f"experiments.{name}", "--smoke", f"--out={folder}"]
    subprocess.run(line, cwd=ROOT, check=True, capture_output=True)
    return json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("name", "figure"),
    [
        ("cooccurrence", "MRR"),
        ("protoe", "MRR"),
        ("gains", "test MRR"),
        ("type_agreement", "neighbours that share a type"),
        ("cold_start", "warm NDCG@10"),
        ("graph_to_recommender", "completed"),
    ],
)
def test_an_experiment_writes_its_table(name, figure, tmp_path):
    rows = run(name, tmp_path)
    assert all(0 < row[figure] <= 1 for row in rows)
    assert (tmp_path / f"{name}.md").read_text().count("\n") == len(rows) + 2
    if name == "cooccurrence":
        cells = (tmp_path / "cells.jsonl").read_text()
        assert run(name, tmp_path) == rows
        assert (tmp_path / "cells.jsonl").read_text() == cells
