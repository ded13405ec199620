"""The link-prediction table of Chung and Whang (2021).

With and without pre-training, a model has the poster's recipe, and trains on the graph until its
validation MRR has stopped rising, or for 500 epochs. RotatE has the other models' width,
unless `--rotate_dim` gives another.
"""

from collections.abc import Iterator
from typing import Any

from absl import flags

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import fitted, gain_over, settings_of, stops, summary
from experiments.runner import mean, over_seeds
from kgjax.metagraph import gain

_ROTATE_DIM = flags.DEFINE_integer("rotate_dim", 200, "The authors' 1024 takes 8 times as long.")
_METRICS = ("mean_rank", "mrr", "hits@10")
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


def _choices(graph: str, model: str, pretrained: bool, seed: int) -> Row:
    more: Row = {}
    if pretrained:
        more = {"pretrain": "metagraph", "cluster_share": _CLUSTER_SHARES[graph]}
    if model == "rotate":
        more["dim"] = _ROTATE_DIM.value
    name = "transe_l1" if model == "transe" else model  # the authors' norm
    return {"model": name, "preset": "paper", "source": "poster", "seed": seed, **more}


@runner.with_settings(lambda graph, cut_at, **names: settings_of(graph, **_choices(graph, **names)))
def poster_run(graph: str, cut_at: float, **names: Any) -> Row:
    return summary(fitted(graph, cut_at, **_choices(graph, **names)))


def _total_gain(plain: Row, pretrained: Row) -> str:
    return f"{gain(plain, pretrained)['total']:+.1f}%" if plain and pretrained else ""


def _means(runs: list[Row]) -> Row:
    return {name: mean(runs, "all", name) for name in _METRICS} if runs else {}


def rows() -> Iterator[Row]:
    for graph in runner.data(*_PUBLISHED, only_these=True):
        for model, published in runner.some(_PUBLISHED[graph].items()):
            theirs = [dict(zip(_METRICS, values, strict=True)) for values in published]
            names: Row = {"graph": graph, "model": model, "cut_at": runner.seconds()}
            plain, meta = (over_seeds(poster_run, 1, **names, pretrained=p) for p in (False, True))
            yield {
                "graph": graph,
                "model": model,
                "poster MRR": theirs[0]["mrr"],
                "poster, pre-trained": theirs[1]["mrr"],
                "poster's total Gain": _total_gain(*theirs),
                "MRR": mean(plain, "all", "mrr"),
                "pre-trained": mean(meta, "all", "mrr"),
                "difference": gain_over(plain, meta),
                "total Gain": _total_gain(_means(plain), _means(meta)),
                "epochs": " and ".join(f"{mean(r, 'epochs'):.0f}" for r in (plain, meta) if r),
                "stopped by": stops(plain + meta) if plain and meta else "not run",
            }


if __name__ == "__main__":
    runner.run("metagraph_gain", rows)
