"""Chapter 5 of Lu (2023) under our protocol: new users, on warm and on cold items.

The first rows share splits, width, loss, negatives, schedule and stopping rule, and each has the
best of three learning rates. Differences from the first row are paired by user. Their errors
leave out the luck of a split's cold items and of the first weights.
"""

from collections.abc import Iterator

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.rec_runs import EQUAL, LEARNERS, PRINTED, by_group, network, ranked, tuned
from experiments.runner import SMOKE, mean, over_seeds
from kgjax.rec.settings import BASELINE_NAMES

_SPLITS, _INNER_RATES = 3, (0.001, 0.003)


def _row(data: str, model: str, recipe: str, runs: list[Row], reference: list[Row]) -> Row:
    row = {"data": data, "model": model, "recipe": recipe, "splits": len(runs)}
    for kind in ("warm", "cold"):
        ours, theirs = by_group(runs, kind), by_group(reference, kind)
        is_paired = runs is not reference and len(ours) == len(theirs) > 0
        row[f"{kind} NDCG@10"] = mean(runs, kind, "ndcg@10")
        row[f"{kind}, less the first row"] = runner.paired(ours, theirs) if is_paired else None
    return row


def rows() -> Iterator[Row]:
    for data in runner.data("ml-1m"):
        reference = None
        for name, own in list(LEARNERS.items())[: 1 if SMOKE.value else None]:
            runs = over_seeds(network, _SPLITS, data=data, **(chosen := tuned(data, EQUAL | own)))
            reference = runs if reference is None else reference
            yield _row(data, name, f"equal, rate {chosen['learning_rate']}", runs, reference)
        assert reference is not None
        if not SMOKE.value:
            chosen = tuned(data, PRINTED, "inner_rate", _INNER_RATES)
            runs, recipe = over_seeds(network, _SPLITS, data=data, **chosen), chosen["inner_rate"]
            yield _row(data, "hyperrs as printed", f"its own, inner rate {recipe}", runs, reference)
        runs = over_seeds(ranked, _SPLITS, data=data)
        for model in ("auto", "hyperrs", *BASELINE_NAMES):
            yield _row(data, model, "default", [r[model] for r in runs if model in r], reference)


if __name__ == "__main__":
    runner.run("cold_start", rows)
