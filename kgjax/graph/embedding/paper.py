"""The paper preset: the recipe of a chapter of the thesis (Lu 2023), or of the poster.

Rates and penalties, for which the sources give a grid or nothing, were picked on validation
triples. Each has one value for graphs with many facts for each entity, and one for sparse graphs.
"""

from kgjax.graph.embedding.typings.base import RatesAndPenalties, Typing, Values
from kgjax.scores.model import Model

_SHARED: Values = {
    "relation_weight": 0.0,
    "regulariser": "l2",
    "penalise_negatives": True,
    "sampler": "uniform",
    "correct_sampling": False,
    "exact_every": 1,
    "relation_rate": 1.0,
    "temperature": 1.0,
    "dropout": 0.0,
    "averaging": 0.0,
    "mixing_rate": 1.0,
    "validate_every": 10.0,
    "patience": 5,
}


# Theta scales scores and not the penalty, so a distance needs a far higher one, unless gates shrink
# it again.
_RATES_AND_PENALTIES: RatesAndPenalties = {
    "bilinear": ((0.0005, 0.012), (0.001, 0.02)),
    "bilinear times gates": ((0.0007, 0.007), (0.001, 0.02)),
    "bilinear in a sigmoid": ((0.001, 0.001), (0.001, 0.008)),
    "distance": ((0.0005, 0.3), (0.001, 0.3)),
    "distance in a sigmoid": ((0.001, 0.005), (0.002, 0.01)),
    "distance times gates": ((0.002, 0.011), (0.002, 0.03)),
    "rotation": ((0.0005, 0.5), (0.001, 4.0)),
}


def paper_values(
    model: Model, typing: Typing, triples: int, sparsity: float, chosen: Values
) -> Values:
    """The settings that the sources fix. The user's own, `chosen`, go on top of these."""
    values = typing.paper_values(model, sparsity, chosen)
    values["reciprocal"] = model.invert is None  # a network has no other way to rank heads
    values["initialiser"] = "normal" if "init_scale" in chosen else "glorot"
    if chosen.get("pretrain") == "metagraph":
        values |= {"source": "poster", "cluster_share": 0.7, "pretrain_epochs": 200.0}
    if "calibration_weight" in chosen:  # asks for the typing's loss within the main steps
        values["calibration_rate"] = 0.0
    source, composition = map((values | chosen).get, ("source", "composition"))
    if source == "poster":
        return _SHARED | values | _poster(model, triples, chosen) | {"prototype_penalty": 1.0}
    rates = (_RATES_AND_PENALTIES | typing.paper_rates)[_form_of_score(model, composition)]
    is_sparse = sparsity >= 0.5
    values = _SHARED | _thesis(model, source == "chapter3", is_sparse, *rates[is_sparse]) | values
    if "prototype_penalty" in values:  # the typing gave a weight, and the setting is a multiple
        multiple = values["prototype_penalty"] / values["penalty"]
        values["prototype_penalty"] = float(f"{multiple:.2g}")
    return values


def _thesis(
    model: Model, is_chapter_3: bool, is_sparse: bool, rate: float, penalty: float
) -> Values:
    """Sections 3.3.2 and 4.4.2. Chapter 3 takes its 200 negatives from Jain et al. (2018)."""
    values: Values = {
        "dim": 100 if model.project else 200 * model.parts,
        "loss": "softmax",
        "sharpness": 20.0,
        "optimiser": "adam",
        "epochs": 1000.0,
        "learning_rate": rate,
        "penalty": penalty,
        "batch_size": 1024 if is_sparse else 4096,
        "negatives": 160 if is_sparse else 2560,
        "negatives_per_triple": 20,
    }
    if is_chapter_3:  # its smallest batch is four times as large, which takes twice the rate
        values |= {"batch_size": 4096, "learning_rate": rate * (2 if is_sparse else 1)}
        values |= {"negatives": 1600 if is_sparse else 800, "negatives_per_triple": 200}
    if model.name == "rotate":
        # The thesis names no norm. Theta times a sum of 200 moduli would saturate the softmax.
        values |= {"norm": "l2", "relation_rate": 10.0 if is_sparse else 3.0}
    return values


def _form_of_score(model: Model, composition: str | None) -> str:
    kind = "distance" if model.compare.distance else "bilinear"
    if composition == "sigmoids":
        return f"{kind} in a sigmoid"
    if composition == "product":
        return f"{kind} times gates"
    return "rotation" if model.name == "rotate" else kind


def _poster(model: Model, triples: int, chosen: Values) -> Values:
    """As in Chung and Whang's code. It leaves rates and margins to the command line."""
    values: Values = {"dim": 200, "epochs": 500.0, "batch_size": max(triples // 100, 32)}
    values |= {"negatives": 400, "negatives_per_triple": 25, "optimiser": "adagrad"}
    if model.name == "rotate":
        return values | _poster_rotate(chosen.get("dim", 1024))
    if model.compare.distance:
        # The penalty stands in for unit-length vectors. Without it, relations outgrow the entities.
        return values | {"loss": "margin", "margin": 5.0, "learning_rate": 0.02, "penalty": 0.05}
    return values | {"loss": "logistic", "margin": 0.0, "learning_rate": 0.1, "penalty": 0.002}


def _poster_rotate(dim: int) -> Values:
    """The margin is fixed, so first weights and steps shrink as more moduli are summed."""
    return {
        "dim": dim,
        "batch_size": 1000,
        "negatives": 512,
        "negatives_per_triple": 64,
        "loss": "self_adversarial",
        "margin": 6.0,
        "optimiser": "adam",
        "penalty": 0.0,
        "initialiser": "normal",
        "init_scale": 9 / dim,
        "learning_rate": 0.2 / dim,
        "relation_rate": dim / 20,
    }
