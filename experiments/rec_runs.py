"""The cells that train a recommender, under the protocol for users that it has never seen."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

import kgjax
from experiments import runner
from experiments.benchmarks.common import Row, rec_keywords
from experiments.runner import SMOKE
from kgjax.data import RecData
from kgjax.rec.metrics import CUTS, by_scope, summarise
from kgjax.rec.stages import RecTraining

#: One width, loss, set of negatives, schedule and stopping rule, for comparing meta-learners.
EQUAL: Row = {"dim": 32, "loss": "softmax", "negatives": 128, "batch_size": 32, "steps": 900}
EQUAL |= {"validate_every": 150, "patience": 2, "weight_decay": 0.1, "query": 0}
#: The settings that make each learner, beside `EQUAL`.
LEARNERS: dict[str, Row] = {
    "hyperrs": {"model": "hyperrs"},
    "hyperrs, the thesis's network": {"model": "hyperrs", "preset": "paper"},
    **{name: {"model": name} for name in ("melu", "s2meta", "metatl", "mecos")},
}
#: HyperRS as the thesis prints it, with its own loss.
PRINTED: Row = {"model": "hyperrs", "preset": "paper", "query": 0}
_LEARNING_RATES, _GROUPS = (0.0015, 0.005, 0.015), 12
_ML_1M_COLUMNS = {"3": "year", "4": "rating", "5": "released", "6": "genre", "7": "director"}
_ML_1M_COLUMNS |= {"8": "writer", "9": "actor"}
_SMOKE_SIZE = {"dim": 8, "steps": 2, "batch_size": 8, "validate_every": 2, "inner_steps": 1}


@functools.lru_cache(maxsize=1)
def data_named(name: str) -> RecData:
    """Attributes alone, as in the thesis: no titles or plots."""
    if SMOKE.value:
        return kgjax.rec.load_rec_data(*kgjax.rec.generated_shop(150, 100, 1500))
    found = kgjax.rec.load_rec_data(**rec_keywords(name))
    return replace(found, item_facts=replace(found.item_facts, texts=found.item_facts.texts[:0]))


def attributes_of(data: str) -> dict[str, str]:
    """Each with the name to show: MovieLens-1M's file of them has no header."""
    names = _ML_1M_COLUMNS if data == "ml-1m" else {}
    found = data_named(data).item_facts.facts["attribute"].unique().to_pylist()
    return {attribute: names.get(attribute, attribute) for attribute in found}


def training_of(data: str, without: str | None = None, **chosen: Any) -> RecTraining:
    """`without` is an attribute to leave out."""
    found = data_named(data)
    if without:
        kept = found.item_facts.facts.filter(pc.field("attribute") != without)
        found = replace(found, item_facts=replace(found.item_facts, facts=kept))
    chosen |= {"refit": False, "split": "random", **(_SMOKE_SIZE if SMOKE.value else {})}
    return RecTraining(found, chosen, kgjax.Resources(devices=1))


def settings_of(**arguments: Any) -> Row:
    return dict(vars(training_of(**arguments).record.settings))


@runner.with_settings(settings_of)
def ranked(data: str, **chosen: Any) -> Row:
    """`auto` and the baselines beside it, on the test users."""
    found = training_of(data, **chosen).run().evaluate()
    return {name: _brief(own) for name, own in {"auto": found, **found["baselines"]}.items()}


@runner.with_settings(settings_of)
def network(data: str, model: str, **chosen: Any) -> Row:
    """One network alone, on the same users as any other cell of the same seed."""
    training = training_of(data, model=model, **chosen)
    training.fit_network()
    assert training.splits
    (log, test), fit = training.splits.test[:2], training.record.fit
    scores = training.sources([model], log)[model].scores
    parts = [by_scope(scores(part.support), part) for part in test.parts()]
    figures = _brief(summarise(parts))
    for kind, own in figures.items():
        by_user = np.concatenate([part[kind] for part in parts])[:, CUTS.index(10)]
        groups = np.array_split(by_user[~np.isnan(by_user)], _GROUPS)
        own["by_group"] = [float(group.mean()) for group in groups if len(group)]
    return figures | {"steps": fit.step, "valid": fit.best_score}


def tuned(
    data: str, chosen: Row, name: str = "learning_rate", values: Sequence[float] = _LEARNING_RATES
) -> Row:
    """`chosen`, with the value that does best on the validation users of the first split."""
    options = [chosen | {name: value} for value in runner.some(values)]
    cells = [runner.cell(network, data=data, seed=0, **option) or {} for option in options]
    return max(zip(options, cells, strict=True), key=lambda pair: pair[1].get("valid", 0))[0]


def by_group(runs: Sequence[Row], kind: str) -> list[float]:
    """NDCG@10 of equal groups of test users. Cells of the same seeds have the same groups."""
    return [figure for run in runs for figure in run[kind].get("by_group", ())]


def _brief(figures: Any) -> Row:
    return {
        kind: {name: figures[kind][name] for name in ("ndcg@10", "recall@20")}
        | {"error": figures[kind]["standard_errors"]["ndcg@10"]}
        for kind in ("warm", "cold", "mixed")
        if figures.get(kind)
    }
