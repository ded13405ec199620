"""The models that the setting `model` names."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax.numpy as jnp

from kgjax.errors import UserError
from kgjax.messages import option
from kgjax.scores import bilinear, comparisons, coordinatewise, distance
from kgjax.scores.model import Field, Model, Recipe, angles, identity, unit_normal, vector, zeros
from kgjax.settings.embedding import MODEL_NAMES

MODELS: dict[str, Model] = {}
#: Every model that a user has registered under each name, oldest first.
USER_MODELS: dict[str, list[Model]] = {}


def register(model: Model) -> Model:
    """Makes a user's model known by its name, so that its runs can be loaded.

    Several models may share a name: a run takes the one that computes what it was trained with.

    Args:
      model: its name must not be a built-in model's.

    Returns:
      The same model.
    """
    if model.name in MODEL_NAMES and MODELS.get(model.name, model) is not model:
        raise UserError(f"{model.name!r} is a built-in model. Give yours another name.")
    if model.name not in MODEL_NAMES:
        MODELS[model.name] = model
        USER_MODELS.setdefault(model.name, []).append(model)
    return model


def find_model(name: str) -> Model:
    """The registered model of this name."""
    if name not in MODELS:
        raise UserError(
            f"Unknown model {name!r}. Choose {option('model')} from: {', '.join(MODELS)}. "
            "A model of your own needs kgjax.register(model) first."
        )
    return MODELS[name]


def _network(name: str) -> Callable[[int], Any]:
    def build(dim: int) -> Any:
        from kgjax.scores import networks  # Flax is slow to import

        return getattr(networks, name)(dim)

    return build


def _from_network(output: Any, relation: Any) -> Any:
    return output


# For models whose relations mix coordinates, where N3's penalty on each coordinate means little.
_MIXING = Recipe("dura", penalty=1.25, penalty_power=0.45, sparse_rate=0, width=0.5, time=2)
_MATRICES = replace(_MIXING, learning_rate=0.17, query_cost=8)
_TRANSLATING = Recipe("l2", 0.3, sparse_rate=0, init_scale=0.1, width=0.5, penalty=0, offset=6)
# Under the softmax, rotations can memorise a graph by spreading it out. A margin fixes the scale.
_ROTATING = replace(
    _TRANSLATING,
    loss="self_adversarial",
    offset=4,
    largest_offset=4.8,
    temperature=2,
    learning_rate=0.07,
    init_scale=0.014,
    rate_power=0.5,
    relation_rate=10,
    exact_every=32,
    reciprocal_if_sparse=False,
    width=1,
    negatives=0.25,
    time=1.25,
)
# On a sparse graph, a penalty on every entity does that better, and the exact distance pays.
_ROTATING_IF_SPARSE = replace(
    _ROTATING,
    loss="softmax",
    correct_sampling=False,
    penalty=5.9,
    penalise_negatives=True,
    exact_every=1,
    negatives=0.5,
    negatives_per_triple=128,
    width=0.75,
    time=1,
)

_BILINEAR = (
    Model(
        "complex",
        bilinear.complex_product,
        invert=bilinear.conjugate,
        relation_query=lambda h, t: bilinear.complex_product(bilinear.conjugate(h), t),
        parts=2,
    ),
    Model("distmult", bilinear.distmult, invert=lambda r: r, relation_query=bilinear.distmult),
    Model(
        "rescal",
        bilinear.rescal,
        relation=lambda dim: Field((dim, dim), mixes=True),
        invert=jnp.transpose,
        grouped=True,
        recipe=replace(_MATRICES, dropout=0.1),
    ),
    Model(
        "analogy",
        bilinear.analogy,
        invert=bilinear.analogy_conjugate,
        relation_query=lambda h, t: bilinear.analogy(bilinear.analogy_conjugate(h), t),
        width_step=4,
    ),
    Model(
        "simple",
        bilinear.simple,
        invert=bilinear.swap_halves,
        relation_query=lambda h, t: h * bilinear.swap_halves(t) / 2,
        width_step=2,
        # Its score is halved, so ComplEx's penalty would weigh twice as much.
        recipe=Recipe(penalty=0.4),
    ),
    Model(
        "tucker",
        _from_network,
        relation=lambda dim: Field((-(-dim // 4),), unit_normal, penalised=False),
        network=_network("TuckER"),
        grouped=True,
        recipe=replace(
            _MATRICES, learning_rate=0.25, init_scale=0.1, dropout=0.2, width=0.375, query_cost=16
        ),
    ),
    Model(
        "hole",
        bilinear.hole,
        invert=bilinear.reverse_circularly,
        relation_query=lambda h, t: bilinear.hole(bilinear.reverse_circularly(h), t),
        recipe=replace(_MIXING, learning_rate=0.35, penalty=0.9, query_cost=2),
    ),
    Model(
        "quate",
        bilinear.quate,
        relation=lambda dim: Field((dim,), unit_normal, penalised=False),
        invert=partial(bilinear.conjugate, parts=4),
        parts=4,
        recipe=Recipe(penalty=1.1, penalty_power=0.6),
    ),
)

_TRANSLATION: dict[str, Any] = {"invert": jnp.negative, "relation_query": lambda h, t: t - h}
_DISTANCE = (
    Model("transe", distance.transe, comparisons.l2, **_TRANSLATION, recipe=_TRANSLATING),
    Model(
        "transe_l1",
        distance.transe,
        coordinatewise.l1,
        **_TRANSLATION,
        recipe=replace(
            _TRANSLATING,
            learning_rate=0.05,
            init_scale=0.02,
            width=0.25,
            negatives=0.25,
            penalty=0.6,
            time=3,
        ),
    ),
    Model(
        "transh",
        distance.transh,
        comparisons.hyperplane_l2,
        relation=lambda dim: {"shift": vector(dim), "normal": Field((dim,), penalised=False)},
        view=distance.transh_projection,
        invert=distance.shift_back,
        recipe=_TRANSLATING,
    ),
    Model(
        "transr",
        distance.transr,
        comparisons.l2,
        relation=lambda dim: {
            "shift": vector(dim),
            "matrix": Field((dim, dim), identity, penalised=False, rate=0.02),
        },
        project=distance.transr_projection,
        invert=distance.shift_back,
        grouped=True,
        recipe=replace(_TRANSLATING, width=0.25, negatives=0.25, time=2, query_cost=24),
    ),
    Model(
        "transd",
        distance.transd,
        comparisons.sheared_l2,
        entity=lambda dim: {"vector": vector(dim), "weights": vector(dim)},
        relation=lambda dim: {"shift": vector(dim), "direction": vector(dim)},
        candidate=distance.transd_entity,
        view=distance.transd_projection,
        invert=distance.shift_back,
        recipe=_TRANSLATING,
    ),
    Model(
        "rotate",
        distance.rotate,
        coordinatewise.complex_l1,
        relation=lambda dim: Field((dim // 2,), angles, penalised=False, rate=4),
        invert=jnp.negative,
        parts=2,
        recipe=replace(_ROTATING, if_sparse=_ROTATING_IF_SPARSE),
    ),
    Model(
        "toruse",
        distance.toruse,
        comparisons.torus,
        candidate=distance.on_circles,
        invert=jnp.negative,
        recipe=replace(_TRANSLATING, learning_rate=0.18, query_cost=4),
    ),
)

_NEURAL = (
    Model(
        "conve",
        _from_network,
        comparisons.biased_dot,
        entity=lambda dim: {"vector": vector(dim), "bias": Field((), zeros, penalised=False)},
        network=_network("ConvE"),
        width_step=8,
        recipe=replace(
            _MIXING,
            regulariser="l2",
            penalty=4.9,
            penalty_power=1.1,
            learning_rate=0.16,
            init_scale=0.1,
            dropout=0.15,
            width=0.25,
            time=5,
            query_cost=70,
        ),
    ),
    Model(
        "parame",
        _from_network,
        relation=lambda dim: dict.fromkeys(
            ("gate", "value"), Field((dim, dim), penalised=False, mixes=True)
        ),
        network=_network("ParamE"),
        grouped=True,
        recipe=replace(
            _MATRICES, learning_rate=0.22, network_learning_rate=1e-4, width=0.25, dropout=0.1
        ),
    ),
)

MODELS |= {model.name: model for model in (*_BILINEAR, *_DISTANCE, *_NEURAL)}
