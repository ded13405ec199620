"""The model that users hold."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from kgjax.data import Graph, ReadOptions, Table, named, read_triples, relation_ids, write_table
from kgjax.data.labels import candidate_ids
from kgjax.data.notes import log
from kgjax.errors import UserError
from kgjax.gates.registry import scorer_for
from kgjax.inference import embeddings, evaluation, prediction, similarity
from kgjax.inference.predictor import Predictor
from kgjax.inference.summary import Metrics
from kgjax.ranking.ranker import Ranker
from kgjax.runs import checkpoints
from kgjax.runs.folder import Path, RunFolder
from kgjax.runs.graph_files import read_graph, write_graph
from kgjax.runs.record import Record
from kgjax.scores.scorer import Params
from kgjax.settings import COUNT, Settings, one_of
from kgjax.sharding.layout import Layout, find_mesh


def ranker_for(graph: Graph, settings: Settings, devices: int | None) -> Ranker:
    scorer = scorer_for(settings, len(graph.relations))
    return Ranker(scorer, Layout(find_mesh(devices), len(graph.entities)))


class TrainedModel:
    """A link predictor with its labels, known facts and figures. From `train` or `load`.

    Triples are a file, a table or a list, with the reading options of `load_graph` as keywords.
    `candidates` is a list of labels or a file of them, and restricts the answers.

    Attributes:
      graph: the labels and the known facts, in the splits that were used.
      record: the settings, the learning curve and what was held out.
      params: the learnt arrays; the entity table is padded, and split across the devices.
    """

    def __init__(
        self,
        graph: Graph,
        record: Record,
        ranker: Ranker,
        params: Params,
        measured: Params | None = None,
    ):
        self.graph, self.record, self.params = graph, record, params
        self._ranker, self._measured_params = ranker, measured

    def __repr__(self) -> str:
        title = f"{self.settings.title} on {self.graph}"
        return "\n".join([title, *(metrics.headline() for metrics in self.metrics.values())])

    @property
    def settings(self) -> Settings:
        return self.record.settings

    @property
    def metrics(self) -> dict[str, Metrics]:
        """The `valid` and `test` figures that training measured."""
        return {split: Metrics(found) for split, found in self.record.metrics.items()}

    def evaluate(
        self, data: Any = None, *, negatives: Any = None, ranks: Path | None = None, **options: Any
    ) -> Metrics:
        """Filtered ranking of `data`, or else of the run's own test or validation triples.

        The run's own triples are ranked by the weights from before they were learnt.

        Keywords:
          split: `valid` or `test`.
          relation: ranks only these; of the run's own triples, by default its target relations.
          side: the end to predict: `head`, `tail` or `both`.
          filter: the known facts that do not compete: `all`, `train` or `none`.
          candidates: ranks among these entities, and only the queries that they answer.
          keep_known: also ranks triples that the model was trained on.
          negatives: false triples, for AUROC and average precision.
          ranks: a file to write each query's rank to.
        """
        found, ranked = self._evaluate(data, negatives=negatives, **options)
        if ranks is not None and jax.process_index() == 0:
            write_table(ranked, ranks)
        return found

    def ranks(self, data: Any = None, **options: Any) -> Table:
        """The rank of each query that `evaluate` averages over."""
        return Table(self._evaluate(data, **options)[1])

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        **options: Any,
    ) -> Table:
        """The best new answers for the one of head, relation and tail that is left out.

        Keywords: `queries` (triples with `?` in the place to fill), `top` (10), `keep_known`
        (also lists known facts) and `candidates`.
        """
        return Table(pa.concat_tables(self.predict_in_parts(head, relation, tail, **options)))

    def predict_in_parts(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        queries: Any = None,
        top: int = 10,
        keep_known: bool = False,
        candidates: Any = None,
        **reading: Any,
    ) -> Iterator[pa.Table]:
        """As `predict`, a bounded number of rows at a time."""
        options, labels = ReadOptions(**reading), [head, relation, tail]
        request = prediction.Request(
            COUNT.check("top", top), keep_known, candidate_ids(self.graph.entities, candidates)
        )
        if queries is None:
            return iter([prediction.answer_one(self._final, labels, request)])
        if labels != [None] * 3:
            raise UserError("Give --queries, or two of --head, --relation and --tail; not both.")
        return prediction.answer_table(self._final, read_triples(queries, options), request)

    def score(self, data: Any, **reading: Any) -> Table:
        """A row for each triple, in order: the mean of its two directions' log-probabilities."""
        return Table(pa.concat_tables(self.score_in_parts(data, **reading)))

    def score_in_parts(self, data: Any, **reading: Any) -> Iterator[pa.Table]:
        """As `score`, a bounded number of rows at a time."""
        return prediction.score_table(self._final, read_triples(data, ReadOptions(**reading)))

    def similar(
        self,
        entity: str,
        *,
        top: int = 10,
        by: str = "embedding",
        candidates: Any = None,
    ) -> Table:
        """The entities nearest to this one.

        `by` is `embedding`, for the cosine of their vectors, or `affinity`, for the known facts
        that they share (Chung and Whang 2021).
        """
        nearest = similarity.MEASURES[one_of(*similarity.MEASURES).check("by", by)]
        allowed = candidate_ids(self.graph.entities, candidates)
        return Table(similarity.similar(self._final, nearest, entity, top, allowed))

    def types(self, relation: str | Sequence[str] | None = None, *, top: int = 5) -> Table:
        """Each slot's prototypes, with the share of its facts and the entities that each has."""
        from kgjax.inference.types import prototype_table  # other commands are spared SciPy

        relations = relation_ids(self.graph, relation)
        return Table(prototype_table(self._final, relations, COUNT.check("top", top)))

    def embeddings(self, kind: str = "entity") -> tuple[list[str], np.ndarray]:
        """The labels of `entity`, `relation` or `inverse_relation` rows, and their matrix."""
        vocabulary, vectors = embeddings.of_kind(self._final, kind)
        return vocabulary.labels.to_pylist(), vectors

    def export(self, path: Path, kind: str = "entity") -> None:
        """Writes the embeddings with their labels, as `.npz`, `.parquet` or `.tsv`."""
        embeddings.export(self._final, path, kind)

    def save(self, path: Path) -> None:
        """Writes a run to a new or empty folder."""
        if self.record.stage != "finished":
            raise UserError("This run is unfinished. Finish it with --resume, or copy its folder.")
        arrays = {"model": self.params, "measured": self._measured_params}
        folder = RunFolder(path)
        with folder.claimed():
            folder.save(
                self.record.to_json(),
                graph=lambda to: write_graph(to, self.graph),
                arrays=lambda to: checkpoints.save(to, arrays),
            )

    @functools.cached_property
    def _final(self) -> Predictor:
        splits = ["train", *(self.record.absorbed if self.record.has_absorbed else [])]
        trained = np.concatenate([getattr(self.graph, split) for split in splits])
        return Predictor(self.graph, self._ranker, self.params, trained)

    @property
    def _measured(self) -> Predictor:
        params = self._measured_params or self.params
        return Predictor(self.graph, self._ranker, params, self.graph.train)

    def _evaluate(
        self,
        data: Any,
        *,
        split: str | None = None,
        relation: str | Sequence[str] | None = None,
        side: str = "both",
        filter: str = "all",
        candidates: Any = None,
        keep_known: bool = False,
        negatives: Any = None,
        **reading: Any,
    ) -> tuple[Metrics, pa.Table]:
        options = ReadOptions(**reading)
        if data is None:
            split = self._own_split(split)
            predictor, triples = self._measured, self.graph.labelled(getattr(self.graph, split))
        elif split is None:
            predictor, triples = self._final, read_triples(data, options)
        else:
            raise UserError("Give --data or --split, not both.")
        relations = relation_ids(self.graph, relation)
        if not relations and data is None:
            relations = self.record.target_relations
        allowed = candidate_ids(self.graph.entities, candidates)
        scope = evaluation.Scope(relations, side, filter, allowed, keep_known)
        false = None if negatives is None else read_triples(negatives, options)
        found, ranked = evaluation.evaluate(predictor, triples, scope)
        if false is not None:
            found |= evaluation.separate(predictor, ranked, false, scope)
        before_refit = split in self.record.absorbed
        return Metrics(split=split or "data", before_refit=before_refit, **found), ranked

    def _own_split(self, split: str | None) -> str:
        present = [name for name in ("test", "valid") if len(getattr(self.graph, name))]
        if not present:
            raise UserError("This run has no held-out triples. Give new ones with --data.")
        return one_of(*present).check("split", split or present[0])


def load(path: Path, *, names: Any = None, devices: int | None = None) -> TrainedModel:
    """Opens a run, on any number of devices. `names` adds readable names."""
    folder = RunFolder(path)
    record = Record.of(folder)
    if not folder.has("arrays"):
        raise UserError(f"{folder.shown} stopped before its first checkpoint. Train it again.")
    if record.stage != "finished":
        log.warning("%s is unfinished, so its last checkpoint is used.", folder.shown)
    graph = named(read_graph(folder.part("graph")), names)
    ranker, arrays = ranker_for(graph, record.settings, devices), folder.part("arrays")
    template = ranker.scorer.template(ranker.layout)
    wanted = {"model": template} | ({"measured": template} if record.has_absorbed else {})
    found = checkpoints.restore(arrays, wanted)
    return TrainedModel(graph, record, ranker, found["model"], found.get("measured"))
