"""Whether typing and pre-training pay outside the paper preset, at equal training time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import fitted, summary
from experiments.runner import mean, over_seeds, spread

_METHODS: dict[str, Row] = {
    "plain": {},
    "prototypes": {"typing": "prototype"},
    "metagraph": {"pretrain": "metagraph"},
    "two metagraphs": {"pretrain": "metagraph", "levels": 2, "cluster_share": 0.3},
    "overlapping metagraph": {"pretrain": "metagraph", "overlap": 0.3},
}
# By graph: base models, the seconds that each run gets, and how many of the methods are tried.
_BASES = {
    "codex-s": [("complex", 8, 3)],
    "nell-995": [("complex", 15, 3), ("rescal", 20, 5), ("transe_l1", 20, 3)],
    "fb15k-237": [("rotate", 30, 3)],
}


def timed(graph: str, model: str, method: str, seconds: float, seed: int) -> Row:
    """Clustering and compilation count against the time. Early stopping may leave some unused."""
    choices: dict[str, Any] = {"preset": "quick", "max_seconds": seconds, **_METHODS[method]}
    return summary(fitted(graph, model=model, seed=seed, validate_every=5, **choices))


def _compared(base: Row, methods: list[str]) -> Iterator[Row]:
    runs = {method: over_seeds(timed, 3, method=method, **base) for method in methods}
    for method, found in runs.items():
        pairs = zip(runs["plain"], found, strict=False)
        gains = [ours["all"]["mrr"] - plain["all"]["mrr"] for plain, ours in pairs]
        yield base | {
            "method": method,
            "seeds": len(found),
            "epochs": mean(found, "epochs"),
            "test MRR": mean(found, "all", "mrr"),
            "standard error": spread(found, "all", "mrr"),
            "gain": float(np.mean(gains)) if gains and method != "plain" else None,
        }


def rows() -> Iterator[Row]:
    for graph in runner.data(*_BASES):
        for model, seconds, methods in _BASES.get(graph, [("complex", 30, 3)]):
            base = {"graph": graph, "model": model, "seconds": runner.seconds(seconds)}
            yield from _compared(base, list(_METHODS)[:methods])


if __name__ == "__main__":
    runner.run("gains", rows)
