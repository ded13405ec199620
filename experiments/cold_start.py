"""Chapter 5 of Lu (2023) under our protocol: new users, on warm and on cold items."""

from collections.abc import Iterator

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.rec_runs import DATA_SETS, blended, network
from experiments.runner import SMOKE, mean, over_seeds
from kgjax.rec.settings import BASELINE_NAMES, NETWORK_NAMES


def _row(data: str, model: str, runs: list[Row]) -> Row:
    row = {"data": data, "model": model, "splits": len(runs)}
    for kind in ("warm", "cold", "mixed"):
        error = mean(runs, kind, "error")
        row |= {f"{kind} NDCG@10": mean(runs, kind, "ndcg@10")}
        row |= {f"± ({kind})": error and error / len(runs) ** 0.5}
    return row


def rows() -> Iterator[Row]:
    for data in runner.data(*DATA_SETS):
        runs = over_seeds(blended, 3, data=data)
        for model in ("auto", "hyperrs", *BASELINE_NAMES):
            yield _row(data, model, [run[model] for run in runs if model in run])
        for model in NETWORK_NAMES[1 : 2 if SMOKE.value else None]:
            yield _row(data, model, over_seeds(network, 3, data=data, model=model))
        if not SMOKE.value:
            printed = over_seeds(network, 3, data=data, model="hyperrs", preset="paper", query=0)
            yield _row(data, "hyperrs as printed", printed)


if __name__ == "__main__":
    runner.run("cold_start", rows)
