"""The cells that train a link predictor."""

import functools
import hashlib
import shutil
from collections.abc import Sequence
from typing import Any

import numpy as np

import kgjax
from experiments import runner
from experiments.benchmarks.common import Row, graph_path
from experiments.runner import SMOKE
from kgjax.data import hold_out
from kgjax.graph.embedding.choices import checked_choices
from kgjax.graph.embedding.ranking.metrics import rank_metrics
from kgjax.graph.planning import plan_run
from kgjax.settings.embedding import EmbeddingSettings
from kgjax.settings.rules import fields_of, unused_settings

_FIGURES = ("mrr", "mean_rank", "hits@1", "hits@3", "hits@5", "hits@10")
_EMBEDDING_ONLY = {"refit": False, "evidence": False, "calibrate": False}
_SMOKE_SIZE = {"dim": 8, "epochs": 1, "batch_size": 256, "devices": 1}
_FOLDS = 30


@functools.lru_cache(maxsize=1)
def graph_named(name: str) -> kgjax.Graph:
    if SMOKE.value:
        return hold_out(kgjax.load_graph(kgjax.example_path()), 0)
    return kgjax.load_graph(graph_path(name))


def settings_of(graph: str, cut_at: float = 0, **choices: Any) -> Row:
    """The settings that decide a run's weights, as the presets now derive them."""
    choices = _completed(choices)
    chosen, _ = checked_choices(choices.pop("model", None), choices)
    settings = plan_run(graph_named(graph), chosen, None)[1].settings
    left_out = {*unused_settings(settings), "precision"}  # which follows the hardware
    names = [name for name in fields_of(EmbeddingSettings) if name not in left_out]
    return {name: getattr(settings, name) for name in names}


def fitted(graph: str, cut_at: float = 0, **choices: Any) -> kgjax.TrainedModel:
    """Trains until the run stops itself, or for `cut_at` seconds.

    The run is kept under `runs` in `--out`, so an interrupted experiment resumes it, and another
    experiment loads it. One that was started before `--since` is deleted.
    """
    identity = repr((graph, cut_at, SMOKE.value, settings_of(graph, **choices)))
    out = runner.file_named(f"runs/{graph.split('/')[-1]}-{_digest(identity)}")
    started_at = out.with_name(f"{out.name}.commit")
    if started_at.exists() and not runner.is_recent(started_at.read_text()):
        shutil.rmtree(out, ignore_errors=True)
    if not out.exists():
        started_at.write_text(runner.current_commit())
    return kgjax.train(
        graph_named(graph), out=out, resume=True, max_seconds=cut_at or None, **_completed(choices)
    )


def summary(model: kgjax.TrainedModel, filters: Sequence[str] = ("all",)) -> Row:
    """Test figures under each filter, and what training took, pre-training included."""
    fit, levels = model.record.fit, model.record.pretraining or []
    return {
        **{name: _test_figures(model, name) for name in filters},
        "valid": fit.best_score,
        "curve": [point["valid_mrr"] for point in fit.history],
        "epochs": fit.history[-1]["epoch"],
        "seconds": fit.seconds + sum(level["seconds"] for level in levels),
        "stopped_by": fit.stopped_by,
    }


def gain_over(base: Sequence[Row], method: Sequence[Row], filter: str = "all") -> str:
    """The paired difference in test MRR, with its standard error.

    With several seeds the error is over those. With one, it is over folds of the test queries, and
    so leaves out the variation between seeds.
    """
    pairs = [(ours[filter], theirs[filter]) for ours, theirs in zip(method, base, strict=False)]
    if len(pairs) == 1:
        return runner.paired(*(figures["folds"] for figures in pairs[0]))
    return runner.paired(*np.array([[f["mrr"] for f in pair] for pair in pairs]).T) if pairs else ""


def stops(runs: Sequence[Row]) -> str:
    """How these runs ended."""
    ends = {f"cut at {run['cut_at']:g} s" if "cut_at" in run else run["stopped_by"] for run in runs}
    return ", ".join(sorted(ends)) or "not run"


def _completed(choices: Row) -> Row:
    smoke = _SMOKE_SIZE | ({"pretrain_epochs": 1} if choices.get("pretrain") else {})
    return choices | _EMBEDDING_ONLY | (smoke if SMOKE.value else {})


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _test_figures(model: kgjax.TrainedModel, filter: str) -> Row:
    """Also the MRR of each fold. A triple's two queries share one."""
    table = model.ranks(split="test", filter=filter).to_list()
    ranks = np.array([row["rank"] for row in table])
    triples = [f"{row['head']} {row['relation']} {row['tail']}" for row in table]
    folds = np.unique(triples, return_inverse=True)[1] % _FOLDS
    metrics = rank_metrics(ranks)
    by_fold = np.bincount(folds, 1 / ranks) / np.bincount(folds)
    return {name: metrics[name] for name in _FIGURES} | {"folds": by_fold.round(4).tolist()}
