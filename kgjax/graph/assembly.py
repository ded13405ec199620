"""Puts a run's facts, weights and stage arrays together into predictors, as they are needed.

The modules that need Numba or SciPy are imported only by a run that uses them.
"""

import dataclasses
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from kgjax.data.graph import Graph, distinct, is_among
from kgjax.data.mirrors import Mirror, Mirrors
from kgjax.engine.folder import Arrays
from kgjax.engine.loop import Position
from kgjax.graph.embedding.ranking.ranker import Ranker
from kgjax.graph.embedding.scorer import Params
from kgjax.graph.evidence.memo import Memo
from kgjax.graph.facts import Facts
from kgjax.graph.predictor import EmbeddingPredictor, Predictor
from kgjax.graph.probability.assessment import Assessor
from kgjax.graph.probability.calibrator import Calibration, Calibrator, Sizes
from kgjax.graph.record import Record
from kgjax.settings.rules import COMPLETENESS

if TYPE_CHECKING:
    from kgjax.graph.attributes.generator import RowGenerator
    from kgjax.graph.evidence.explanations import Explainer
    from kgjax.graph.queries.baselines import Baselines


@dataclasses.dataclass(frozen=True, eq=False)
class Assembly:
    """Everything that a graph run holds.

    Attributes:
      params: the final weights. The entity table is padded, and split across the devices.
      measured: the weights from before the held-out facts were learnt, if they differ.
      made: the arrays of the stages, such as the rules and the calibration, by stage.
      memo: the shortlists that fitting the ranker has rescored. It is never saved.
    """

    graph: Graph
    record: Record
    ranker: Ranker
    params: Params
    measured: Params | None = None
    made: dict[str, Arrays] = dataclasses.field(default_factory=dict)
    memo: Memo = dataclasses.field(default_factory=Memo, init=False)

    @cached_property
    def facts(self) -> Facts:
        graph, record = self.graph, self.record
        trained = graph.train[: len(graph.train) - record.checked]
        if record.has_refitted:
            splits = [graph.train, *(getattr(graph, split) for split in record.refit_splits)]
            trained = distinct(np.concatenate(splits))
        mirrors = Mirrors([Mirror(*row) for row in record.mirrors], len(graph.relations))
        rejected = trained[:0]
        if verdicts := self.made.get("verdicts"):
            false = np.concatenate([verdicts["triples"][~verdicts["is_true"]], verdicts["removed"]])
            false = np.concatenate([false, mirrors.mutual.implied(false)[0]])
            rejected = false[~is_among(false, graph.facts)]
        knowledge = mirrors, record.twins_held_out, rejected, self.made.get("attributes")
        return Facts(graph, trained, self.ranker.layout, *knowledge)

    @cached_property
    def embedding(self) -> EmbeddingPredictor:
        return EmbeddingPredictor(self.facts, self.ranker, self.params)

    @cached_property
    def before_refit(self) -> "Assembly":
        """The run as it was measured: before it knew the held-out facts or any verdict."""
        later = self.made.keys() & {"verdicts", "recalibration"}
        if not (self.measured or later):
            return self
        record = dataclasses.replace(self.record, refit=Position())
        made = {name: arrays for name, arrays in self.made.items() if name not in later}
        return Assembly(self.graph, record, self.ranker, self.measured or self.params, made=made)

    @cached_property
    def predictor(self) -> Predictor:
        """What answers users' queries."""
        return self.predictor_for(out_of_fold=False)

    def predictor_for(self, out_of_fold: bool) -> Predictor:
        """With `out_of_fold`, every query is judged by a ranker that was not fitted on it."""
        weights, limits = self.made.get("ranker"), self.made.get("limits")
        if not (weights or limits):
            return self.embedding
        from kgjax.graph.evidence.reranker import Reranker
        from kgjax.graph.evidence.sources import open_sources

        names = (self.record.evidence or {})["sources"] if weights else ()
        sources = open_sources(names, self.embedding, self.made)
        return Reranker(self.embedding, sources, weights, out_of_fold, limits, self.memo)

    def without_evidence(self) -> Predictor:
        return self.embedding if "ranker" in self.made else self.predictor

    @cached_property
    def row_generator(self) -> "RowGenerator":
        """What gives new entities their rows. A run that has no hypernetwork yet trains one."""
        from kgjax.graph.attributes import generator

        settings, attributes = self.record.settings, self.made.get("attributes")
        vectors = attributes["vectors"] if attributes else np.empty((self.facts.entities, 0))
        arrays = self.made.get("hypernetwork") or generator.fit(self.embedding, vectors, settings)
        return generator.RowGenerator(self.embedding, arrays, settings)

    @cached_property
    def baselines(self) -> "Baselines":
        from kgjax.graph.queries.baselines import Baselines

        return Baselines(self.facts)

    @cached_property
    def explainer(self) -> "Explainer":
        from kgjax.graph.evidence.explanations import Explainer

        rules = self.made["rules"] if "ranker" in self.made else None
        return Explainer(self.facts, rules, self.record.settings.seed)

    @property
    def first_sizes(self) -> tuple[int, int]:
        """How many training triples and entities the calibration saw."""
        triples, entities = self.record.first_sizes or (
            len(self.graph.train) - self.record.checked,
            self.facts.entities,
        )
        return triples, entities

    @cached_property
    def learnt_since(self) -> np.ndarray:
        """The facts between those entities that a refit or an update has added."""
        later = self.facts.trained[self.first_sizes[0] :]
        return later[later[:, ::2].max(axis=1) < self.first_sizes[1]]

    @cached_property
    def assessor(self) -> Assessor:
        return Assessor(self.predictor, self.learnt_since)

    def calibrator(self, completeness: float | None = None) -> Calibrator | None:
        """What gives probabilities, if the run is calibrated."""
        if completeness is not None:
            COMPLETENESS.check("completeness", completeness)
        if not (self.record.calibration and (usual := self.record.assumed_completeness)):
            return None
        calibration, sizes = (
            Calibration(**self.made["calibration"]),
            Sizes(**self.record.calibration),
        )
        if recalibration := self.made.get("recalibration"):
            calibration = calibration.shifted(recalibration["shifts"])
        verdicts = self.made.get("verdicts")
        correction = verdicts and (float(verdicts["slope"]), verdicts["offsets"])
        assumed = completeness or usual["value"]
        return Calibrator(self.assessor, calibration, sizes, assumed, correction or None)
