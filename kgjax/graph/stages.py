"""The stages of a graph run, in order. Each is a function of the run: see `engine.stages`."""

import functools
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from kgjax.data.graph import no_triples
from kgjax.data.splits import testable
from kgjax.engine.folder import Arrays
from kgjax.engine.processes import joined_across_hosts
from kgjax.engine.stages import Stage
from kgjax.graph import checking
from kgjax.graph.assembly import Assembly
from kgjax.graph.evidence.limits import find_limits
from kgjax.graph.probability.assessment import Assessor
from kgjax.graph.queries.evaluation import evaluate
from kgjax.graph.run import GraphRun, fit, pretrain, refit
from kgjax.messages import counted, log

_FEWEST_FOR_EVIDENCE = 50
#: The sources that are being fitted in a thread, by name.
Early = dict[str, Future[Arrays | None]]


def stages_of(run: GraphRun) -> dict[str, Stage]:
    early: Early = {}
    evidence = _evidence_stages(run, early) if run.settings.evidence else {}
    return {
        "pretrain": pretrain,
        "fit": functools.partial(fit_beside_sources, early=early) if evidence else fit,
        "attributes": describe_entities,
        "hypernetwork": place_cold_entities,
        "limits": limit_slots,
        **evidence,
        "calibration": calibrate,
        "measure": lambda run: measure(run.fitted),
        "verdicts": weigh_verdicts,
        "refit": refit,
        "recalibration": recalibrate,
    }


def fit_beside_sources(run: GraphRun, early: Early) -> None:
    """Trains the embedding, while a thread fits the sources that do not need it."""
    from kgjax.graph.evidence.sources import SOURCES

    thread, untrained = ThreadPoolExecutor(1), run.assembly().embedding
    for name, source in SOURCES.items():
        if source.needs_only_facts:
            early[name] = thread.submit(source.fit, untrained, run.settings, {})
    thread.shutdown(wait=False)
    fit(run)


def describe_entities(run: GraphRun) -> Arrays | None:
    """Turns the entities' text, numbers and categories into arrays."""
    description, entities = run.given.description, len(run.graph.entities)
    return description.arrays(entities, run.settings) if description.applies(run.settings) else None


def place_cold_entities(run: GraphRun) -> Arrays | None:
    """Trains the hypernetwork, and gives a row to each entity that has attributes but no fact.

    With only names, and no such entity, that is left to the first `update` that needs it.
    """
    if "attributes" not in run.made:
        return None
    fitted = run.assembly()
    ids = np.flatnonzero(fitted.facts.is_cold)
    if not (len(ids) or run.given.description.has_own_columns):
        return None
    if len(ids):
        log.info("Placing %s in no training fact by attributes alone.", counted(len(ids), "label"))
        run.learner.best = fitted.row_generator.placed(ids, run.made["attributes"]["vectors"])
        run.keep("arrays", run.write_weights)
    return fitted.row_generator.arrays


def _evidence_stages(run: GraphRun, early: Early) -> dict[str, Stage]:
    """One stage for each source, and then the ranker's."""
    if len(run.held_out("valid")) < _FEWEST_FOR_EVIDENCE:
        log.info("Evidence needs %d validation triples, so it is left out.", _FEWEST_FOR_EVIDENCE)
        return {}
    from kgjax.graph.evidence.fitting import fit_ranker
    from kgjax.graph.evidence.sources import SOURCES

    def fit_source(run: GraphRun) -> Arrays | None:
        source, started = SOURCES[run.stage], early.pop(run.stage, None)
        made = (
            started.result()
            if started
            else source.fit(run.fitted.embedding, run.settings, run.made)
        )
        return joined_across_hosts(made) if made and source.needs_only_facts else made

    def rank(run: GraphRun) -> Arrays | None:
        fitted, valid = run.fitted, run.held_out("valid")
        weights, run.record.evidence = fit_ranker(
            fitted.embedding, valid, run.settings, run.made, fitted.memo
        )
        return weights

    return dict.fromkeys(SOURCES, fit_source) | {"ranker": rank}


def limit_slots(run: GraphRun) -> Arrays | None:
    """Finds the slots that hold only so many facts, which probabilities must respect."""
    return find_limits(run.fitted.facts) if run.settings.calibrate else None


def calibrate(run: GraphRun) -> Arrays | None:
    """Fits probabilities on the held-out facts. No curve is fitted on a user's test facts."""
    if not run.settings.calibrate:
        return None
    from kgjax.graph.probability import calibration

    record, valid, test = run.record, run.held_out("valid"), run.held_out("test")
    splits = (
        (np.concatenate([valid, test]), test[:0]) if "test" in record.held_out else (valid, test)
    )
    assessor = Assessor(run.fitted.predictor_for(out_of_fold=True))
    found = calibration.calibrate(assessor, *splits, record.target_relations, run.settings.seed)
    if not found:
        log.info("The graph is too small to calibrate, so it gets scores without probabilities.")
        return None
    record.calibration, record.completeness = found.sizes._asdict(), found.completeness._asdict()
    record.recall = found.recall
    return found.calibration._asdict()


def recalibrate(run: GraphRun) -> Arrays | None:
    """Adjusts the probabilities to the model that has learnt the held-out facts."""
    record = run.record
    if not (record.recall and record.completeness and record.refit_splits):
        return None
    from kgjax.graph.probability.calibration import shifts_after_refit

    calibrator = run.assembly().calibrator(record.completeness["value"])
    assert calibrator
    return {"shifts": shifts_after_refit(calibrator, record.recall, run.settings.seed)}


def weigh_verdicts(run: GraphRun) -> Arrays | None:
    """Compares a person's verdicts with the model, before it learns the true ones."""
    odds = checking.predicted_odds(run.fitted, run.given.verdicts)
    return checking.joined_verdicts(
        None, run.given.verdicts, odds, no_triples(), run.fitted.facts.mirrors
    )


def measure(run: Assembly, splits: Sequence[str] = ("valid", "test")) -> None:
    """Records the figures of the run's own held-out triples."""
    for split in splits:
        if len(testable(run.graph, split, run.record.target_relations)):
            run.record.metrics[split] = evaluate(run, split)[0]
