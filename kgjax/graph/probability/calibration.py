"""Fits the chance that a triple is a held-out fact, and estimates the graph's completeness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from kgjax.data.graph import is_among, no_triples
from kgjax.engine.threads import one_blas_thread
from kgjax.graph.evidence.limits import find_limits
from kgjax.graph.probability.assessment import Assessor, View
from kgjax.graph.probability.calibrator import (
    EXPECTED_FEATURES,
    RISING_FEATURES,
    Calibration,
    Calibrator,
    Sizes,
    features,
    missing_shares,
    true_odds,
)
from kgjax.graph.probability.completeness import (
    Completeness,
    completeness_by_slots,
    estimate_completeness,
)
from kgjax.graph.probability.sampling import Sample, draw_sample

FEWEST_TRIPLES = 100
_PRIOR_OF_WEIGHTS, _PRIOR_OF_OFFSETS = 2.0, 3.0
# A relation with more one-sided facts than this loses facts singly and hardly ever whole pairs, so
# its pairs would make the graph look too complete.
_MOST_GAPS = 0.05
_FOLDS, _PROMINENT, _LARGEST_SHIFT = 3, -5.0, 4.0
# Curves are fitted with a slightly low ceiling. With the exact one, noise holds the surest triples
# well below probability 1.
_SATURATION = 0.9


class Fitted(NamedTuple):
    calibration: Calibration
    sizes: Sizes
    completeness: Completeness
    recall: float  # the share of missing facts that are prominent answers to a query


def calibrate(
    assessor: Assessor, held_out: np.ndarray, unseen: np.ndarray, targets: Sequence[int], seed: int
) -> Fitted | None:
    """Returns None if there are too few facts to fit on.

    Args:
      assessor: of a model that has learnt neither `held_out` nor `unseen`.
      held_out: the facts to fit on.
      unseen: other known facts, which no curve is fitted on.
      targets: the relations that facts were held out from; empty for all.
    """
    facts = assessor.predictor.facts
    held_out = held_out[~facts.has_unseen_label(held_out) & ~facts.is_premise(held_out)]
    if len(held_out) < FEWEST_TRIPLES:
        return None
    covered = _covered(facts.trained, held_out, facts.relations)
    covered &= np.isin(np.arange(len(covered)), targets) | (not targets)
    sizes = Sizes(*(int(covered[part[:, 1]].sum()) for part in (facts.trained, held_out, unseen)))
    sample = draw_sample(assessor, held_out, covered, np.random.default_rng([seed, 13]))
    known, limits = np.concatenate([facts.trained, held_out]), find_limits(facts)
    by_slots = (
        completeness_by_slots(known, facts.relations, limits["most_answers"]) if limits else None
    )
    calibration, completeness = _fit_curves(sample, sizes, covered, facts.twin_gaps, by_slots)
    recall = float(np.mean(_is_prominent(sample)[~sample.is_drawn]))
    calibrator = Calibrator(assessor, calibration, sizes, completeness.value)
    shifts = _shifts(
        calibrator, sample.take(~sample.is_fact & ~is_among(sample.triples, unseen)), recall
    )
    return Fitted(calibration.shifted(shifts), sizes, completeness, recall)


def _fit_curves(
    sample: Sample,
    sizes: Sizes,
    covered: np.ndarray,
    gaps: np.ndarray,
    by_slots: Completeness | None,
) -> tuple[Calibration, Completeness]:
    """Estimates the completeness, and then fits each curve under the ceiling that it implies."""
    drawn, fitted_on = sample.take(sample.is_drawn), sample.take(sample.is_fact != sample.is_drawn)
    telling = ~(gaps[drawn.triples[:, 1]] > _MOST_GAPS)
    drawn = drawn.take(telling) if drawn.is_fact[telling].any() else drawn
    surest_first = np.argsort(-_cross_fitted_logits(fitted_on, drawn, len(covered)))
    completeness = estimate_completeness(drawn.is_fact[surest_first], sizes, by_slots)
    ceilings = sizes.fitted_on / sizes.lacking(missing_shares(completeness.value, gaps))
    curves = [_fit(fitted_on, *views, _SATURATION * ceilings) for views in fitted_on.curves]
    weights, offsets = map(np.stack, zip(*curves, strict=True))
    return Calibration(weights, np.where(covered, offsets, np.nan), ceilings), completeness


def _cross_fitted_logits(fitted_on: Sample, drawn: Sample, relations: int) -> np.ndarray:
    """Judges each triple by a fit that never saw it, or the held-out ones would look surer."""
    logits, inputs = np.zeros(len(drawn.triples)), features(drawn.tail, drawn.head)
    ours, theirs = (part.triples[:, ::2].sum(axis=1) % _FOLDS for part in (drawn, fitted_on))
    for fold in range(_FOLDS):
        if (rest := fitted_on.take(theirs != fold)).is_fact.any():
            weights, offsets = _fit(rest, rest.tail, rest.head, np.full(relations, 0.9))
            logits = np.where(ours == fold, inputs @ weights + offsets[drawn.triples[:, 1]], logits)
    return logits


def _is_prominent(sample: Sample) -> np.ndarray:
    """Whether a triple has a fair share of a query. A sample says little about all the others."""
    return np.maximum(sample.tail.log_share, sample.head.log_share) > _PROMINENT


def shifts_after_refit(calibrator: Calibrator, recall: float, seed: int) -> np.ndarray:
    """Shifts the curves again, as the refit leaves fewer rivals than the calibration saw."""
    assessor, rng = calibrator.assessor, np.random.default_rng([seed, 15])
    sample = draw_sample(assessor, no_triples(), calibrator.calibration.covered, rng)
    return _shifts(
        calibrator, sample.take(~is_among(sample.triples, assessor.predictor.facts.settled)), recall
    )


def _shifts(calibrator: Calibrator, unknown: Sample, recall: float) -> np.ndarray:
    """What to add to each curve, so that the probabilities add up to the facts that are missing."""
    calibration, sizes, missing = calibrator.calibration, calibrator.sizes, calibrator.missing
    sample, known = (
        unknown.take(_is_prominent(unknown)),
        calibrator.assessor.predictor.facts.trained[:, 1],
    )
    odds_of_missing = (missing / (1 - missing))[known[calibration.covered[known]]]
    expected, relations = recall * sum(sizes) * odds_of_missing.mean(), sample.triples[:, 1]

    def error(shift: float, curve: int) -> float:
        odds = true_odds(
            logits[curve] + shift, calibration.ceilings[relations], sizes, missing[relations]
        )
        return abs(sample.weights @ special.expit(odds) - expected)

    logits = [
        calibration.logits(n, features(*views), relations) for n, views in enumerate(sample.curves)
    ]
    bounds = -_LARGEST_SHIFT, _LARGEST_SHIFT
    return np.array(
        [optimize.minimize_scalar(error, bounds=bounds, args=(n,)).x for n in range(len(logits))]
    )


def _covered(train: np.ndarray, held_out: np.ndarray, relations: int) -> np.ndarray:
    """The relations that have held-out facts, or that may lack them by chance."""
    trained, held = (np.bincount(part[:, 1], minlength=relations) for part in (train, held_out))
    # By Poisson, at most one graph in twenty has a relation that expects more and gets none.
    return (held > 0) | (trained * held.sum() / trained[held > 0].sum() < np.log(20 * relations))


def _fit(
    sample: Sample, tail: View, head: View, ceilings: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One curve's weights and offsets, by maximum likelihood with a weak Gaussian prior."""
    inputs, relations, is_fact = features(tail, head), sample.triples[:, 1], sample.is_fact
    weights, log_ceilings = (
        sample.weights / sample.weights[is_fact].mean(),
        np.log(ceilings[relations]),
    )
    centre = np.append(inputs[is_fact, :-1].mean(axis=0), 0)
    centred, width, count = inputs - centre, inputs.shape[1], len(ceilings)
    prior = np.r_[np.full(width - 1, _PRIOR_OF_WEIGHTS), 0, np.full(count, _PRIOR_OF_OFFSETS)]
    # The prior takes the expected number of missing answers at face value.
    usual = np.r_[np.ones(EXPECTED_FEATURES), np.zeros(width + count - EXPECTED_FEATURES)]

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = centred @ values[:width] + values[width:][relations]
        log_chances = special.log_expit(logits) + log_ceilings
        chances = np.exp(log_chances).clip(max=1 - 1e-9)
        slopes = weights * np.where(is_fact, -1, chances / (1 - chances)) * special.expit(-logits)
        slope = np.r_[slopes @ centred, np.bincount(relations, slopes, count)]
        value = -weights @ np.where(is_fact, log_chances, np.log1p(-chances))
        return value + prior @ (values - usual) ** 2 / 2, slope + prior * (values - usual)

    # In units of each value's rough standard error, L-BFGS needs a fraction of the steps.
    counted = weights * is_fact
    units = (prior + np.r_[counted @ centred**2, np.bincount(relations, counted, count)]) ** -0.5

    def scaled_loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(scaled * units)
        return value, slope * units

    lowest = np.where(np.arange(width + count) < RISING_FEATURES, 0.05 * usual, -np.inf)
    bounds, options = optimize.Bounds(lowest / units, np.inf), {"maxiter": 200, "ftol": 1e-7}
    with one_blas_thread:  # BLAS threads cost such small products more than they save
        found = optimize.minimize(
            scaled_loss, usual / units, jac=True, bounds=bounds, options=options
        )
    values = found.x * units
    return np.append(values[: width - 1], values[width - 1] - centre @ values[:width]), values[
        width:
    ]
