"""The likeliest missing facts of the whole graph.

A pool is picked from the queries that lack most answers, and is then assessed from both ends.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from kgjax.data.arrays import from_numpy
from kgjax.data.graph import ROLES, as_triples, first_rows, is_among
from kgjax.engine.progress import with_progress
from kgjax.errors import UserError
from kgjax.graph.embedding.ranking.metrics import log_sum
from kgjax.graph.facts import Facts
from kgjax.graph.predictor import Predictor
from kgjax.graph.probability.assessment import Assessor
from kgjax.graph.probability.calibrator import Calibrator
from kgjax.messages import counted, log, option

_QUERIES_AT_ONCE, _FEWEST_ANSWERS, _MOST_ANSWERS = 4096, 32, 1024
_QUERIES_WITH_EVIDENCE = 8192  # the embedding alone answers the rest, several times as fast
# One pool serves every `top` up to half its size, so that each such list begins the longer ones.
_LEAST_POOL, _POOL_OF_AN_ENTITY, _MOST_POOL = 6000, 200, 2_000_000
_COLD_RATE = 10  # A cold entity lacks all of its facts, and any other about a tenth.


class Wanted(NamedTuple):
    """Which facts to list. See `TrainedModel.complete`."""

    top: int
    least_probability: float
    relations: Sequence[int]
    about: np.ndarray | None
    reversals: bool


def propose(assessor: Assessor, calibrator: Calibrator | None, wanted: Wanted) -> pa.Table:
    """The best triples in order, with probabilities if there is a calibrator."""
    facts = assessor.predictor.facts
    relations, calibrator = _relations(facts, calibrator, wanted)
    assessor = assessor.remembering(_QUERIES_WITH_EVIDENCE)
    calibrator = calibrator and dataclasses.replace(calibrator, assessor=assessor)
    reversals = _reversals(facts, relations, wanted.about)
    if len(reversals) and not wanted.reversals:
        log.info(
            "Left out %s of known facts. %s lists them.",
            *(counted(len(reversals), "mere reversal"), option("reversals", True)),
        )
    least = (
        _LEAST_POOL
        if wanted.about is None
        else min(_POOL_OF_AN_ENTITY * len(wanted.about), _LEAST_POOL)
    )
    size = int(np.clip(2 * wanted.top, least, _MOST_POOL))
    pool = (
        reversals if wanted.reversals else _pool(assessor.predictor, size, relations, wanted.about)
    )
    merits, scores = _assess(assessor, calibrator, pool, wanted.least_probability)
    best = np.lexsort((-scores, -merits))[: wanted.top]
    columns = {}
    if calibrator:
        best = best[merits[best] >= wanted.least_probability]
        columns["probability"] = from_numpy(merits[best])
    if len(best) == _MOST_POOL < wanted.top:
        log.warning("At most %s are listed at once.", counted(_MOST_POOL, "fact"))
    labelled = facts.graph.labelled(pool[best])
    columns = (
        {role: labelled[role] for role in ROLES} | columns | {"score": from_numpy(scores[best])}
    )
    return facts.with_names(columns, **dict(zip(ROLES, pool[best].T, strict=True)))


def _relations(
    facts: Facts, calibrator: Calibrator | None, wanted: Wanted
) -> tuple[np.ndarray, Calibrator | None]:
    """A mask of the relations to list, and the calibrator if it covers them."""
    chosen = facts.chosen_relations(wanted.relations)
    left_out = chosen & ~calibrator.calibration.covered if calibrator else chosen & False
    if wanted.relations and left_out.any():
        cause = "This relation is not calibrated"
        if wanted.least_probability:
            raise UserError(f"{cause}. Leave out {option('min_probability')}.")
        log.warning("%s, so it gets scores without probabilities.", cause)
        return chosen, None
    if left_out.any():
        kinds = counted(int(left_out.sum()), "relation")
        log.warning(
            "Left out %s with no probabilities. Ask for each by %s.", kinds, option("relation")
        )
    return chosen & ~left_out, calibrator


def _reversals(facts: Facts, relations: np.ndarray, about: np.ndarray | None) -> np.ndarray:
    found = facts.reversals.triples
    kept = relations[found[:, 1]] & ~is_among(found, facts.graph.facts)
    return found[kept if about is None else kept & np.isin(found[:, ::2], about).any(axis=1)]


def _assess(
    assessor: Assessor, calibrator: Calibrator | None, pool: np.ndarray, least_probability: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each triple's probability, or else a stand-in to sort by; and its score."""
    merits, scores = np.zeros((2, len(pool)), np.float32)
    for part in with_progress("assess", len(pool), _LEAST_POOL):
        if calibrator:
            views, merits[part] = calibrator.of_triples(pool[part])
        else:
            views = assessor(pool[part])
            merits[part] = sum(view.log_expected for view in views)
        scores[part] = sum(view.log_probability for view in views) / 2
        if calibrator and merits[part].max(initial=0) < least_probability:
            break  # the rest of the pool looked still less likely
    return merits, scores


