"""The peers' nearest calls to kgjax's commands, on the files and the run that `commands` made.

They are the same job at the same size, but not at the same accuracy: neither has evidence,
probabilities or a blend.
"""

import functools
import warnings
from pathlib import Path

import numpy as np

import kgjax
from experiments.benchmarks import peers
from experiments.benchmarks.common import median_seconds, seconds_of
from kgjax.data import read_triples, write_table

_ENOUGH_SECONDS, _NEGATIVES = 0.7, 32


def pykeen(folder: str) -> dict[str, float]:
    """ComplEx of the run's width, for its epochs. Long jobs are timed on a sample and scaled up."""
    import torch
    from pykeen import predict
    from pykeen.triples import TriplesFactory

    run = kgjax.load(f"{folder}/run-0")
    graph, dim = run.graph, run.settings.dim
    model, _ = peers.pykeen_model(graph, "complex", dim)
    epoch, ranking = peers.pykeen_seconds(graph, "complex", dim, _NEGATIVES, _ENOUGH_SECONDS)
    write_table(graph.labelled(graph.facts), facts := Path(folder, "facts.tsv"))
    triples = torch.tensor(graph.ids(read_triples(f"{folder}/triples.tsv"))).long()

    def best_tails(count: int) -> float:
        with torch.no_grad():
            parts = triples[:count, :2].split(8)
            return seconds_of(lambda: [model.predict_t(part).topk(10) for part in parts])

    each_query = peers.scaled(best_tails, 8, len(triples), _ENOUGH_SECONDS) / len(triples)
    head, relation, _ = triples[0].tolist()
    return {
        "inspect": seconds_of(lambda: TriplesFactory.from_path(facts)),
        "train": epoch * run.record.fit.history[-1]["epoch"] + ranking,
        "evaluate": ranking,
        "predict": median_seconds(
            lambda: predict.predict_target(model, head=head, relation=relation)
        ),
        "predict a file": each_query * len(triples),
        "score": median_seconds(lambda: predict.predict_triples(model=model, triples=triples)),
        # Its `predict_all` asks every query.
        "complete": each_query * len(graph.entities) * len(graph.relations),
    }


def implicit(folder: str) -> dict[str, float]:
    """Alternating least squares with its defaults: one fit, with no tuning or measuring."""
    from implicit.als import AlternatingLeastSquares
    from scipy import sparse

    warnings.simplefilter("ignore")
    log = kgjax.rec.load(f"{folder}/run-0").log
    likes = sparse.csr_matrix(log.histories.matrix(len(log.catalogue)))
    model, users = AlternatingLeastSquares(random_state=0), np.arange(likes.shape[0])
    recommend = functools.partial(model.recommend, recalculate_user=True)
    return {
        "rec train": seconds_of(lambda: model.fit(likes, show_progress=False)),
        "rec recommend": median_seconds(lambda: recommend(0, likes[0])),
        "rec recommend every user": seconds_of(lambda: recommend(users, likes)),
        "rec similar": median_seconds(lambda: model.similar_items(0)),
    }
