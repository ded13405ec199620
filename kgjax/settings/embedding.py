"""Settings of the embedding: its model, its training, its typing and its pre-training."""

import dataclasses
import json
import math
from typing import Any

from kgjax.errors import UserError
from kgjax.messages import option
from kgjax.settings.rules import (
    COUNT,
    NAME,
    POSITIVE,
    SHARE,
    SWITCH,
    WEIGHT,
    WHOLE,
    Rule,
    one_of,
    setting,
)

MODEL_NAMES = (
    *("complex", "distmult", "rescal", "analogy", "simple", "tucker", "hole", "quate"),
    *("transe", "transe_l1", "transh", "transr", "transd", "rotate", "toruse", "conve", "parame"),
)
TYPING_NAMES = ("none", "separate", "autoeter", "cooccurrence", "prototype")
OTHER_RELATIONS = "*"
MOST_AUTOMATIC_PROTOTYPES = 6
_MOST_PROTOTYPES = 256


class _AllBut(tuple[Any, ...]):
    """For `used_if`: contains every value but the `excluded`, and lists some to suggest."""

    excluded: tuple[Any, ...]

    def __contains__(self, value: object) -> bool:
        return value not in self.excluded


def _all_but(*excluded: Any, such_as: tuple[Any, ...]) -> _AllBut:
    values = _AllBut(such_as)
    values.excluded = excluded
    return values


def _these_or_users(names: tuple[str, ...], *these: str) -> _AllBut:
    """Some of the built-in `names`, and any name of a user's own."""
    return _all_but(*(name for name in names if name not in these), such_as=these)


_GATED = {"typing": _these_or_users(TYPING_NAMES, "separate", "cooccurrence", "prototype")}
_OWN_LOSS = {"typing": _these_or_users(TYPING_NAMES, "autoeter", "cooccurrence", "prototype")}
_PROTOTYPES = {"typing": ("prototype",)}
_PRETRAINED = {"pretrain": ("metagraph",)}
_PENALISED = {"penalty": _all_but(0, such_as=(0.01,))}


