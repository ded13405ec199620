"""Figure 5.4 of Lu (2023) under our protocol: the networks with more and fewer support items.

The thesis splits 20 items between support and query, so that both change at once. Here the query
is always 10 items.
"""

from collections.abc import Iterator

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.rec_runs import network
from experiments.runner import mean, over_seeds
from kgjax.rec.settings import NETWORK_NAMES

_SUPPORTS, _QUERY = (5, 10, 15), 10


def rows() -> Iterator[Row]:
    for data in runner.data("ml-1m"):
        for model in runner.some(reversed(NETWORK_NAMES)):
            row: Row = {"data": data, "model": model}
            for support in runner.some(_SUPPORTS):
                sizes = {"support": support, "query": _QUERY, "preset": "quick"}
                runs = over_seeds(network, 1, data=data, model=model, **sizes)
                row[f"NDCG@10 from {support} items"] = mean(runs, "warm", "ndcg@10")
            yield row | {"±": mean(runs, "warm", "error")}


if __name__ == "__main__":
    runner.run("support_sizes", rows)
