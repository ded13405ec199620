"""PyKEEN and TorchKGE, timed on a sample of a graph and scaled up to the whole."""

import itertools
import logging
import time
import warnings
from typing import Any

import numpy as np

import kgjax
from experiments.benchmarks.common import seconds_of

BATCH = 1024

#: kgjax's name, to PyKEEN's and the arguments that give it `dim` real numbers for an entity.
PYKEEN_MODELS: dict[str, Any] = {
    "complex": ("ComplEx", lambda dim: {"embedding_dim": dim // 2}),
    "distmult": ("DistMult", lambda dim: {"embedding_dim": dim}),
    "rescal": ("RESCAL", lambda dim: {"embedding_dim": dim}),
    "simple": ("SimplE", lambda dim: {"embedding_dim": dim // 2}),
    "tucker": ("TuckER", lambda dim: {"embedding_dim": dim, "relation_dim": dim // 4}),
    "hole": ("HolE", lambda dim: {"embedding_dim": dim}),
    "quate": ("QuatE", lambda dim: {"embedding_dim": dim // 4}),
    "transe": ("TransE", lambda dim: {"embedding_dim": dim, "scoring_fct_norm": 2}),
    "transe_l1": ("TransE", lambda dim: {"embedding_dim": dim, "scoring_fct_norm": 1}),
    "transh": ("TransH", lambda dim: {"embedding_dim": dim}),
    "transr": ("TransR", lambda dim: {"embedding_dim": dim, "relation_dim": dim}),
    "transd": ("TransD", lambda dim: {"embedding_dim": dim}),
    "rotate": ("RotatE", lambda dim: {"embedding_dim": dim // 2}),
    "toruse": ("TorusE", lambda dim: {"embedding_dim": dim}),
    "conve": ("ConvE", lambda dim: {"embedding_dim": dim, "output_channels": 16}),
}


def pykeen_model(
    graph: kgjax.Graph, name: str, dim: int, inverses: bool = False, **more: Any
) -> Any:
    """A model, and a function from triples to their factory."""
    import torch
    from pykeen import models
    from pykeen.triples import CoreTriplesFactory

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")

    def factory(triples: np.ndarray) -> Any:
        sizes = len(graph.entities), len(graph.relations)
        return CoreTriplesFactory(torch.tensor(triples).long(), *sizes, inverses)

    kind, arguments = PYKEEN_MODELS[name]
    made = getattr(models, kind)(
        triples_factory=factory(graph.train), random_seed=0, **arguments(dim), **more
    )
    return made, factory


def _pykeen_ranking(model: Any, graph: kgjax.Graph, triples: np.ndarray) -> tuple[float, float]:
    """Seconds and MRR."""
    import torch
    from pykeen.evaluation import RankBasedEvaluator

    known, started = torch.tensor(graph.facts).long(), time.perf_counter()
    found = RankBasedEvaluator(metrics=["mrr"], add_defaults=False).evaluate(
        model, torch.tensor(triples).long(), 8, use_tqdm=False, additional_filter_triples=known
    )
    return time.perf_counter() - started, found.get_metric("mrr")


def scaled(seconds_for: Any, start: int, total: int, enough: float) -> float:
    """Seconds for `total` items, from the slope between two sizes, so set-up is not multiplied."""
    seconds_for(start)
    size, first = 2 * start, seconds_for(start)
    while (last := seconds_for(size)) - first < enough and 2 * size <= total:
        size *= 2
    return first + (last - first) * (total - start) / (size - start)


def pykeen_seconds(
    graph: kgjax.Graph, name: str, dim: int, negatives: int, enough: float
) -> tuple[float, float]:
    """An epoch of training, and ranking the test set."""
    import torch
    from pykeen.training import SLCWATrainingLoop

    model, factory = pykeen_model(graph, name, dim)

    def training(count: int) -> float:
        triples = factory(graph.train[:count])
        loop = SLCWATrainingLoop(
            model=model,
            triples_factory=triples,
            optimizer=torch.optim.Adagrad(model.parameters(), 0.1),
            negative_sampler_kwargs={"num_negs_per_pos": negatives},
            automatic_memory_optimization=False,
        )
        return seconds_of(lambda: loop.train(triples, 1, BATCH, use_tqdm=False, pin_memory=False))

    def ranking(count: int) -> float:
        return _pykeen_ranking(model, graph, graph.test[:count])[0]

    epoch = scaled(training, BATCH, len(graph.train), enough)
    return epoch, scaled(ranking, 8, len(graph.test), enough)


def pykeen_mrr_after(data: str, seconds: float) -> tuple[float, float]:
    """Seconds trained, and validation MRR on 300 triples, of ComplEx with a sampled softmax."""
    import torch
    from pykeen.training import SLCWATrainingLoop

    graph, small = kgjax.load_graph(data), lambda x: 1e-3 * torch.randn_like(x)
    options = {"entity_initializer": small, "relation_initializer": small, "regularizer": None}
    model, factory = pykeen_model(graph, "complex", 128, True, loss="crossentropy", **options)
    optimiser = torch.optim.Adagrad(model.parameters(), 0.2)
    triples = factory(graph.train)
    spent = 0.0
    loop = SLCWATrainingLoop(
        model=model,
        triples_factory=triples,
        optimizer=optimiser,
        negative_sampler_kwargs={"num_negs_per_pos": 20},
        automatic_memory_optimization=False,
    )
    for epoch in itertools.count(1):
        started = time.perf_counter()
        loop.train(
            triples, epoch, BATCH, continue_training=epoch > 1, use_tqdm=False, pin_memory=False
        )
        if (spent := spent + time.perf_counter() - started) >= seconds:
            break
    return spent, _pykeen_ranking(model, graph, graph.valid[:300])[1]


def torchkge_ranking_seconds(data: str, dim: int, enough: float) -> float:
    """Ranking the test set with ComplEx."""
    import torch
    from torchkge import ComplExModel, KnowledgeGraph, LinkPredictionEvaluator

    graph = kgjax.load_graph(data)
    sizes = len(graph.entities), len(graph.relations)
    entities, relations = ({i: i for i in range(size)} for size in sizes)

    def as_graph(triples: np.ndarray, **known: Any) -> Any:
        columns = dict(
            zip(("heads", "relations", "tails"), torch.tensor(triples).long().T, strict=True)
        )
        return KnowledgeGraph(kg=columns, ent2ix=entities, rel2ix=relations, **known)

    whole, model = as_graph(graph.facts), ComplExModel(dim // 2, *sizes)
    known = {key: getattr(whole, key) for key in ("dict_of_heads", "dict_of_tails", "dict_of_rels")}

    def ranking(count: int) -> float:
        evaluator = LinkPredictionEvaluator(model, as_graph(graph.test[:count], **known))
        with torch.no_grad():
            return seconds_of(lambda: evaluator.evaluate(b_size=8, verbose=False))

    return scaled(ranking, 8, len(graph.test), enough)
