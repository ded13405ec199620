"""Figure 1.1 of Lu (2023): does completion win back what missing facts cost cold items?"""

import functools
from collections.abc import Iterator

import numpy as np

import kgjax
from experiments import runner
from experiments.benchmarks.common import Row, rec_keywords
from experiments.runner import SMOKE, mean, over_seeds, spread

_MODELS = ("ease", "ials", "content")
_HIDDEN = 0.5
# With the usual fifth, a small catalogue has too few cold items to show a difference.
_COLD_SHARE = 0.5


def _inputs(data: str) -> tuple[kgjax.Graph, Row]:
    if not SMOKE.value:
        keywords = rec_keywords(data)
        return kgjax.load_graph(keywords.pop("graph")), keywords
    shop = kgjax.rec.generated_shop(150, 900, 3000)
    facts = [
        (row["item"], *pair) for row in shop.items.to_pylist() for pair in list(row.items())[1:]
    ]
    return kgjax.load_graph(facts), {"interactions": shop.interactions}


def _half_hidden(graph: kgjax.Graph, seed: int) -> kgjax.Graph:
    """By pair of entities, so that a fact stored in both directions goes in both."""
    ends = np.sort(graph.facts[:, ::2].astype(np.int64))
    pairs = np.unique(ends[:, 0] << 32 | ends[:, 1], return_inverse=True)[1]
    kept = np.random.default_rng(seed).random(pairs.max() + 1)[pairs] >= _HIDDEN
    return kgjax.load_graph(graph.labelled(graph.facts[kept]))


def pipeline(data: str, cold_share: float, seed: int) -> Row:
    """Cold-item NDCG@10 of each attribute-based model."""
    graph, keywords = _inputs(data)
    hidden = _half_hidden(graph, seed)
    small: Row = {"dim": 8, "epochs": 3} if SMOKE.value else {}
    run = kgjax.train(hidden, preset="quick", seed=seed, completeness=1 - _HIDDEN, **small)
    keywords |= {"cold_share": cold_share}
    train = functools.partial(kgjax.rec.train, **keywords, model="ease", seed=seed, refit=False)
    sources: dict[str, Row] = {"whole": {"graph": graph}, "hidden": {"graph": hidden}}
    found = {}
    for name, source in (sources | {"completed": {"graph_run": run}}).items():
        test = train(**source).evaluate()
        by_model = {"ease": test, **test["baselines"]}
        found[name] = {model: by_model[model]["cold"]["ndcg@10"] for model in _MODELS}
    return found


def rows() -> Iterator[Row]:
    runs = over_seeds(pipeline, 3, data=runner.data("ml-100k")[0], cold_share=_COLD_SHARE)
    for model in _MODELS:
        row: Row = {"model": model, "seeds": len(runs)}
        for graph in ("whole", "hidden", "completed"):
            row |= {graph: mean(runs, graph, model), f"± ({graph})": spread(runs, graph, model)}
        yield row


if __name__ == "__main__":
    runner.run("graph_to_recommender", rows)
