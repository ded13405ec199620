"""`auto`: a weighted sum of models, with one set of weights for warm items and one for cold.

The weights maximise the likelihood of validation users' items, in one softmax over the best warm
and cold candidates together. That puts the two kinds on one scale.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kgjax.rec.histories import Histories
from kgjax.rec.log import Log, Scoring
from kgjax.rec.metrics import by_user, headline, summarise
from kgjax.rec.protocol import HeldOut

#: By kind of item: an `offset`, and by model the weights of z and of asinh z.
Weights = dict[str, dict[str, Any]]

_SHORTLIST = {"warm": 100, "cold": 50}
_PRIOR = 2.0  # as many users' worth of pull towards zero
_LEAST_WEIGHT = 2e-3
# With this many cold items to judge by, their weights are half fitted and half even.
_COLD_ITEMS_FOR_HALF = 500
_NEVER = -100.0


class _Shortlists(NamedTuple):
    features: np.ndarray  # [users, places, models, 2]
    targets: np.ndarray  # [users, places]; a user's add up to 1, or to 0
    real: np.ndarray  # [users, places]
    cold_spreads: np.ndarray  # [users, models], of z over all cold candidates
    kinds: np.ndarray  # [places], 0 for warm and 1 for cold
    cold_items: int


def untuned(log: Log) -> Weights:
    """For a log too small to fit weights on: EASE, and a little of content and of popularity."""
    terms = {"offset": 0.0, "ease": [1.0, 0.0], "popular": [0.1, 0.0]}
    if log.has_attributes:
        return dict.fromkeys(_SHORTLIST, terms | {"content": [0.3, 0.0]})
    return {"warm": terms, "cold": {"offset": _NEVER}}


def models_in(weights: Weights) -> list[str]:
    return sorted({name for terms in weights.values() for name in terms} - {"offset"})


def bind(weights: Weights, members: Mapping[str, Scoring], log: Log) -> Scoring:
    def scoring(histories: Histories) -> np.ndarray:
        totals = {
            kind: np.full((len(histories), len(getattr(log, kind))), terms["offset"], np.float32)
            for kind, terms in weights.items()
        }
        for name in models_in(weights):
            for kind, z in _standardised(members[name](histories), log).items():
                plain, squashed = np.asarray(weights[kind].get(name, (0, 0)), np.float32)
                totals[kind] += plain * z + (squashed and squashed * np.arcsinh(z))
        return log.side_by_side(totals["warm"], totals["cold"])

    return scoring


def fit(
    members: Mapping[str, Scoring], figures: Mapping[str, Any], log: Log, valid: HeldOut
) -> tuple[Weights, dict[str, Any]]:
    """The weights, and the blend's validation figures, judged out of fold.

    `figures` are the members' own. If the blend is clearly behind the best of them on warm items,
    that model is used alone there.
    """
    kinds = [kind for kind in _SHORTLIST if kind in valid.candidates]
    best = {kind: max(members, key=lambda name: headline(figures[name][kind])) for kind in kinds}
    lists = _shortlists(members, best, log, valid)
    allowed = {kind: list(members) for kind in kinds}
    folds = np.array_split(np.arange(len(valid)), 2)

    def out_of_fold() -> dict[str, Any]:
        parts = [
            by_user(bind(_weights(lists, rest, members, allowed), members, log), valid.take(fold))
            for fold, rest in (folds, folds[::-1])
        ]
        return summarise({kind: np.concatenate([p[kind] for p in parts]) for kind in parts[0]})

    found = out_of_fold()
    if _is_behind(found["warm"], figures[best["warm"]]["warm"]):
        allowed["warm"] = [best["warm"]]
        found = out_of_fold()
    weights = _weights(lists, np.arange(len(valid)), members, allowed)
    if log.has_attributes and "cold" not in kinds:  # nothing to fit on, yet new items may come
        weights["cold"] = weights["warm"] | {"content": weights["warm"].get("content", [0.1, 0.0])}
    return weights, found


def _is_behind(ours: dict[str, Any], best: dict[str, Any]) -> bool:
    """By a standard error, since the best of several figures is partly luck."""
    return headline(ours) < headline(best) - headline(best["standard_errors"])


def _standardised(scores: np.ndarray, log: Log) -> dict[str, np.ndarray]:
    """By each user's warm scores, so that new items change no other's."""
    warm = scores.take(log.warm, axis=1) if len(log.cold) else scores
    centre = warm.mean(axis=1, keepdims=True)
    warm, cold = warm - centre, scores.take(log.cold, axis=1) - centre
    spread = np.sqrt(np.einsum("ui,ui->u", warm, warm)[:, None] / np.float32(warm.shape[1]))
    scale = 1 / np.where(spread > 1e-5 * np.abs(centre), spread, np.float32(np.inf))
    return {"warm": warm * scale, "cold": cold * scale}


def _shortlists(
    members: Mapping[str, Scoring], best: dict[str, str], log: Log, valid: HeldOut
) -> _Shortlists:
    parts = [_shortlists_of(members, best, log, part) for part in valid.parts()]
    return _Shortlists._make(
        [*(np.concatenate([p[n] for p in parts]) for n in range(4)), *parts[0][4:]]
    )


def _shortlists_of(
    members: Mapping[str, Scoring], best: dict[str, str], log: Log, held: HeldOut
) -> _Shortlists:
    scores = {name: _standardised(member(held.support), log) for name, member in members.items()}
    given, asked = (h.matrix(len(log.catalogue)).toarray() > 0 for h in (held.support, held.query))
    lists = []
    for number, (kind, leader) in enumerate(best.items()):
        ids = getattr(log, kind)
        allowed = held.candidates[kind][ids] & ~given[:, ids]
        count = min(_SHORTLIST[kind], len(ids))
        order = np.where(allowed, scores[leader][kind], -np.inf)
        top = np.argpartition(order, -count, axis=1)[:, -count:]
        z = np.stack([np.take_along_axis(s[kind], top, 1) for s in scores.values()], axis=-1)
        real = np.take_along_axis(allowed, top, 1)
        hits = np.take_along_axis(asked, ids[top], 1) & real
        lists.append((np.stack([z, np.arcsinh(z)], -1), hits, real, np.full((1, count), number)))
    features, hits, real, kinds = (np.concatenate(parts, 1) for parts in zip(*lists, strict=True))
    cold = held.candidates.get("cold", log.popularity < 0)[log.cold]
    spreads = [
        s["cold"][:, cold].std(axis=1) if cold.any() else np.zeros(len(held))
        for s in scores.values()
    ]
    targets = hits / hits.sum(axis=1, keepdims=True).clip(1)
    return _Shortlists(features, targets, real, np.transpose(spreads), kinds[0], int(cold.sum()))


def _evened(pairs: np.ndarray, spreads: np.ndarray, items: int) -> np.ndarray:
    """Cold weights [models, 2], moved towards an equal say for each model that tells items apart.

    All users meet the same few cold items, so a fit follows those items' luck.
    """
    telling, share = spreads > 1e-4, _COLD_ITEMS_FOR_HALF / (_COLD_ITEMS_FOR_HALF + items)
    say = max(pairs.sum(axis=1) @ spreads, 0.1) / max(telling.sum(), 1)
    even = np.where(telling, say / spreads.clip(1e-4), 0)
    return (1 - share) * pairs + share * even[:, None] / 2


def _weights(
    lists: _Shortlists, users: np.ndarray, members: Mapping[str, Any], allowed: dict[str, list[str]]
) -> Weights:
    """No weight is negative, so a model that does not help drops out."""
    from scipy import optimize, special

    targets, real = lists.targets[users], lists.real[users]
    features = lists.features[users].reshape(*targets.shape, -1)
    features = np.dstack([features, np.ones_like(features[..., 0])])
    blocks = [features[:, lists.kinds == number] for number in range(len(allowed))]
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        rows = flat.reshape(len(blocks), -1).astype(np.float32)
        logits = np.hstack([block @ row for block, row in zip(blocks, rows, strict=True)])
        logs = special.log_softmax(np.where(real, logits, _NEVER).astype(float), axis=1)
        errors = np.asarray(np.exp(logs) * targets.sum(axis=1, keepdims=True) - targets, np.float32)
        parts = zip(np.split(errors, ends, axis=1), blocks, strict=True)
        slope = np.concatenate([np.tensordot(error, block) for error, block in parts])
        pulled = flat * is_weight
        return _PRIOR / 2 * pulled @ pulled - np.sum(targets * logs), slope + _PRIOR * pulled

    bounds = [
        bound
        for names in allowed.values()
        for bound in [(0, None if name in names else 0) for name in members for _ in range(2)]
        + [(_NEVER, -_NEVER)]
    ]
    is_weight = np.array([low == 0 for low, _ in bounds])
    flat = optimize.minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    if "cold" in allowed:
        rows = flat.reshape(2, -1)
        spreads = lists.cold_spreads[users].mean(axis=0)
        rows[1, :-1] = _evened(rows[1, :-1].reshape(-1, 2), spreads, lists.cold_items).ravel()
        fixed = [
            (x, x) if weight else bound
            for x, weight, bound in zip(flat, is_weight, bounds, strict=True)
        ]
        flat = optimize.minimize(loss, flat, jac=True, bounds=fixed).x  # the offsets again
    weights: Weights = {"cold": {"offset": _NEVER}}
    for (kind, names), row in zip(allowed.items(), flat.reshape(len(blocks), -1), strict=True):
        pairs = dict(zip(members, row[:-1].reshape(-1, 2).tolist(), strict=True))
        kept = {name: pair for name, pair in pairs.items() if max(pair) >= _LEAST_WEIGHT}
        weights[kind] = {"offset": float(row[-1]), **(kept or {names[0]: [_LEAST_WEIGHT, 0.0]})}
    return weights
