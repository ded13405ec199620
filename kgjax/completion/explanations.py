"""The paths of known facts that support a triple."""

import numpy as np
import pyarrow as pa

from kgjax.completion import walks
from kgjax.completion.rules import Rules, mine
from kgjax.completion.shortlists import edges_of
from kgjax.completion.walks import Edges
from kgjax.data import both_directions, from_numpy, strings
from kgjax.inference.predictor import Predictor

Fact = tuple[int, int, int]


def explain(
    predictor: Predictor, arrays: dict[str, np.ndarray], triple: np.ndarray, top: int, seed: int
) -> pa.Table:
    """A path for each rule that reaches it, the surest first. Without `arrays`, rules are mined."""
    edges, queries = edges_of(predictor), both_directions(triple[None], predictor.relations)
    rules = (
        Rules(**arrays)
        if arrays
        else mine(edges, predictor.trained, seed, only=queries[:, 1].tolist())
    )
    found: dict[tuple[Fact, ...], tuple[float, int]] = {}
    for backward, (head, relation, tail) in enumerate(queries.tolist()):
        own = rules.of(relation)
        for steps, confidence, support in zip(own.paths, own.confidence, own.support, strict=True):
            if path := _path(edges, (head, relation, tail), steps[steps >= 0].tolist()):
                facts = tuple(path[::-1] if backward else path)
                found[facts] = max(found.get(facts, (0, 0)), (float(confidence), int(support)))
    best = sorted(found, key=lambda facts: (-found[facts][0], len(facts)))[:top]
    columns = {
        "path": _labelled(predictor, best),
        "confidence": from_numpy(np.asarray([found[facts][0] for facts in best], np.float32)),
        "support": from_numpy(np.asarray([found[facts][1] for facts in best], np.int64)),
    }
    return pa.table(list(columns.values()), names=list(columns))


def _path(edges: Edges, query: Fact, steps: list[int]) -> list[Fact] | None:
    """Facts from the query's head to its tail, within the walks' own budget, without itself."""
    head, _, tail = query
    reached: dict[int, list[Fact]] = {head: []}
    for step in steps:
        spans = {at: range(*walks.span(edges, at, step)) for at in reached}
        if sum(map(len, spans.values())) > walks.MOST_EDGES:
            return None
        reached = {
            end: [
                *reached[at],
                (at, step, end) if step < edges.kinds else (end, step - edges.kinds, at),
            ]
            for at, places in spans.items()
            for end in edges.tails[places].tolist()
            if end != head and (at, step, end) != query
        }
    return reached.get(tail)


def _labelled(predictor: Predictor, paths: list[tuple[Fact, ...]]) -> pa.Array:
    """Lists of triples, each a list of three names or labels."""
    facts, graph = (
        np.array([fact for path in paths for fact in path], int).reshape(-1, 3),
        predictor.graph,
    )
    kinds = graph.entities, graph.relations, graph.entities
    columns = [kind.names_of(ids).to_pylist() for kind, ids in zip(kinds, facts.T, strict=True)]
    texts = strings(text for row in zip(*columns, strict=True) for text in row)
    triples = pa.ListArray.from_arrays(
        from_numpy(np.arange(len(facts) + 1, dtype=np.int32) * 3), texts
    )
    return pa.ListArray.from_arrays(
        from_numpy(np.cumsum([0, *map(len, paths)], dtype=np.int32)), triples
    )
