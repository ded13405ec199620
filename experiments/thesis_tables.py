"""The link-prediction tables of Lu (2023): their test MRRs, and our run of each row."""

from collections.abc import Iterator, Mapping
from typing import Any

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.graph_runs import fitted, summary
from experiments.runner import mean, over_seeds

GRAPHS = ("fb15k-237", "wn18rr", "yago3-10")

Published = Mapping[tuple[str, str], tuple[float | None, ...]]

#: Table 3.2, with every known fact filtered. ComplEx's 0.4683 exceeds its own Hits@5: a misprint.
FULL_FILTER: Published = {
    ("distmult", "none"): (0.2888, 0.4257, 0.4191),
    ("complex", "none"): (0.2896, 0.4683, 0.4133),
    ("distmult", "separate"): (0.2959, 0.4286, 0.4376),
    ("complex", "separate"): (0.2914, 0.4190, 0.4533),
    ("distmult", "cooccurrence"): (0.2950, 0.4199, 0.4912),
    ("complex", "cooccurrence"): (0.2904, 0.4079, 0.4932),
}
#: Tables 4.2 to 4.4, with training facts alone filtered.
TRAIN_FILTER: Published = {
    ("distmult", "none"): (0.2502, 0.4166, 0.4069),
    ("distmult", "separate"): (0.2473, 0.4052, 0.4591),
    ("distmult", "prototype"): (0.2535, 0.4173, 0.4292),
    ("complex", "none"): (0.2509, 0.4133, 0.3960),
    ("complex", "separate"): (0.2431, 0.3942, 0.4521),
    ("complex", "prototype"): (0.2514, 0.4171, 0.4260),
    ("transe", "none"): (0.2482, 0.1639, 0.3821),
    ("transe", "separate"): (0.2660, 0.2242, 0.2384),
    ("transe", "prototype"): (0.2609, 0.1806, 0.4070),
    ("transr", "none"): (0.1901, 0.1535, None),
    ("transr", "prototype"): (0.1984, 0.2163, None),
    ("rotate", "none"): (0.2647, 0.4214, None),
    ("rotate", "autoeter"): (0.2476, 0.4216, None),
    ("rotate", "prototype"): (0.2660, 0.4232, None),
}
#: Tables 4.8 and 4.9, whose other rows are those of Table 3.2.
PROTOTYPES_FULL_FILTER: Published = {
    ("distmult", "prototype"): (0.2961, None, 0.4229),
    ("complex", "prototype"): (0.2942, None, 0.4253),
}
# Rows whose point of the thesis's grid is not the preset's.
_GRID_POINTS: dict[tuple[str, str, str], dict[str, Any]] = {
    ("wn18rr", model, typing): {"learning_rate": 0.001} | more
    for model in ("distmult", "complex")
    for typing, more in (("none", {}), ("prototype", {"prototypes": 2}))  # Table 4.6
}
_STOPS = ("train", TRAIN_FILTER), ("all", FULL_FILTER), ("all", PROTOTYPES_FULL_FILTER)


def paper_run(
    graph: str, model: str, typing: str, cut_at: float, to_the_end: bool = False, **more: Any
) -> Row:
    """One run serves several tables, so it stops once validation has passed all of its figures."""
    until = {
        name: figure
        for name, table in _STOPS
        if (model, typing) in table and (figure := table[model, typing][GRAPHS.index(graph)])
    }
    choices = {"model": model, "typing": typing, "preset": "paper", "max_seconds": cut_at} | more
    return summary(fitted(graph, None if to_the_end else until, **choices), ("all", "train"))


def row(graph: str, model: str, typing: str, filter: str, thesis: float, **more: Any) -> Row:
    names = {"graph": graph, "model": model, "typing": typing}
    more = _GRID_POINTS.get((graph, model, typing), {}) | more
    runs = over_seeds(paper_run, 1, **names, cut_at=runner.seconds(600), **more)
    stops = {
        f"cut at {run['cut_at']:g} s" if "cut_at" in run else run["stopped_by"] for run in runs
    }
    return {
        **names,
        "thesis MRR": thesis,
        **{name: mean(runs, filter, name.lower()) for name in ("MRR", "Hits@1", "Hits@10")},
        "epochs": mean(runs, "epochs"),
        "stopped by": ", ".join(sorted(stops)) or "not run",
    }


def rows(table: Published, filter: str) -> Iterator[Row]:
    """The rows that the thesis has a figure for."""
    for graph in runner.data(*GRAPHS, only_these=True):
        for (model, typing), figures in runner.some(table.items()):
            if figure := figures[GRAPHS.index(graph)]:
                yield row(graph, model, typing, filter, figure)
