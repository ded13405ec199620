"""Every command and its Python call, on a small and a large input, with memory, beside the peers.

Training has the quick preset, with evidence. A command is timed twice, first with nothing compiled.
So is its Python call, in one fresh process for each input, on a model that is already loaded.
"""

import dataclasses
import functools
import itertools
import resource
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from absl import app, flags

import kgjax
from experiments.benchmarks import peer_calls
from experiments.benchmarks.common import (
    Row,
    command,
    graph_path,
    in_fresh_process,
    print_table,
    rec_keywords,
    seconds_of,
)
from kgjax.data import write_table

_GRAPHS = flags.DEFINE_list("graphs", "umls,fb15k", "Names or paths.")
_LOGS = flags.DEFINE_list("logs", "ml-100k,ml-1m", "Names, or files of interactions.")
_PEERS = flags.DEFINE_bool("peers", True, "Also times PyKEEN and implicit.")
_ROWS, _TUNING_SECONDS = 5000, 10


@dataclasses.dataclass(frozen=True)
class Job:
    """A command's flags are its Python call's keywords. `{n}` in one makes it new each time."""

    command: str
    keywords: Row
    note: str = ""
    twice: bool = True

    @property
    def name(self) -> str:
        return f"{self.command} {self.note}".strip()

    def given(self, turn: str) -> Row:
        return {
            key: value.replace("{n}", turn) if key == "out" else value
            for key, value in self.keywords.items()
        }


def _graph_jobs(data: str, folder: str) -> list[Job]:
    graph, rng = kgjax.load_graph(data), np.random.default_rng(0)
    facts = graph.labelled(rng.permutation(graph.train)[:_ROWS]).to_pylist()
    head, relation, tail = facts[0].values()
    tables = {
        "triples": [fact | {"tail": facts[i - 1]["tail"]} for i, fact in enumerate(facts)],
        "queries": [fact | {"tail": "?"} for fact in facts],
        "new": [fact | {"head": f"new {i // 10}"} for i, fact in enumerate(facts[::10])],
    }
    for name, rows in tables.items():
        write_table(pa.Table.from_pylist(rows), Path(folder, f"{name}.tsv"))
    run, quick = {"run": f"{folder}/run-0"}, {"data": data, "preset": "quick"}
    few = {"typing": "prototype", "epochs": 1, "calibrate": False, "out": f"{folder}/typed-{{n}}"}
    search = {"data": data, "max_seconds": _TUNING_SECONDS, "out": f"{folder}/tuned-{{n}}"}
    return [
        Job("inspect", {"data": data}),
        Job("train", quick | {"evidence": True, "out": f"{folder}/run-{{n}}"}, twice=False),
        Job("train", quick | few, "one typed epoch", twice=False),
        Job("tune", search, f"for {_TUNING_SECONDS} s", twice=False),
        Job("evaluate", run, twice=False),
        Job("predict", run | {"head": head, "relation": relation}),
        Job("predict", run | {"queries": f"{folder}/queries.tsv"}, "a file", twice=False),
        Job("score", run | {"data": f"{folder}/triples.tsv"}, twice=False),
        Job("complete", run | {"top": 1000}, twice=False),
        Job("explain", run | {"head": head, "relation": relation, "tail": tail}),
        Job("similar", run | {"entity": head}),
        Job("types", {"run": f"{folder}/typed-0"}),
        Job("update", run | {"data": f"{folder}/new.tsv", "out": f"{folder}/more-{{n}}"}),
        Job("export", run | {"out": f"{folder}/vectors.npz"}),
        Job("report", run | {"out": f"{folder}/page.html"}, twice=False),
    ]


def _rec_jobs(data: str, folder: str) -> list[Job]:
    inputs, run = rec_keywords(data), {"run": f"{folder}/run-0"}
    log = kgjax.rec.load_rec_data(**inputs).interactions
    pairs = {"user": log.users.take(log.user), "item": log.items.take(log.item)}
    write_table(pa.table(pairs), Path(folder, "log.tsv"))
    item, training = pairs["item"][0].as_py(), {"preset": "quick", "out": f"{folder}/run-{{n}}"}
    return [
        Job("inspect", inputs),
        Job("rec train", inputs | training, twice=False),
        Job("rec evaluate", run),
        Job("rec recommend", run | {"liked": item}),
        Job("rec recommend", run | {"history": f"{folder}/log.tsv"}, "every user", twice=False),
        Job("rec similar", run | {"item": item}),
        Job("report", run | {"out": f"{folder}/page.html"}, twice=False),
    ]


def _call(name: str, model: Any, given: Row) -> Any:
    """What a command does, where that is not the model's method of the same name."""
    load = kgjax.rec.load_rec_data if "interactions" in given else kgjax.load_graph
    calls: dict[str, Any] = {
        "inspect": lambda: load(**given).summary(),
        "train": lambda: kgjax.train(**given),
        "tune": lambda: kgjax.tune(**given),
        "update": lambda: kgjax.update(model, **given),
        "export": lambda: model.export(given["out"]),
        "report": lambda: kgjax.report.write(model, given["out"]),
        "rec train": lambda: kgjax.rec.train(**given),
        "rec recommend": lambda: model.recommend(given.get("history") or [given["liked"]]),
    }
    return calls[name]() if name in calls else getattr(model, name.split()[-1])(**given)


def _in_python(jobs: list[Job], is_graph: bool) -> list[Row]:
    load = functools.lru_cache(1)(kgjax.load if is_graph else kgjax.rec.load)
    found = []
    for job in jobs:
        times = []
        for turn in ("first", "again")[: 1 + job.twice]:
            given = job.given(turn)
            model = load(given.pop("run")) if "run" in given else None
            times.append(seconds_of(functools.partial(_call, job.command, model, given)))
        found.append(dict(itertools.zip_longest(("Python, s", "once more"), times)))
        found[-1]["peak GB so far"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return found


def _by_command(job: Job, folder: str) -> Row:
    def run(turn: int) -> Row:
        line = [f"--{flag}={value}" for flag, value in job.given(str(turn)).items()]
        return command(*job.command.split(), *line, cache=f"{folder}/compiled {job.name}")

    first = run(0)
    again = run(1)["wall"] if job.twice else None
    return {"command, s": first["wall"], "cached": again, "peak GB": first["peak_gb"]}


def _rows(name: str, is_graph: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        data = graph_path(name) if is_graph else name
        jobs = in_fresh_process(_graph_jobs if is_graph else _rec_jobs, data, folder)
        commands = [_by_command(job, folder) for job in jobs]
        calls = in_fresh_process(_in_python, jobs, is_graph)
        peer = peer_calls.pykeen if is_graph else peer_calls.implicit
        theirs = in_fresh_process(peer, folder) if _PEERS.value else {}
    for job, *figures in zip(jobs, commands, calls, strict=True):
        row = {"input": Path(name).name, "job": job.name} | figures[0] | figures[1]
        yield row | {"PyKEEN or implicit, s": theirs.get(job.name)}


def main(_: list[str]) -> None:
    for names, is_graph in ((_GRAPHS.value, True), (_LOGS.value, False)):
        print_table(row for name in names for row in _rows(name, is_graph))


if __name__ == "__main__":
    app.run(main)
