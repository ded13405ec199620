"""Filtered ranking of test triples."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgjax.data import both_directions, from_numpy, is_among, strings, to_numpy
from kgjax.data.arrays import contiguous, rows_by_value
from kgjax.data.graph import ROLES, distinct
from kgjax.errors import UserError
from kgjax.graph.assembly import Assembly
from kgjax.graph.embedding.ranking.exclusions import Exclusions
from kgjax.graph.embedding.ranking.metrics import classification_metrics, rank_metrics
from kgjax.graph.facts import Facts
from kgjax.graph.predictor import Predictor, log_probabilities
from kgjax.graph.queries.summary import Metrics
from kgjax.messages import counted, log, option
from kgjax.settings.rules import COUNT, FILTERS, SIDES, one_of


@dataclasses.dataclass(frozen=True)
class Scope:
    """Which queries are ranked, and against what."""

    relations: Sequence[int] = ()
    side: str = "both"
    filter: str = "all"
    candidates: np.ndarray | None = None
    keep_known: bool = False
    sample: int | None = None
    evidence: bool = True
    comparisons: bool = True  # whether the baseline and the embedding alone are measured too

    def __post_init__(self) -> None:
        SIDES.check("side", self.side)
        FILTERS.check("filter", self.filter)
        if self.sample is not None:
            COUNT.check("sample", self.sample)

    def covers(self, triples: np.ndarray) -> np.ndarray:
        return np.isin(triples[:, 1], self.relations) | (not self.relations)


_WHOLE = Scope()
T = TypeVar("T")


def evaluate(
    run: Assembly,
    split: str | None,
    triples: pa.Table | None = None,
    scope: Scope = _WHOLE,
    negatives: pa.Table | None = None,
) -> tuple[Metrics, pa.Table]:
    """Ranks labelled `triples`, or one of the run's splits. Also returns each query's rank."""
    if triples is None:
        split = _own_split(run, split)
        triples = run.graph.labelled(getattr(run.graph, split))
        scope = dataclasses.replace(scope, relations=scope.relations or run.record.target_relations)
    elif split is not None:
        raise UserError(f"Give {option('data')} or {option('split')}, not both.")
    judge = run.before_refit if split else run
    predictor = judge.predictor if scope.evidence else judge.without_evidence()
    found, ranked = _rank(judge, predictor, triples, scope)
    if negatives is not None:
        # The ranker judges validation facts out of fold, so their rivals must be judged alike.
        if scope.evidence and is_among(run.graph.ids(ranked) + 1, run.graph.valid + 1).all():
            predictor = judge.predictor_for(out_of_fold=True)
        found |= _separate(predictor, ranked, negatives, scope)
    before_refit = split in run.record.refit_splits
    return Metrics(split=split or "data", before_refit=before_refit, **found), ranked


def _own_split(run: Assembly, split: str | None) -> str:
    present = [name for name in ("test", "valid") if len(getattr(run.graph, name))]
    if not present:
        raise UserError(f"This run has no held-out triples. Give new ones with {option('data')}.")
    return str(one_of(*present).check("split", split or present[0]))


def _rank(
    run: Assembly, predictor: Predictor, table: pa.Table, scope: Scope
) -> tuple[dict[str, Any], pa.Table]:
    given = predictor.facts.graph.ids(table)
    rows, trained = _choose_rows(predictor, table, given, scope)
    rows = np.sort(np.random.default_rng(0).permutation(rows)[: scope.sample])
    queries = both_directions(given[rows], predictor.facts.relations)
    asked = np.repeat([scope.side != "head", scope.side != "tail"], len(rows))
    if scope.candidates is not None:
        asked &= np.isin(queries[:, 2], scope.candidates)
    if not asked.any():
        raise UserError(
            f"No answer to be ranked is among {option('candidates')}. Add them, or change "
            f"{option('side')}."
        )
    sides, rows = np.repeat([0, 1], len(rows))[asked], np.tile(rows, 2)[asked]
    is_known = (given[rows] >= 0).all(axis=1)
    ranking = _Ranking(predictor.facts, given, queries[asked], is_known, scope)
    is_compared = scope.comparisons and scope.evidence and "ranker" in run.made
    swept = ranking.by(predictor.embedding.ranks) if is_compared else None
    ranks = ranking.of_all(ranking.by(functools.partial(predictor.ranks, swept=swept)))
    distinct_rows = given[np.unique(rows)]
    labels = {role: contiguous(table[role]).take(from_numpy(rows)) for role in ROLES}
    metrics = {
        **rank_metrics(ranks),
        "triples": len(np.unique(rows)),
        "queries": len(ranks),
        "unseen": int(predictor.facts.has_unseen_label(distinct_rows).sum()),
        "trained": trained,
        "mirrored": int(
            predictor.facts.is_reversal(distinct_rows[(distinct_rows >= 0).all(axis=1)]).sum()
        ),
        "by_relation": _by_relation(predictor, labels["relation"], given[rows, 1], rows, ranks),
    }
    if scope.comparisons:
        name, found = ranking.by(run.baselines.best) or ("frequency", None)
        metrics["baseline"] = {"name": name, **rank_metrics(ranking.of_all(found))}
    if is_compared:
        metrics["embedding"] = rank_metrics(ranking.of_all(swept))
    labels |= {"side": strings(["tail", "head"]).take(from_numpy(sides)), "rank": from_numpy(ranks)}
    return metrics, pa.table(list(labels.values()), names=list(labels))


def _separate(
    predictor: Predictor, true: pa.Table, false: pa.Table, scope: Scope
) -> dict[str, Any]:
    """How well scores tell true triples from false ones."""
    scores = []
    for name, table in (("true", true), ("false", false)):
        ids = predictor.facts.graph.ids(table)
        ids = ids[scope.covers(ids)]
        usable = (ids >= 0).all(axis=1)
        if not usable.any():
            raise UserError(
                f"{option('negatives')} needs {name} triples with labels that the run knows."
            )
        if not usable.all():
            left_out = counted(int((~usable).sum()), f"{name} triple")
            log.warning("AUROC and average precision leave out %s with unknown labels.", left_out)
        scores.append(log_probabilities(predictor, distinct(ids[usable])).mean(axis=0))
    return {**classification_metrics(*scores), "negatives": len(scores[1])}


def _choose_rows(
    predictor: Predictor, table: pa.Table, ids: np.ndarray, scope: Scope
) -> tuple[np.ndarray, int]:
    """The rows to rank, each triple once; and how many of the triples were trained on."""
    # Unknown labels all have id -1, so their spelling tells such triples apart.
    codes = np.stack([to_numpy(_encoded(table[role]).indices) for role in ROLES], axis=1)
    first = np.sort(np.unique(np.where(ids < 0, -1 - codes, ids), axis=0, return_index=True)[1])
    rows = first[scope.covers(ids[first])]
    if not len(rows):
        raise UserError(f"There is no triple to evaluate{' of this relation' * len(first[:1])}.")
    trained = is_among(ids[rows] + 1, predictor.facts.trained + 1)
    if scope.keep_known or not trained.any():
        return rows, int(trained.sum())
    if trained.all():
        raise UserError(
            "The model was trained on every one of these triples, so they are no test. Give new "
            f"ones, or add {option('keep_known', True)} to see how well it fits them."
        )
    log.warning("Left out %s that the model was trained on.", counted(int(trained.sum()), "triple"))
    return rows[~trained], int(trained.sum())


def _encoded(labels: Any) -> pa.DictionaryArray:
    return pc.dictionary_encode(contiguous(labels))


class _Ranking:
    """Some queries and their filter. Only those whose labels are all known can be asked."""

    def __init__(
        self, facts: Facts, given: np.ndarray, queries: np.ndarray, known: np.ndarray, scope: Scope
    ):
        self._known, self._asked = known, queries[known]
        self._candidates = facts.entities if scope.candidates is None else len(scope.candidates)
        if known.any():
            filtered = {
                "all": [facts.settled, given[(given >= 0).all(axis=1)]],
                "train": [facts.trained, facts.unlisted],
                "none": [facts.unlisted],
            }[scope.filter]
            self._filter = facts.exclusions(self._asked, np.concatenate(filtered), scope.candidates)
            self._is_implied = facts.implies_twins & facts.is_reversal(self._asked)

    def by(self, rank: Callable[[np.ndarray, Exclusions], T]) -> T | None:
        """What `rank` gives for the known queries, if there are any."""
        return rank(self._asked, self._filter) if self._known.any() else None

    def of_all(self, found: np.ndarray | None) -> np.ndarray:
        """A query with an unknown label ties with every candidate. An implied twin comes first."""
        ranks = np.full(len(self._known), (1 + self._candidates) / 2)
        if found is not None:
            ranks[self._known] = np.where(self._is_implied, 1, found)
        return ranks


def _by_relation(
    predictor: Predictor, labels: pa.Array, ids: np.ndarray, rows: np.ndarray, ranks: np.ndarray
) -> dict[str, Any]:
    """Metrics by relation label, the commonest first."""
    spelled = _encoded(
        pc.coalesce(predictor.facts.graph.relations.take(from_numpy(ids, ids < 0)), labels)
    )
    groups = rows_by_value(to_numpy(spelled.indices), len(spelled.dictionary))
    found = {
        label: {**rank_metrics(ranks[group]), "triples": len(np.unique(rows[group]))}
        for label, group in zip(spelled.dictionary.to_pylist(), groups, strict=True)
    }
    return dict(sorted(found.items(), key=lambda item: -item[1]["triples"]))
