"""What typing costs beside its base model, and the time and memory of clustering."""

import resource
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from absl import app, flags

import kgjax
from experiments.benchmarks import engine
from experiments.benchmarks.common import (
    Row,
    graph_path,
    in_fresh_process,
    print_table,
    random_triples,
)
from kgjax.data import Graph, Vocabulary, as_strings, distinct
from kgjax.metagraph import coarsen

_GRAPH = flags.DEFINE_string("graph", "fb15k-237", "The graph whose epochs are timed.")
_ENTITIES = flags.DEFINE_integer("entities", 1_000_000, "Of the generated graph.")
_TYPINGS = {
    "complex": ("separate", "cooccurrence", "prototype"),
    "rotate": ("autoeter", "prototype"),
}


def _epochs(graph: Graph) -> Iterator[Row]:
    def epoch(**chosen: Any) -> float:
        training = engine.training_of(graph, **chosen)
        return engine.step_seconds(training) * training.batcher.sampler.steps_per_epoch

    for model, typings in _TYPINGS.items():
        base = epoch(model=model)
        for typing in typings:
            typed = epoch(model=model, typing=typing)
            yield {
                "model": model,
                "typing": typing,
                "epoch, s": typed,
                "times the base": typed / base,
            }


def _clustering(data: str, share: float, star: int) -> Row:
    """With `star`, that many new entities share one hyperedge too."""
    graph = kgjax.load_graph(data)
    count, relation = len(graph.entities), len(graph.relations)
    spokes = np.column_stack(
        [np.arange(star) + count, np.full(star, relation), np.zeros(star, int)]
    )
    started = time.perf_counter()
    level = coarsen(
        np.concatenate([graph.train, spokes]), count + star, share, np.random.default_rng(0)
    )
    assert level
    return _cost(started, f"{level.clusters:,} clusters")


def _cooccurrence(entities: int) -> Row:
    labels = Vocabulary(as_strings(range(entities))), Vocabulary(as_strings(range(100)), "relation")
    graph = Graph(*labels, distinct(random_triples(entities)))
    started = time.perf_counter()
    step = engine.step_seconds(engine.training_of(graph, typing="cooccurrence"))
    return _cost(started, f"a step takes {1e3 * step:.1f} ms")


def _cost(started: float, result: str) -> Row:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"seconds": time.perf_counter() - started, "peak GB": peak, "result": result}


def _jobs() -> Iterator[Row]:
    nell = graph_path("nell-995")
    jobs: dict[str, Any] = {
        "NELL-995 to 0.85": (_clustering, nell, 0.85, 0),
        "NELL-995 to 0.1": (_clustering, nell, 0.1, 0),
        "NELL-995 and a hyperedge of 60,000 to 0.85": (_clustering, nell, 0.85, 60_000),
        f"Co-occurrence, {_ENTITIES.value:,} entities": (_cooccurrence, _ENTITIES.value),
    }
    for name, job in jobs.items():
        yield {"job": name, **in_fresh_process(*job)}


def main(_: list[str]) -> None:
    print_table(_jobs())  # first, since a child's peak memory starts from its parent's
    print_table(_epochs(kgjax.load_graph(graph_path(_GRAPH.value))))


if __name__ == "__main__":
    app.run(main)
