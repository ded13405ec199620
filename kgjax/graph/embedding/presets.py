"""Settings from a graph's statistics and the model: a few smooth formulas."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from kgjax.data import degrees
from kgjax.engine.sharding.layout import is_accelerator
from kgjax.graph.embedding.choices import find_typing, with_fingerprints
from kgjax.graph.embedding.compatibility import check_compatible
from kgjax.graph.embedding.paper import paper_values
from kgjax.graph.embedding.scorer import Scorer
from kgjax.scores.comparisons import Comparison
from kgjax.scores.model import Model
from kgjax.scores.registry import find_model
from kgjax.settings import Settings


class GraphStatistics(NamedTuple):
    """Of the training triples. `echo` is the share whose two entities another triple links too."""

    triples: int
    entities: int
    relations: int
    echo: float

    @classmethod
    def of(cls, train: np.ndarray) -> "GraphStatistics":
        heads, relations, tails = train.T
        pairs = np.sort(np.minimum(heads, tails).astype(np.int64) << 32 | np.maximum(heads, tails))
        alone = (np.diff(pairs, prepend=-1) != 0) & (np.diff(pairs, append=-1) != 0)
        entities = int(np.count_nonzero(degrees(train)))
        kinds = int(np.count_nonzero(np.bincount(relations)))
        return cls(len(train), entities, kinds, float(1 - alone.mean()))


class Effort(NamedTuple):
    """What a preset spends. `work` counts multiply-adds; two CPU cores do about 7e10 a second."""

    dim: int
    negatives: int
    work: float
    fewest_epochs: int
    patience: int
    relation_weight: float
    epochs_at_width: float  # the width leaves time for this many
    validations: float = 20
    rate: float = 1.0  # a multiple of the learning rate


EFFORTS = {
    "quick": Effort(128, 512, 7e11, 5, 4, 0.0, 7.5),
    "default": Effort(512, 1024, 7e12, 10, 3, 0.0, 15),
    "best": Effort(2048, 1024, 5.5e13, 20, 3, 4.5, 30),
}
# The preset, model and typing on which `_before_a_ranker` was fitted.
_SHORTENED = ("default", "complex", "none")
_MOST_EPOCHS = 200
_LEAST_STEPS_BETWEEN_VALIDATIONS = 60


def settings_for(graph: GraphStatistics, chosen: dict[str, Any]) -> Settings:
    """Fills in what was not chosen. Later formulas follow earlier values, chosen or not."""
    typing = find_typing(chosen.get("typing", "none"))
    values = {"model": typing.default_model, **chosen}
    model, preset = find_model(values["model"]), chosen.get("preset", "default")
    # 0 where entities have many facts each, and 1 where they have a few.
    sparsity = 1 / (1 + (graph.triples / graph.entities / 6) ** 4)
    if preset == "paper":  # the default fills in what the papers leave open
        values = paper_values(model, typing, graph.triples, sparsity, chosen) | values
    # 0 for a few thousand entities, and 1 from about twelve thousand.
    size = 1 / (1 + (6000 / graph.entities) ** 3)
    is_large_and_sparse = sparsity > 0.5 and size > 0.5
    if is_large_and_sparse and _allows_sparse_recipe(model, values):
        model = dataclasses.replace(model, recipe=model.recipe.if_sparse or model.recipe)
    recipe, effort = model.recipe, EFFORTS.get(preset, EFFORTS["default"])
    fill = values.setdefault

    effort = effort._replace(work=effort.work * (0.35 + 0.65 * size) * recipe.time**size)
    is_reranked = fill("evidence", preset in ("default", "best"))
    if is_reranked and (preset, model.name, chosen.get("typing", "none")) == _SHORTENED:
        effort = _before_a_ranker(effort, model, graph, size, sparsity)

    fill("negatives_per_triple", 0 if "negatives" in values else recipe.negatives_per_triple)
    fill("correct_sampling", recipe.correct_sampling)
    fill("negatives", _power_of_two(effort.negatives * recipe.negatives * (1 + size) / 2))
    fill("batch_size", _power_of_two(np.clip(3 * graph.triples**0.5, 32, _largest_batch(graph))))
    fill("sampler", "uniform" if is_large_and_sparse else "degree")
    if values.get("composition") == "sigmoids":  # no margin suits scores between 0 and 1
        fill("loss", "softmax")
    fill("reciprocal", recipe.reciprocal_if_sparse or sparsity < 0.5)
    fill("loss", recipe.loss)
    fill("exact_every", 1 if values.get("norm") == "l2" else recipe.exact_every)
    can_predict_relations = model.relation_query and graph.relations <= 2000
    fill("relation_weight", _relation_weight(effort, graph) if can_predict_relations else 0.0)
    fill("dim", _width(model, graph, effort, values))
    affordable = effort.work / _work_per_epoch(model, graph, values)
    fill("epochs", float(round(np.clip(affordable, effort.fewest_epochs, _MOST_EPOCHS))))
    least = _LEAST_STEPS_BETWEEN_VALIDATIONS * values["batch_size"] / graph.triples
    fill("validate_every", _rounded(max(min(values["epochs"], 80) / effort.validations, least)))
    fill("patience", round(effort.patience * (2 - size)))  # small validation sets are noisy

    fill("regulariser", recipe.regulariser)
    # Few facts for each entity, or many entities whose facts do not repeat each other, overfit.
    penalty = 0.005 + max(0.08 * sparsity, 0.11 * size * min(1 - graph.echo, 0.65) ** 2)
    penalty = recipe.penalty * 0.05 * (penalty / 0.05) ** recipe.penalty_power
    shrink = (128 / values["dim"]) ** recipe.rate_power
    fill("penalty", _rounded(penalty / shrink**2))
    fill("penalise_negatives", recipe.penalise_negatives)
    rate = shrink * recipe.learning_rate * effort.rate
    rate *= 0.55 + 0.45 * size + recipe.sparse_rate * size * sparsity
    fill("relation_rate", _rounded(recipe.relation_rate ** (1 - 0.7 * sparsity)))
    adam = fill("optimiser", "adagrad") == "adam"
    fill("learning_rate", _rounded(rate / 15 if adam else rate))
    # Adagrad moves every element about as far, and on a small graph the noise of a matrix's
    # D * D elements that mix coordinates drowns the D that scale them.
    fill("mixing_rate", _rounded(0.003 ** (1 - size)))
    fill("network_learning_rate", recipe.network_learning_rate)
    # From tiny weights, a squared penalty outweighs the data, and Adam would keep them at zero.
    unusual = adam or values["regulariser"] != recipe.regulariser
    fill("init_scale", max(_rounded(shrink * recipe.init_scale), 0.1 * unusual))
    fill("dropout", recipe.dropout)
    # A sparse graph must be packed more tightly, or it is memorised.
    offset = min(recipe.offset * (values["dim"] / 128) ** 0.5, recipe.largest_offset)
    offset *= 1 - 0.4 * sparsity
    fill("margin", 1.0 if values["loss"] == "margin" else _rounded(offset))
    fill("temperature", recipe.temperature)
    fill("rules", 400 if preset == "best" else 100)
    fill("calibrate", preset != "paper")
    fill("damping", 0.0)
    fill("averaging", 0.25)
    fill("precision", "bfloat16" if has_bfloat16() else "float32")
    if values.get("pretrain") == "metagraph":
        fill("cluster_share", 0.1)
        fill("pretrain_epochs", min(values["epochs"], 12.0))
    if values.get("calibration_rate"):
        fill("calibration_weight", 0.0)
    settings = with_fingerprints(Settings(**typing.default_values(sparsity) | values))
    check_compatible(settings)
    return settings


def _allows_sparse_recipe(model: Model, values: dict[str, Any]) -> bool:
    """A recipe for sparse graphs is tuned to its own loss, on the plain model."""
    recipe = model.recipe.if_sparse
    usual = {"loss": recipe and recipe.loss, "norm": "l1", "typing": "none"}
    return all(values.get(name, value) == value for name, value in usual.items())


def _before_a_ranker(
    effort: Effort, model: Model, graph: GraphStatistics, size: float, sparsity: float
) -> Effort:
    """Spends less where a ranker follows, which makes up for most of what the last epochs add.

    A small graph keeps the whole effort: it has too few held-out facts to be sure of a ranker. So
    does a graph so large that the whole effort buys few epochs.
    """
    # 0 up to about eight thousand triples, and 1 from about thirty thousand.
    trust = 1 / (1 + (15_000 / graph.triples) ** 4)
    epoch = 2 * graph.triples * Scorer(model, 256, graph.relations).work_per_query(512)
    # A sparse graph gains from epochs and candidates, and a dense one from width.
    enough = (17 + 31 * sparsity) * epoch
    saved = trust * (1 - min(max(0.12 + 0.16 * size, enough / effort.work), 1))
    fewer_candidates = trust * size * (1 - sparsity) * (saved > 0.1)
    return effort._replace(
        dim=64 * round(effort.dim / 64 * (1 - 0.35 * saved * (1 + sparsity))),
        negatives=round(effort.negatives * 0.5**fewer_candidates),
        work=effort.work * (1 - saved),
        epochs_at_width=effort.epochs_at_width * (1 - 0.4 * saved),
        validations=effort.validations * (1 - 0.8 * saved),
        rate=1 + 0.6 * saved,
    )


def _largest_batch(graph: GraphStatistics) -> float:
    """A larger batch gains a CPU nothing. It keeps an accelerator busy, but leaves fewer steps."""
    if not is_accelerator(jax.local_devices()[0]):
        return 1024
    return float(np.clip(2 * graph.triples**0.5, 1024, 8192))


def _relation_weight(effort: Effort, graph: GraphStatistics) -> float:
    """With few relations there is little to learn from telling them apart."""
    return _rounded(effort.relation_weight / (1 + (150 / graph.relations) ** 3))


def _width(model: Model, graph: GraphStatistics, effort: Effort, values: dict[str, Any]) -> int:
    """The widest that leaves time for a useful number of epochs, from 128 to the preset's."""
    widest = max(64, round(effort.dim * model.recipe.width))
    for dim in range(widest, 128, -64):
        work = _work_per_epoch(model, graph, values | {"dim": dim})
        if effort.epochs_at_width * work <= effort.work:
            break
    else:
        dim = min(widest, 128)
    return -(-dim // model.width_multiple) * model.width_multiple


def _work_per_epoch(model: Model, graph: GraphStatistics, values: dict[str, Any]) -> float:
    candidates = min(values["negatives"] or graph.entities, graph.entities)
    candidates = min(values["negatives_per_triple"] or candidates, candidates)
    candidates += graph.relations * bool(values["relation_weight"])
    exact = 1 / values["exact_every"]

    def work(compare: Comparison) -> float:
        scorer = Scorer(dataclasses.replace(model, compare=compare), values["dim"], graph.relations)
        return 2 * graph.triples * scorer.work_per_query(candidates)

    return exact * work(model.compare) + (1 - exact) * work(model.compare.stand_in or model.compare)


@functools.cache
def has_bfloat16() -> bool:
    """Whether products of bfloat16 inputs are faster here than those of float32 ones."""
    device, cpu_info = jax.local_devices()[0], Path("/proc/cpuinfo")
    if device.platform == "cpu":
        return cpu_info.exists() and "bf16" in cpu_info.read_text()
    return not str(getattr(device, "compute_capability", "")).startswith(("5.", "6.", "7."))


def _power_of_two(value: float) -> int:
    return 2 ** round(math.log2(value))


def _rounded(value: float) -> float:
    """To two digits, and to 0 where it is negligible."""
    return float(f"{round(value, 5):.2g}")
