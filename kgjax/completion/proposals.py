"""The likeliest missing facts of the whole graph.

The embedding alone picks a pool from the most open queries; the pool is then assessed in full.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from kgjax.completion.probabilities import Assessor, Calibrator
from kgjax.data import from_numpy
from kgjax.data.graph import first_rows
from kgjax.inference.predictor import ROLES
from kgjax.loop.progress import with_progress
from kgjax.ranking.metrics import log_sum

_QUERIES_AT_ONCE, _FEWEST_ANSWERS = 8192, 32
_LEAST_SPARE, _MOST_SPARE = 2000, 10_000


def propose(
    assessor: Assessor,
    calibrator: Calibrator | None,
    top: int,
    least_probability: float,
    relations: Sequence[int],
    about: np.ndarray | None,
) -> pa.Table:
    """The best triples in order, with probabilities if there is a calibrator."""
    wanted = np.isin(np.arange(assessor.predictor.relations), relations) | (not relations)
    if calibrator:
        wanted &= np.isfinite(calibrator.calibration.offsets)
    pool = _pool(assessor, top + int(np.clip(9 * top, _LEAST_SPARE, _MOST_SPARE)), wanted, about)
    merits, scores = np.empty(len(pool)), np.empty(len(pool), np.float32)
    for part in with_progress("assess", len(pool), _QUERIES_AT_ONCE):
        found = assessor(pool[part])
        scores[part] = found.log_probabilities.mean(axis=0)
        merits[part] = (
            calibrator.held_out_chance(found, pool[part])
            if calibrator
            else found.promise.mean(axis=0)
        )
    best = np.argsort(-merits, kind="stable")[:top]
    columns = {}
    if calibrator:
        chances = np.asarray(calibrator.true_chance(merits[best]), np.float32)
        best = best[chances >= least_probability]
        columns["probability"] = from_numpy(chances[: len(best)])
    labelled = assessor.predictor.graph.labelled(pool[best])
    columns = (
        {role: labelled[role] for role in ROLES} | columns | {"score": from_numpy(scores[best])}
    )
    return assessor.predictor.with_names(columns, **dict(zip(ROLES, pool[best].T, strict=True)))


def _pool(
    assessor: Assessor, size: int, wanted: np.ndarray, about: np.ndarray | None
) -> np.ndarray:
    """No answer can take more than its query's rate, so the search stops at a rate too low."""
    predictor = assessor.predictor
    queries, rates = assessor.openness.open_queries(predictor.answerable(about))
    order = np.argsort(-rates, kind="stable")
    order = order[np.tile(wanted, 2)[queries[order, 1]] & (rates[order] > 0)]
    queries, log_rates = queries[order], np.log(rates[order])
    answers = max(_FEWEST_ANSWERS, 4 * size // max(len(queries), 1))
    pool, promise, least = np.empty((0, 3), np.int32), np.empty(0), -np.inf
    for part in with_progress(
        "search", len(queries), max(1, _QUERIES_AT_ONCE * _FEWEST_ANSWERS // answers)
    ):
        if not len(queries) or log_rates[part.start] < least:
            break
        triples, values = _answers(assessor, queries[part], log_rates[part], answers, least)
        promise = np.concatenate([promise, values])
        best_first = np.argsort(-promise, kind="stable")
        pool = np.concatenate([pool, triples])[best_first]
        kept = first_rows(pool)[:size]
        pool, promise = pool[kept], promise[best_first[kept]]
        least = promise[-1] if len(pool) == size else -np.inf
    return pool


def _answers(
    assessor: Assessor, queries: np.ndarray, log_rates: np.ndarray, count: int, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """New triples that are plausible at both ends, with promise above `least`."""
    predictor, relations = assessor.predictor, assessor.predictor.relations
    allowed = {"candidates": predictor.answerable(None), "loopless": predictor.loopless}
    exclusions = predictor.exclusions(queries, predictor.graph.facts, **allowed)
    best = predictor.ranker.best(predictor.params, queries, exclusions, count)
    promise = best.scores - log_sum(best.scores)[:, None] + log_rates[:, None]
    rows, places = np.nonzero(promise > least)
    heads, kinds, tails = *queries[rows, :2].T, best.entities[rows, places]
    plausible = assessor.openness(tails, (kinds + relations) % (2 * relations)) > 0
    triples = np.column_stack([heads, kinds % relations, tails])
    triples[kinds >= relations] = triples[kinds >= relations, ::-1]
    return triples[plausible], promise[rows, places][plausible]
