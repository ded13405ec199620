"""What the experiments share: seeds, a record of finished cells, and the printed table.

A cell is one measured run. Each is appended to `cells.jsonl` in `--out` when it ends, so a restart,
or another experiment that needs the same cell, does not repeat it.
"""

import json
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags

from experiments.benchmarks.common import Row, markdown

OUT = flags.DEFINE_string("out", "results", "The folder for finished cells and tables.")
SMOKE = flags.DEFINE_bool("smoke", False, "A few seconds on generated data, to check the code.")
_SEEDS = flags.DEFINE_integer("seeds", None, "How many seeds; each experiment has its default.")
_ONLY = flags.DEFINE_string("only", "", "Runs only the cells whose names match this pattern.")
_DATA = flags.DEFINE_list("data", None, "Graphs or logs, in place of the experiment's own.")
_SECONDS = flags.DEFINE_float("max_seconds", None, "For each run, where an experiment cuts them.")


def data(*default: str, only_these: bool = False) -> Sequence[str]:
    """With `only_these`, the experiment has published figures for no others."""
    if only_these and not set(_DATA.value or ()) <= set(default):
        raise app.UsageError(f"Choose --data from: {', '.join(default)}.")
    return (_DATA.value or default)[: 1 if SMOKE.value else None]


def seconds(default: float) -> float:
    return _SECONDS.value or default


def some(cases: Iterable[Any]) -> list[Any]:
    """All of them; or the last alone, at smoke size."""
    return list(cases)[-1 if SMOKE.value else 0 :]


def seeds(default: int) -> range:
    return range(_SEEDS.value or (1 if SMOKE.value else default))


def cell(function: Callable[..., Row], **arguments: Any) -> Row | None:
    """The function's result, from the record if it is there. None if `--only` leaves it out.

    An argument `cut_at` is no part of its name, but a cell that was cut sooner is run again.
    """
    words = [f"{name}={value}" for name, value in sorted(arguments.items()) if name != "cut_at"]
    name = " ".join([function.__name__, *["smoke"] * SMOKE.value, *words])
    record, cut_at = file_named("cells.jsonl"), arguments.get("cut_at", 0)
    lines = record.read_text().splitlines() if record.exists() else []
    found = {entry["cell"]: entry["result"] for entry in map(json.loads, lines)}.get(name)
    if (found is None or found.get("cut_at", cut_at) < cut_at) and re.search(_ONLY.value, name):
        found = function(**arguments)
        if cut_at and found["stopped_by"] == "max_seconds":
            found["cut_at"] = cut_at
        with record.open("a") as file:
            file.write(json.dumps({"cell": name, "result": _rounded(found)}) + "\n")
    return found


def over_seeds(function: Callable[..., Row], count: int, **arguments: Any) -> list[Row]:
    return [row for seed in seeds(count) if (row := cell(function, seed=seed, **arguments))]


def mean(rows: Iterable[Row], *path: str) -> float | None:
    """Of one figure in some results, where `path` leads to it."""
    values = list(_at(rows, path))
    return float(np.mean(values)) if values else None


def spread(rows: Iterable[Row], *path: str) -> float | None:
    """The standard error of that mean."""
    values = list(_at(rows, path))
    return float(np.std(values, ddof=1) / len(values) ** 0.5) if len(values) > 1 else None


def write(name: str, rows: Iterable[Row]) -> str:
    """Writes NAME.json and NAME.md, and returns the latter's text."""
    found = list(rows)
    file_named(f"{name}.json").write_text(json.dumps(_rounded(found), indent=1) + "\n")
    file_named(f"{name}.md").write_text(table := "\n".join(markdown(found)) + "\n")
    return table


def run(name: str, rows: Callable[[], Iterable[Row]]) -> None:
    """An experiment's command line."""

    def main(_: list[str]) -> None:
        logging.getLogger().setLevel(logging.WARNING)
        print(write(name, rows()))

    app.run(main)


def file_named(name: str) -> Path:
    Path(OUT.value).mkdir(parents=True, exist_ok=True)
    return Path(OUT.value, name)


def _at(rows: Iterable[Row], path: tuple[str, ...]) -> Iterator[float]:
    for value in rows:
        found: Any = value
        for key in path:
            found = found and found.get(key)
        if found is not None:
            yield found


def _rounded(values: Any) -> Any:
    return json.loads(json.dumps(values), parse_float=lambda text: round(float(text), 5))
