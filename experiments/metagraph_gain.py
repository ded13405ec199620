"""The link-prediction table of Chung and Whang (2021), and the same at equal total time.

The poster trains 200 epochs on the metagraph and 500 on the graph. `--max_seconds` is split in that
proportion. One plain run gets the graph's share, as in the poster, and another gets all of it.
"""

from collections.abc import Iterator

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import trained
from experiments.runner import mean, over_seeds
from kgjax.metagraph import gain

_METRICS = ("mean_rank", "mrr", "hits@10")
_GRAPHS_SHARE = 500 / 700
_CLUSTER_SHARES = {"fb15k": 0.7, "nell-995": 0.85, "wn18": 0.7}
# Those metrics without pre-training, and with it.
_PUBLISHED = {
    "fb15k": {
        "transe": ((89.0, 0.596, 0.733), (75.0, 0.551, 0.798)),
        "rotate": ((34.4, 0.691, 0.869), (33.6, 0.690, 0.871)),
        "distmult": ((106.4, 0.414, 0.644), (143.7, 0.541, 0.786)),
    },
    "nell-995": {
        "transe": ((7202.4, 0.278, 0.477), (6507.5, 0.287, 0.434)),
        "rotate": ((9243.9, 0.350, 0.428), (8618.7, 0.352, 0.435)),
        "distmult": ((10312.7, 0.298, 0.388), (8046.0, 0.288, 0.397)),
    },
    "wn18": {
        "transe": ((210.4, 0.521, 0.943), (185.9, 0.535, 0.949)),
        "rotate": ((76.681, 0.661, 0.882), (73.718, 0.655, 0.884)),
        "distmult": ((301.1, 0.320, 0.550), (289.1, 0.463, 0.732)),
    },
}


def _figures(graph: str, model: str, seconds: float, pretrained: bool = False) -> Row:
    more: Row = {"pretrain": "metagraph", "cluster_share": _CLUSTER_SHARES[graph]}
    choices = {"preset": "paper", "epochs": 500, "max_seconds": round(seconds, 1)}
    runs = over_seeds(trained, 1, graph=graph, model=model, **choices, **more if pretrained else {})
    return {name: mean(runs, "all", name) for name in _METRICS} if runs else {}


def _total_gain(plain: Row, pretrained: Row) -> str:
    return f"{gain(plain, pretrained)['total']:+.1f}%" if plain and pretrained else "not run"


def rows() -> Iterator[Row]:
    seconds = runner.seconds(28)
    for graph in runner.data(*_PUBLISHED, only_these=True):
        for model, published in runner.some(_PUBLISHED[graph].items()):
            theirs = [dict(zip(_METRICS, values, strict=True)) for values in published]
            plain, longer = (_figures(graph, model, seconds * s) for s in (_GRAPHS_SHARE, 1))
            meta = _figures(graph, model, seconds, pretrained=True)
            yield {
                "graph": graph,
                "model": model,
                "poster MRR": theirs[0]["mrr"],
                "poster, pre-trained": theirs[1]["mrr"],
                "poster's total Gain": _total_gain(*theirs),
                "MRR": plain.get("mrr"),
                "pre-trained": meta.get("mrr"),
                "total Gain": _total_gain(plain, meta),
                "MRR at equal time": longer.get("mrr"),
                "Gain at equal time": _total_gain(longer, meta),
            }


if __name__ == "__main__":
    runner.run("metagraph_gain", rows)