def prototype_counts(text: str) -> dict[str, tuple[int, int]]:
    """Head and tail counts by relation, from the setting `prototypes`. 0 stands for auto."""

    def count(value: Any) -> int:
        if value == "auto" or (type(value) is int and 1 <= value <= _MOST_PROTOTYPES):
            return 0 if value == "auto" else value
        raise ValueError

    def pair(value: Any) -> tuple[int, int]:
        head, tail = value if isinstance(value, list) else (value, value)
        return count(head), count(tail)

    try:
        given = text if text == "auto" else json.loads(text)
        by_relation = given if isinstance(given, dict) else {OTHER_RELATIONS: given}
        return {name: pair(it) for name, it in ({OTHER_RELATIONS: "auto"} | by_relation).items()}
    except ValueError:
        raise UserError(
            f"{option('prototypes')} must be auto, a count from 1 to {_MOST_PROTOTYPES}, "
            f'[HEAD, TAIL], or those by relation, as in {{"lives in": [2, 3], "*": 4}}; '
            f"not {text!r}."
        ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbeddingSettings:
    """What decides the learnt weights. A preset fills in those that have no default."""

    model: str = setting(NAME, f"The score function: {', '.join(MODEL_NAMES)}.", "complex")
    typing: str = setting(NAME, f"Learns types too: {', '.join(TYPING_NAMES)}.", "none")
    pretrain: str = setting(
        one_of("none", "metagraph"), "Learns clusters of like entities first.", "none"
    )
    preset: str = setting(
        one_of("quick", "default", "best", "paper"),
        "How much time to spend, or the source paper's recipe. Derives the other settings.",
        "default",
    )
    source: str = setting(
        one_of("chapter3", "chapter4", "poster"),
        "Whose recipe the paper preset follows; by default, the method's own.",
        "chapter4",
        {"preset": ("paper",)},
    )
    seed: int = setting(WHOLE, "Decides the hold-out, the first weights and the batches.", 0)
    dim: int = setting(COUNT, "Real numbers in an entity's vector.")
    epochs: float = setting(POSITIVE, "The most passes over the training triples.")
    batch_size: int = setting(COUNT, "Triples in a step; each is learnt in both directions.")
    negatives: int = setting(WHOLE, "Candidates shared by a batch; 0 takes every entity.")
    sampler: str = setting(
        one_of("degree", "uniform"),
        "Draws candidates by the root of their degree, or evenly.",
        used_if={"negatives": _all_but(0, such_as=(1024,))},
    )
    negatives_per_triple: int = setting(
        WHOLE, "Splits the candidates into sets of this many, and scores a query against one.", 0
    )
    correct_sampling: bool = setting(
        SWITCH,
        "Makes the softmax over the candidates estimate that over all entities.",
        True,
        {"loss": ("softmax",)},
    )
    norm: str = setting(
        one_of("l1", "l2"),
        "RotatE's distance: the sum of the coordinates' moduli, or the Euclidean one.",
        "l1",
        {"model": ("rotate",)},
    )
    exact_every: int = setting(
        COUNT, "Computes an L1 distance in one step of this many, and a faster L2 in the rest.", 1
    )
    loss: str = setting(NAME, "softmax, margin, logistic or self_adversarial.", "softmax")
    margin: float = setting(
        WEIGHT,
        "The margin loss's margin; the logistic losses' offset.",
        used_if={"loss": ("margin", "logistic", "self_adversarial")},
    )
    temperature: float = setting(
        POSITIVE, "Sharpens the self-adversarial weights.", 1.0, {"loss": ("self_adversarial",)}
    )
    sharpness: float = setting(POSITIVE, "Multiplies every score: the thesis's theta.", 1.0)
    regulariser: str = setting(
        one_of("n3", "l2", "dura"), "The penalty on a batch's rows.", used_if=_PENALISED
    )
    penalty: float = setting(WEIGHT, "The regulariser's weight.")
    penalise_negatives: bool = setting(
        SWITCH,
        "Penalises a query's candidates in place of its answer.",
        False,
        {**_PENALISED, "regulariser": ("n3", "l2")},
    )
    relation_weight: float = setting(WEIGHT, "The weight of predicting a triple's relation.")
    dropout: float = setting(SHARE, "Dropout on head rows, and inside networks.")
    optimiser: str = setting(one_of("adagrad", "adam"), "For the entity and relation tables.")
    learning_rate: float = setting(POSITIVE, "For the entity and relation tables.")
    network_learning_rate: float = setting(
        POSITIVE,
        "Adam's rate for a model's network.",
        used_if={"model": _these_or_users(MODEL_NAMES, "tucker", "conve", "parame")},
    )
    relation_rate: float = setting(POSITIVE, "The relation table's rate, as a multiple.", 1.0)
    mixing_rate: float = setting(
        POSITIVE,
        "A relation matrix's rate off its diagonal, as a share of the rate on it.",
        1.0,
        {"model": _these_or_users(MODEL_NAMES, "rescal", "parame")},
    )
    damping: float = setting(WEIGHT, "Added to the optimiser's squared gradients.")
    initialiser: str = setting(
        one_of("normal", "glorot"), "The distribution of the first weights.", "normal"
    )
    init_scale: float = setting(
        POSITIVE,
        "The standard deviation of the first weights.",
        used_if={"initialiser": ("normal",)},
    )
    averaging: float = setting(
        SHARE, "The model is an average of the weights over this last share of the steps."
    )
    reciprocal: bool = setting(SWITCH, "Learns a second row for each relation's head side.")
    validate_every: float = setting(POSITIVE, "Epochs between validations.")
    patience: int = setting(COUNT, "Stops after this many validations without a gain.")
    stop_at_mrr: float = setting(
        WEIGHT, "Stops once validation MRR reaches this; 0 never does.", 0.0
    )
    precision: str = setting(
        one_of("float32", "bfloat16"),
        "Of the inputs to training's matrix products; bfloat16 where the hardware has it.",
    )
    prototypes: str = setting(
        Rule(str, "text", lambda text: bool(prototype_counts(text))),
        'For each slot: auto, K, [HEAD, TAIL], or by relation, as {"lives in": [2, 3], "*": 4}.',
        "auto",
        _PROTOTYPES,
    )
    prototype_gate: str = setting(
        one_of("nearness", "max_softmax"),
        "From the prototypes' matches to a gate.",
        "nearness",
        _PROTOTYPES,
    )
    prototype_penalty: float = setting(
        WEIGHT, "The prototypes' penalty, as a multiple.", 1.0, _PROTOTYPES | _PENALISED
    )
    composition: str = setting(
        one_of("log", "product", "sum", "sigmoids"), "How type gates join the score.", "log", _GATED
    )
    gate_scale: float = setting(
        Rule(float, "a number other than 0", lambda x: 0 < abs(x) < math.inf),
        "Multiplies a gate's logit: the thesis's alpha.",
        1.0,
        _GATED,
    )
    unit_types: bool = setting(
        SWITCH, "Scales type vectors to unit length.", True, {"typing": ("separate",)}
    )
    calibration_weight: float = setting(
        WEIGHT,
        "Adds the typing's own loss to the main one, with this weight.",
        0.0,
        {**_OWN_LOSS, "calibration_rate": (0.0,)},
    )
    calibration_rate: float = setting(
        WEIGHT, "Learns that loss in passes of its own instead, at this rate.", 0.0, _OWN_LOSS
    )
    calibration_every: int = setting(
        COUNT, "That loss is used in one epoch of this many, from the first.", 1, _OWN_LOSS
    )
    cooccurrence_cap: float = setting(
        POSITIVE, "Higher co-occurrences weigh no more.", 250.0, {"typing": ("cooccurrence",)}
    )
    cluster_share: float = setting(
        SHARE, "A metagraph's clusters, as a share of entities.", 0.7, _PRETRAINED
    )
    pretrain_epochs: float = setting(POSITIVE, "Passes over each metagraph.", 200.0, _PRETRAINED)
    levels: int = setting(COUNT, "Metagraphs, each of the one before.", 1, _PRETRAINED)
    overlap: float = setting(
        SHARE, "An entity's share in clusters other than its own.", 0.0, _PRETRAINED
    )
    #: Not a choice: what the user's own model, gate and loss compute on fixed inputs.
    fingerprints: dict[str, list[float]] = dataclasses.field(
        default_factory=dict, repr=False, hash=False
    )

    @property
    def title(self) -> str:
        typing = f" with {self.typing} typing" * (self.typing != "none")
        return f"{self.model} of width {self.dim}{typing}"
