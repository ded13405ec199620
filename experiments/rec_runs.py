"""The cells that train a recommender."""

import functools
import os
import time
from pathlib import Path
from typing import Any

import kgjax
from experiments.benchmarks.common import Row
from experiments.runner import SMOKE
from kgjax.data import RecData
from kgjax.rec.metrics import measure
from kgjax.rec.pipeline import RecTraining

DATA_SETS = ("ml-1m", "ml-100k", "book-crossing")
_SMOKE_SIZE = {"dim": 8, "steps": 2, "batch_size": 8, "validate_every": 2, "inner_steps": 1}
# Under $KGJAX_DATA/recommendation: each set's folder, its files, and how to read them.
_LOCAL: dict[str, tuple[str, dict[str, str], dict[str, str]]] = {
    "ml-1m": (
        "ml-1m",
        {"interactions": "ratings_no_timestamp.dat", "items": "movies_extrainfos.dat"},
        {"list_separator": ",", "attributes": "3,4,6,7,8,9"},
    ),
    "ml-100k": (
        "ml-100k-recbole",
        {"interactions": "ml-100k.inter", "graph": "ml-100k.kg", "links": "ml-100k.link"},
        {},
    ),
    "book-crossing": (
        "book-crossing",
        {"interactions": "book_history.dat", "items": "items_info.dat"},
        {"items_bad_rows": "skip"},
    ),
}


def rec_keywords(name: str) -> dict[str, Any]:
    """For `load_rec_data`: local files if there are any; otherwise a data set's name or a path."""
    folder, files, reading = _LOCAL.get(name, (name, {}, {}))
    path = Path(os.environ.get("KGJAX_DATA", "."), "recommendation", folder)
    if not (files and path.exists()):
        return {"interactions": name}
    return {role: str(path / file) for role, file in files.items()} | reading


@functools.lru_cache(maxsize=1)
def data_named(name: str) -> RecData:
    if SMOKE.value:
        return kgjax.rec.load_rec_data(*kgjax.rec.generated_shop(150, 100, 1500))
    return kgjax.rec.load_rec_data(**rec_keywords(name))


def training_of(data: str, **chosen: Any) -> RecTraining:
    chosen |= {"refit": False, **(_SMOKE_SIZE if SMOKE.value else {})}
    return RecTraining(data_named(data), chosen, kgjax.Resources(devices=1))


def blended(data: str, **chosen: Any) -> Row:
    """`auto` and each of its members, on the test users."""
    model = training_of(data, **chosen).run()
    found = model.evaluate()
    by_model = {"auto": found, **found["baselines"]}
    return {name: _brief(figures) for name, figures in by_model.items()}


def network(data: str, model: str, **chosen: Any) -> Row:
    """One network alone, on the same users as `blended` with the same seed."""
    training, started = training_of(data, model=model, **chosen), time.perf_counter()
    training.fit_network()
    assert training.split.test
    figures = _brief(measure(training.scoring(model), training.split.test))
    return figures | {"steps": training.record.fit.step, "seconds": time.perf_counter() - started}


def _brief(figures: Any) -> Row:
    return {
        kind: {name: figures[kind][name] for name in ("ndcg@10", "recall@20")}
        | {"error": figures[kind]["standard_errors"]["ndcg@10"]}
        for kind in ("warm", "cold", "mixed")
        if figures.get(kind)
    }
