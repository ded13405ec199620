"""What the experiments share: seeds, a record of finished cells, and the printed table.

A cell is one measured run. When it ends, it is saved under `cells` in `--out`, with its settings
and the commit that made it. A restart, or another experiment that needs it, reuses it for as long
as those apply.
"""

import functools
import json
import logging
import math
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from absl import app, flags

from experiments.benchmarks.common import Row, markdown
from kgjax.data import replacing

OUT = flags.DEFINE_string("out", "results", "The folder for finished cells and tables.")
SMOKE = flags.DEFINE_bool("smoke", False, "A few seconds on generated data, to check the code.")
_SEEDS = flags.DEFINE_integer("seeds", None, "How many seeds; each experiment has its default.")
_ONLY = flags.DEFINE_string("only", "", "Runs only the cells whose names match this pattern.")
_DATA = flags.DEFINE_list("data", None, "Graphs or logs, in place of the experiment's own.")
_SECONDS = flags.DEFINE_float("max_seconds", None, "Cuts each run, which its row then says.")
_SINCE = flags.DEFINE_string("since", None, "Runs cells again unless made at or after this commit.")

CellFunction = Callable[..., Row]
_SETTINGS_OF: dict[CellFunction, Callable[..., Row]] = {}


def data(*default: str, only_these: bool = False) -> Sequence[str]:
    """With `only_these`, the experiment has published figures for no others."""
    if only_these and not set(_DATA.value or ()) <= set(default):
        raise app.UsageError(f"Choose --data from: {', '.join(default)}.")
    return (_DATA.value or default)[: 1 if SMOKE.value else None]


def seconds(default: float = 0) -> float:
    return _SECONDS.value or default


def some(cases: Iterable[Any]) -> list[Any]:
    """All of them; or the last alone, at smoke size."""
    return list(cases)[-1 if SMOKE.value else 0 :]


def seeds(default: int) -> range:
    return range(_SEEDS.value or (1 if SMOKE.value else default))


def with_settings(settings_of: Callable[..., Row]) -> Callable[[CellFunction], CellFunction]:
    """Decorates a cell's function. `settings_of` takes its arguments, and trains nothing."""

    def register(function: CellFunction) -> CellFunction:
        _SETTINGS_OF[function] = settings_of
        return function

    return register


def cell(function: CellFunction, **arguments: Any) -> Row | None:
    """The function's result, saved or new. None if it must be run and `--only` leaves it out.

    The argument `cut_at`, in seconds or 0 for never, is no part of a cell's name. A cell that was
    cut is run again when it is given longer.
    """
    words = [f"{name}={value}" for name, value in sorted(arguments.items()) if name != "cut_at"]
    name = " ".join([function.__name__, *["smoke"] * SMOKE.value, *words])
    path, cut_at = file_named(f"cells/{function.__name__}.jsonl"), arguments.get("cut_at", 0)

    def settings() -> Row:
        return _rounded(_SETTINGS_OF[function](**arguments)) if function in _SETTINGS_OF else {}

    saved = _saved(path).get(name)
    if saved and _applies(saved, settings(), cut_at):
        return dict(saved["result"])
    if not re.search(_ONLY.value, name):
        return None
    found = _rounded(function(**arguments))
    if cut_at and found["stopped_by"] == "max_seconds":
        found["cut_at"] = cut_at
    entry = {"cell": name, "commit": current_commit(), "settings": settings(), "result": found}
    with filelock.FileLock(f"{path}.lock"):  # several processes may share one folder
        entries = _saved(path) | {name: entry}
        with replacing(path) as temporary:
            temporary.write_text("".join(json.dumps(entries[n]) + "\n" for n in sorted(entries)))
    return dict(found)


def _saved(path: Path) -> dict[str, Row]:
    lines = path.read_text().splitlines() if path.exists() else []
    return {entry["cell"]: entry for entry in map(json.loads, lines)}


def _applies(saved: Row, settings: Row, cut_at: float) -> bool:
    """A setting that only one side has is new or gone, and tells nothing about the result."""
    same = all(settings.get(name, value) == value for name, value in saved["settings"].items())
    had_enough_time = saved["result"].get("cut_at", math.inf) >= (cut_at or math.inf)
    is_asked_for = re.search(_ONLY.value, saved["cell"])
    return same and is_recent(saved["commit"]) and (had_enough_time or not is_asked_for)


def is_recent(commit: str) -> bool:
    """Whether `--since` allows what was made at this commit."""
    return not _SINCE.value or (
        _git("merge-base", "--is-ancestor", _SINCE.value, commit.rstrip("+")) is not None
    )


@functools.cache
def current_commit() -> str:
    """With a plus sign if the library has uncommitted changes."""
    head = _git("rev-parse", "--short", "HEAD") or "unknown"
    return head + "+" * bool(_git("status", "--porcelain", "kgjax"))


def _git(*arguments: str) -> str | None:
    """The command's output; None if it fails or there is no git."""
    try:
        line = ["git", "-C", str(Path(__file__).parents[1]), *arguments]
        return subprocess.run(line, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None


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


def paired(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The mean of the differences of matching figures, with its standard error."""
    gaps = np.subtract(ours, theirs)
    error = f" ± {gaps.std(ddof=1) / len(gaps) ** 0.5:.3f}" if len(gaps) > 1 else ""
    return f"{gaps.mean():+.3f}{error}"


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
    path = Path(OUT.value, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _at(rows: Iterable[Row], path: tuple[str, ...]) -> Iterator[float]:
    for value in rows:
        found: Any = value
        for key in path:
            found = found and found.get(key)
        if found is not None:
            yield found


def _rounded(values: Any) -> Any:
    return json.loads(json.dumps(values), parse_float=lambda text: float(f"{float(text):.5g}"))