def _pool(
    predictor: Predictor, size: int, wanted: np.ndarray, about: np.ndarray | None
) -> np.ndarray:
    """Searches the queries that lack most answers first, until no other could beat the pool."""
    facts = predictor.facts
    directed = np.flatnonzero(np.tile(wanted, 2))
    queries, rates = facts.openness.open_queries(facts.answerable(about), directed)
    if facts.is_cold.any():
        cold, counts = facts.cold_slots.open_queries(facts.answerable(about), directed)
        queries, rates = np.concatenate([queries, cold]), np.append(rates, _COLD_RATE * counts)
    order = np.argsort(-rates, kind="stable")
    queries, log_rates = queries[order], np.log(rates[order])
    answers = int(np.clip(4 * size // max(len(queries), 1), _FEWEST_ANSWERS, _MOST_ANSWERS))
    found, least = [(np.empty((0, 3), np.int32), np.empty(0))], -np.inf
    at_once = _QUERIES_AT_ONCE * _FEWEST_ANSWERS // answers
    for part in with_progress("search", len(queries), at_once):
        if not len(queries) or log_rates[part.start] < least:
            break
        judge = predictor if part.start < _QUERIES_WITH_EVIDENCE else predictor.embedding
        found.append(_answers(judge, queries[part], log_rates[part], answers, least))
        if sum(len(expected) for _, expected in found[1:]) > size // 2:
            found = [_best_distinct(facts, found, size)]
            least = found[0][1][-1] if len(found[0][1]) == size else -np.inf
    return _best_distinct(facts, found, size)[0]


def _best_distinct(facts: Facts, found: list[Any], size: int) -> tuple[np.ndarray, np.ndarray]:
    """The best `size` triples, of which no two are twins."""
    triples, expected = map(np.concatenate, zip(*found, strict=True))
    best_first = np.argsort(-expected, kind="stable")
    kept = best_first[first_rows(facts.mirrors.canonical(triples[best_first]))[:size]]
    return triples[kept], expected[kept]


def _answers(
    predictor: Predictor,
    queries: np.ndarray,
    log_rates: np.ndarray,
    count: int,
    least: float,
) -> tuple[np.ndarray, np.ndarray]:
    """New triples that are plausible at both ends, with the log of their expected count."""
    facts = predictor.facts
    best = predictor.best(queries, facts.new_knowledge, count)
    expected = best.scores - log_sum(best.scores)[:, None] + log_rates[:, None]
    rows, places = np.nonzero(expected > least)
    answered = np.column_stack([queries[rows, :2], best.entities[rows, places]])
    backward = (answered[:, 1] + facts.relations) % (2 * facts.relations)
    plausible = facts.openness(answered[:, 2], backward) > 0
    return as_triples(answered, facts.relations)[plausible], expected[rows, places][plausible]
