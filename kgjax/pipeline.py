"""The stages of training, in order: split, fit, measure, absorb the held-out facts, save."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kgjax.data import Graph, load_graph
from kgjax.data.notes import log
from kgjax.errors import UserError
from kgjax.loop.loop import Diverged, Plan, Position, run_loop
from kgjax.loop.progress import Progress
from kgjax.loop.stopping import Stopper
from kgjax.losses.contrastive import Loss
from kgjax.losses.registry import find_loss, register_loss
from kgjax.planning import check_resumable, plan_run, testable
from kgjax.runs import checkpoints
from kgjax.runs.folder import RunFolder
from kgjax.runs.graph_files import read_graph, write_graph
from kgjax.runs.record import Record
from kgjax.scores.model import Model
from kgjax.scores.registry import register
from kgjax.settings import Resources, check_choices
from kgjax.sharding.collectives import highest_of_hosts
from kgjax.trained import Path, TrainedModel, load, named, open_record, ranker_for
from kgjax.training.batches import Batcher
from kgjax.training.extra import ExtraLoss
from kgjax.training.learner import Learner, copy
from kgjax.training.memory import check_memory
from kgjax.training.objective import Objective
from kgjax.training.refit import REFIT_SHARE, refit_triples
from kgjax.training.sampling import Sampler, chunk_size
from kgjax.training.state import initial_params, initial_state, state_template
from kgjax.training.validation import Validator

# Checkpoints wait this many times as long as the last one took, so they stay a small share.
_CHECKPOINT_SPACING = 20


def train(
    data: Any,
    model: str | Model | None = None,
    *,
    out: Path | None = None,
    resume: bool = False,
    target_relation: str | Sequence[str] | None = None,
    names: Any = None,
    loss: str | Loss | None = None,
    extra_losses: Sequence[ExtraLoss] = (),
    **choices: Any,
) -> TrainedModel:
    """Trains a link predictor, stops early, measures it, and learns the held-out facts too.

    Args:
      data: a `Graph`, or anything that `load_graph` takes.
      model: a registered name, or a `Model` of your own. ComplEx by default.
      out: a new folder for checkpoints and the finished run.
      resume: goes on from the last checkpoint in `out`, if there is one.
      target_relation: the relations that are held out, validated and measured.
      names: readable names by label, as a file, a table or a dict.
      loss: a name, or a function of the answer's score and the wrong candidates' scores.
      extra_losses: added to it.
      **choices: any field of `kgjax.Settings` or `kgjax.Resources`, to override the preset.
    """
    choices["model"] = register(model).name if isinstance(model, Model) else model
    choices["loss"] = register_loss(loss) if callable(loss) else loss
    chosen, resources = check_choices(choices)
    if resume and out is None:
        raise UserError("Resuming needs the run's folder: give it as `out`.")
    given = named(load_graph(data), names)
    folder = None if out is None else RunFolder(out)
    with folder.claimed(resume) if folder else contextlib.nullcontext():
        if folder and folder.has("arrays"):
            record = open_record(folder)
            check_resumable(record, given, chosen, target_relation)
            if record.stage == "finished":
                log.info("%s is finished, so there is nothing to resume.", folder.shown)
                return load(folder.path, names=names, devices=resources.devices)
            graph = read_graph(folder.part("graph"))
        else:
            graph, record = plan_run(given, chosen, target_relation)
        return Training(graph, record, resources, folder, extra_losses).run()


class Training:
    """Takes a run from the stage that its record names to the end."""

    def __init__(
        self,
        graph: Graph,
        record: Record,
        resources: Resources,
        folder: RunFolder | None = None,
        extra_losses: Sequence[ExtraLoss] = (),
    ):
        self._graph, self._record, self._folder = graph, record, folder
        self._resources, self._extra_losses, settings = resources, extra_losses, record.settings
        seconds = resources.max_seconds
        self._stopper = Stopper(seconds and seconds / (1 + REFIT_SHARE * bool(record.absorbed)))
        self._ranker = ranker_for(graph, settings, resources.devices)
        scorer, layout = self._ranker.scorer, self._ranker.layout
        check_memory(scorer, layout, settings)
        log.info(record.describe(graph, layout.mesh.devices.ravel()))
        self._chunk = chunk_size(graph.train, settings.batch_size) if scorer.model.grouped else 1
        self._degrees = np.bincount(graph.train[:, ::2].ravel())
        self._batcher = self._batcher_for(graph.train)
        objective = Objective(scorer, settings, find_loss(settings), extra_losses)
        saved = self._restore() if folder and folder.has("arrays") else {}
        state = saved.get("state") or initial_state(
            saved.get("model") or initial_params(scorer, layout, settings), scorer, layout, settings
        )
        self._learner = Learner(objective, self._batcher, state, resources.spmd)
        self._learner.average, self._learner.best = saved.get("average"), saved.get("measured")
        self._next_checkpoint = time.monotonic() + resources.checkpoint_seconds

    def run(self) -> TrainedModel:
        record = self._record
        if record.stage == "fit":
            self._fit()
        if record.stage == "measure":
            self._measure()
        if record.stage == "refit":
            self._refit()
        return self._model()

    def _fit(self) -> None:
        graph, record, learner = self._graph, self._record, self._learner
        if len(valid := testable(graph, "valid", record.target_relations)):
            learner.validator = Validator(self._ranker, graph, valid, record.settings)
        steps = math.ceil(record.settings.epochs * self._batcher.sampler.steps_per_epoch)
        self._learn(learner.begin(self._batcher, 0, steps, record.fit.step), record.fit)
        learner.best, learner.average, learner.validator = (
            learner.best or copy(learner.current),
            None,
            None,
        )
        record.stage = "measure"
        self._save()  # before the evaluation, so that nothing is lost if that is cut short

    def _measure(self) -> None:
        record, model = self._record, self._model()
        for split in ("valid", "test"):
            if len(testable(self._graph, split, record.target_relations)):
                record.metrics[split] = model.evaluate(split=split)
        record.stage = "refit" if record.absorbed else "finished"
        if self._folder:
            self._folder.save(record.to_json())

    def _refit(self) -> None:
        graph, record, learner = self._graph, self._record, self._learner
        held_out = np.concatenate([getattr(graph, split) for split in record.absorbed])
        done = record.fit.step
        epochs_done = done / self._batcher.sampler.steps_per_epoch
        triples, epochs = refit_triples(graph.train, held_out, epochs_done, record.settings.seed)
        self._degrees = np.bincount(np.concatenate([graph.train, held_out])[:, ::2].ravel())
        batcher = self._batcher_for(triples)
        if not record.has_absorbed:  # the best weights go on with the last optimiser state
            learner.state = learner.state._replace(params=copy(learner.best))
            record.refit.step = done
        self._stopper.deadline = math.inf  # the fit has left it its share of the time
        steps = math.ceil(epochs * batcher.sampler.steps_per_epoch)
        self._learn(learner.begin(batcher, done, steps, record.refit.step), record.refit)
        record.stage = "finished"
        self._save()

    def _learn(self, plan: Plan, position: Position) -> None:
        progress = Progress(self._record.stage, plan, position, self._stopper.deadline)

        def after_call(interrupted: bool) -> None:
            progress.update()
            due = time.monotonic() >= self._next_checkpoint and not position.stopped_by
            if self._folder and highest_of_hosts(interrupted or due):
                self._save()

        signals = self._stopper.catching_signals() if self._folder else contextlib.nullcontext()
        with contextlib.closing(progress), signals, self._keeping_best_if_diverged():
            run_loop(self._learner, plan, position, self._stopper, after_call)

    @contextlib.contextmanager
    def _keeping_best_if_diverged(self) -> Iterator[None]:
        try:
            yield
        except Diverged as error:
            if not (self._folder and self._learner.best):
                raise
            self._record.stage, self._record.refit = "diverged", Position()
            self._save()
            raise UserError(f"{error} {self._folder.shown} keeps the best model so far.") from None

    def _batcher_for(self, triples: np.ndarray) -> Batcher:
        settings, ranker = self._record.settings, self._ranker
        sampler = Sampler(triples, self._degrees, settings, self._chunk)
        return Batcher(sampler, ranker.scorer, ranker.layout, settings, self._extra_losses)

    def _weights(self) -> dict[str, Any]:
        """What users of the run get: the model, and the one that was measured if it differs."""
        learner = self._learner
        if self._record.has_absorbed:
            return {"model": learner.current, "measured": learner.best}
        return {"model": learner.best or learner.current}

    def _model(self) -> TrainedModel:
        weights = self._weights()
        return TrainedModel(
            self._graph, self._record, self._ranker, weights["model"], weights.get("measured")
        )

    def _save(self) -> None:
        if not self._folder:
            return
        started, record, arrays = time.monotonic(), self._record, self._weights()
        if record.will_train:
            arrays |= {"state": self._learner.state, "average": self._learner.average}
        writers: dict[str, Any] = {"arrays": lambda to: checkpoints.save(to, arrays)}
        if not self._folder.has("graph"):
            writers["graph"] = lambda to: write_graph(to, self._graph)
        self._folder.save(record.to_json(), **writers)
        least, now = self._resources.checkpoint_seconds, time.monotonic()
        self._next_checkpoint = now + (least and max(least, _CHECKPOINT_SPACING * (now - started)))

    def _restore(self) -> dict[str, Any]:
        assert self._folder
        record, arrays = self._record, self._folder.part("arrays")
        state = state_template(self._ranker.scorer, self._ranker.layout, record.settings)
        wanted = {"state": state} | dict.fromkeys(("model", "measured", "average"), state.params)
        held = checkpoints.groups(arrays)
        saved = checkpoints.restore(arrays, {name: wanted[name] for name in wanted if name in held})
        if not record.has_absorbed and (record.stage != "fit" or record.fit.best_step):
            saved["measured"] = saved["model"]
        return saved
