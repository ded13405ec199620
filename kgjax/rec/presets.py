"""A recommender's settings, from the statistics of the log that it may learn from."""

from typing import Any

import numpy as np

from kgjax.engine.sharding.layout import round_up
from kgjax.errors import UserError
from kgjax.messages import option
from kgjax.rec.log import Log
from kgjax.rec.settings import NETWORK_NAMES, OWN, REC_FIELDS, RecSettings
from kgjax.settings.rules import no_effect

_USUAL_SUPPORT, _MOST_SUPPORT = 10, 500
# Fewer warm items than this leave too few to hold out as cold.
_FEWEST_FOR_COLD = 60
# With this many new items in the validation period, none needs to be held out.
_ENOUGH_NEW_ITEMS = 30
#: By preset, multiples of the network's width, and of the steps of training and of tuning.
EFFORTS = {"quick": (0.5, 0.3), "default": (1, 1), "best": (2, 3), "paper": (1, 1)}

_NARROW: dict[str, Any] = {"dim": 32, "batch_size": 64, "steps": 1500, "validate_every": 150}
_NARROW |= {"patience": 3, "learning_rate": 0.005, "inner_steps": 1, "second_order": True}
_SLOW = _NARROW | {"batch_size": 32, "steps": 900, "second_order": False}
_WIDE = _NARROW | {"dim": 64, "batch_size": 512, "validate_every": 50, "patience": 5}
_BY_NETWORK = {
    "hyperrs": _WIDE | {"inner_rate": 0.1},
    "melu": _NARROW | {"inner_steps": 2, "inner_rate": 0.3},
    "s2meta": _SLOW | {"inner_steps": 20, "inner_rate": 0.1},
    "metatl": _NARROW | {"inner_rate": 1.0},
    "mecos": _NARROW | {"inner_rate": 1.0},
    OWN: _NARROW | {"inner_rate": 0.1},
    "printed": _SLOW | {"inner_rate": 0.001, "learning_rate": 0.001, "weight_decay": 0.0},
}
# Weight decay forgets what this many passes over the episodes do not renew.
_MEMORY_IN_EPOCHS, _MOST_DECAY = 18, 3.0
# In `auto`, the network's steps times the items in each, since it is one source of several.
_ITEM_STEPS, _FEWEST_STEPS = 2e7, 300


def settings_for(log: Log, chosen: dict[str, Any], devices: int, new_items: int = 0) -> RecSettings:
    """`chosen` has the `split`. `new_items` counts the described ones that validation brings."""
    model, preset = chosen.get("model", "auto"), chosen.get("preset", "default")
    _check(log, model, preset, chosen)
    network = "printed" if (model, preset) == ("hyperrs", "paper") else model
    values: dict[str, Any] = dict(_BY_NETWORK.get(network, _BY_NETWORK["hyperrs"]))
    if model == "auto":
        affordable = int(_ITEM_STEPS / len(log.warm)) // 50 * 50
        values |= {"steps": min(values["steps"], max(affordable, _FEWEST_STEPS)), "patience": 3}
    width, length = EFFORTS[preset]
    lengths = log.histories.lengths[log.histories.lengths > 1]
    episodes = max(np.minimum(lengths - 1, 50).sum() / 4 if log.horizon else 0.6 * len(lengths), 64)
    described = bool(log.catalogue.is_described.any())
    needs_cold = described and len(log.warm) >= _FEWEST_FOR_COLD and new_items < _ENOUGH_NEW_ITEMS
    batch_size = min(values["batch_size"], 2 ** int(np.log2(episodes / 2)))
    values |= {
        "dim": int(values["dim"] * width),
        "steps": int(values["steps"] * length),
        "batch_size": round_up(batch_size, devices),
        "support": _support(lengths, bool(log.horizon)),
        "query": _USUAL_SUPPORT * (preset == "paper"),
        "cold_share": 0.2 * needs_cold,
        "id_dropout": 0.1 * described,
    }
    values |= chosen
    decay = values["batch_size"] / (episodes * _MEMORY_IN_EPOCHS * values["learning_rate"])
    values.setdefault("weight_decay", min(float(f"{decay:.2g}"), _MOST_DECAY))
    return RecSettings(**values)


def _support(lengths: np.ndarray, in_order: bool) -> int:
    """Half of a typical history, so that as much is left to predict; in a backtest, most of one."""
    if not len(lengths):
        return 1
    typical = np.quantile(lengths, 0.75) if in_order else np.median(lengths) // 2
    return int(np.clip(typical, 1, _USUAL_SUPPORT))


def _check(log: Log, model: str, preset: str, chosen: dict[str, Any]) -> None:
    if preset == "paper" and model == "auto":
        given = option("preset", "paper"), option("model", "hyperrs")
        raise UserError(f"The thesis has no auto. Give {given[0]} with {given[1]}.")
    if chosen.get("steps") == 0 and model in (*NETWORK_NAMES, OWN):
        raise UserError(f"A network needs {option('steps')} of 1 or more.")
    for name in chosen.keys() - {"steps"} if chosen.get("steps") == 0 else ():
        if REC_FIELDS[name].metadata["used_if"]:
            raise no_effect(name, f"with {option('steps', 0)}")
    if chosen.get("support", 0) > _MOST_SUPPORT:
        raise UserError(
            f"{option('support')} is at most {_MOST_SUPPORT}. Longer histories are served anyway."
        )
    described = log.catalogue.is_described.any()
    lacking = {
        option("model", "content"): model == "content" and not described,
        "HyperRS as printed": (model, preset) == ("hyperrs", "paper") and not log.has_attributes,
        option("cold_share"): chosen.get("cold_share") and not described,
    }
    for what in filter(lacking.get, lacking):
        raise UserError(
            f"{what} needs item attributes. Give {option('items')} or {option('graph')}."
        )
