"""The paths of known facts that support a triple."""

from typing import Any

import numpy as np
import pyarrow as pa

from kgjax.completion import walks
from kgjax.completion.rules import Rules, mine
from kgjax.completion.shortlists import edges_of
from kgjax.completion.walks import Edges
from kgjax.data import Graph, Vocabulary, both_directions, from_numpy, strings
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
        "path": _as_lists(predictor.graph, best, Vocabulary.take),
        "confidence": from_numpy(np.asarray([found[facts][0] for facts in best], np.float32)),
        "support": from_numpy(np.asarray([found[facts][1] for facts in best], np.int64)),
    }
    if predictor.graph.entities.has_names or predictor.graph.relations.has_names:
        columns["path_names"] = _as_lists(predictor.graph, best, Vocabulary.names_of)
    return pa.table(list(columns.values()), names=list(columns))


def _path(edges: Edges, query: Fact, steps: list[int]) -> list[Fact] | None:
    """Facts from the query's head to its tail, with no entity twice, within the walks' budget."""
    head, _, tail = query
    reached = {head: [head]}
    for number, step in enumerate(steps, 1):
        spans = {at: range(*walks.span(edges, at, step)) for at in reached}
        if sum(map(len, spans.values())) > walks.MOST_EDGES:
            return None
        reached = {
            end: [*reached[at], end]
            for at, places in spans.items()
            for end in edges.tails[places].tolist()
            if end not in reached[at] and (end == tail) == (number == len(steps))
        }
    if not (stops := reached.get(tail)):
        return None
    directed = zip(stops[:-1], steps, stops[1:], strict=True)
    return [(a, r, b) if r < edges.kinds else (b, r - edges.kinds, a) for a, r, b in directed]


def _as_lists(graph: Graph, paths: list[tuple[Fact, ...]], spell: Any) -> pa.Array:
    """Lists of triples, each a list of three texts."""
    facts = np.array([fact for path in paths for fact in path], int).reshape(-1, 3)
    kinds = graph.entities, graph.relations, graph.entities
    columns = [spell(kind, ids).to_pylist() for kind, ids in zip(kinds, facts.T, strict=True)]
    texts = strings(text for row in zip(*columns, strict=True) for text in row)
    for sizes in ([3] * len(facts), map(len, paths)):
        texts = pa.ListArray.from_arrays(from_numpy(np.cumsum([0, *sizes], dtype=np.int32)), texts)
    return texts
