"""Seconds to a validation MRR: kgjax's quick preset beside PyTorch and PyKEEN.

Every system is judged on the whole validation set with all known facts filtered, and that
judging is not timed. kgjax's time includes its compilation.
"""

import itertools
import sys
import time
from collections.abc import Iterator

from absl import app, flags

import kgjax
from experiments.benchmarks import peers
from experiments.benchmarks.common import (
    Row,
    graph_path,
    in_fresh_process,
    print_table,
    torch_baseline,
)

_GRAPH = flags.DEFINE_string("graph", "fb15k-237", "A folder of train.txt, valid.txt, test.txt.")
_TARGET = flags.DEFINE_float("target", 0.335, "The validation MRR to reach.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "Runs of kgjax.")
_PRECISIONS = flags.DEFINE_list("precisions", "bfloat16,float32", "Of kgjax's products.")
_BASELINES = flags.DEFINE_list(
    "baselines",
    "shared bfloat16,shared float32,equal bfloat16,full bfloat16",
    "Modes of torch_baseline.py. `equal` is `shared` with kgjax's sizes and learning rate.",
)
_TORCH = flags.DEFINE_string("torch_python", sys.executable, "An interpreter that has PyTorch.")
_PYKEEN_SECONDS = flags.DEFINE_float("pykeen_seconds", 60, "PyKEEN's time; 0 leaves it out.")


def _kgjax(data: str, target: float, seed: int, precision: str) -> Row:
    from experiments.benchmarks.engine import model_of, training_of
    from kgjax.engine.loop import Position
    from kgjax.graph.run import fit

    graph, found = kgjax.load_graph(data), {}
    started, judging = time.perf_counter(), 0.0
    training = training_of(graph, preset="quick", seed=seed, precision=precision)
    set_up = time.perf_counter() - started

    def judge(position: Position) -> None:
        nonlocal judging
        if position.just_validated:
            now = time.perf_counter()
            found["seconds"] = set_up + position.seconds
            found["with its own validation"] = now - started - judging
            found["epochs"] = position.history[-1]["epoch"]
            found["MRR"] = model_of(training).evaluate(split="valid")["mrr"]
            position.stopped_by = "stop_at_mrr" if found["MRR"] >= target else position.stopped_by
            judging += time.perf_counter() - now

    fit(training, judge)
    return found


def _quick_shape(data: str) -> Row:
    from experiments.benchmarks.engine import torch_shape
    from kgjax.graph.planning import plan_run

    settings = plan_run(kgjax.load_graph(data), {"preset": "quick"}, None)[1].settings
    return torch_shape(settings) | {"rate": settings.learning_rate}


def _other(system: str, seconds: float, epochs: int | None, mrr: float) -> Row:
    return {
        "system": system,
        "seconds": seconds,
        "with its own validation": None,
        "epochs": epochs,
        "MRR": mrr,
    }


def _rows(data: str) -> Iterator[Row]:
    for precision, seed in itertools.product(_PRECISIONS.value, range(_SEEDS.value)):
        found = in_fresh_process(_kgjax, data, _TARGET.value, seed, precision)
        yield {"system": f"kgjax, {precision}, seed {seed}"} | found
    for name in _BASELINES.value:
        mode, precision = name.split()
        shape = in_fresh_process(_quick_shape, data) if mode == "equal" else {"mode": mode}
        found = torch_baseline(
            data, _TORCH.value, target=_TARGET.value, precision=precision, **shape
        )
        yield _other(f"PyTorch, {name}", found["seconds"], found["epochs"], found["valid_mrr"])
    if _PYKEEN_SECONDS.value:
        seconds, mrr = in_fresh_process(peers.pykeen_mrr_after, data, _PYKEEN_SECONDS.value)
        yield _other("PyKEEN, cut short", seconds, None, mrr)


if __name__ == "__main__":
    app.run(lambda _: print_table(_rows(graph_path(_GRAPH.value))))
