"""Walks along the graph's edges, compiled by Numba. Each has a fixed budget, so hubs do no harm.

A path of relations is coded in base 2 R + 1, with digits that are directed relations plus 1.
"""

from typing import Any

import numpy as np

from kgjax.graph.edges import Edges
from kgjax.graph.evidence.compiling import bit_count, compiled, inlined

#: A rule is given up, for one query, at a step that would follow more edges than this.
MOST_EDGES = 600
#: A candidate's features. Its chance under a rule is that of a random walk along the path.
FEATURES = 8
BEST_CONFIDENCE, SECOND_CONFIDENCE, SUMMED_CONFIDENCE, RULE_COUNT = 0, 1, 2, 3
SUMMED_CHANCE, BEST_CHANCE, DIRECT_LINKS, FACTS_IN_SLOT = 4, 5, 6, 7
_MOST_BRANCHES, _MOST_PATHS = 400, 256
#: Spares Numba its check for a negative index.
unsigned: Any = np.uint32


@inlined
def reverse(edges: Edges, relation: int) -> int:
    """The directed relation that leads the other way."""
    return (relation + edges.kinds) % (2 * edges.kinds)


@inlined
def span(edges: Edges, entity: int, relation: int) -> tuple[Any, Any]:
    """Where an entity's edges of one directed relation begin and end."""
    bucket = relation >> edges.shift
    word = edges.lookup[unsigned(bucket >> 5), unsigned(entity)]
    found = word >> (bucket & 31) & 1
    run = (word >> 32) + bit_count(word & ((1 << (bucket & 31)) - 1))
    if edges.shift and found:
        while run + 1 < edges.first_runs[entity + 1] and edges.runs[run, 0] < relation:
            run += 1
        found = np.int64(edges.runs[run, 0] == relation)
    # Products in place of a branch, which would often be mispredicted.
    start, stop = edges.runs[unsigned(run * found), 1], edges.runs[unsigned((run + 1) * found), 1]
    return np.int64(start), np.int64(stop)


@compiled
def _branches(edges: Edges, source: int, other: int, depth: int, backward: bool) -> np.ndarray:
    """Samples paths from `source` that avoid `other`: rows of end, code, length and last stop."""
    base, found = 2 * edges.kinds + 1, np.zeros((depth * _MOST_BRANCHES + 1, 4), np.int64)
    found[0, 0], found[0, 3], first, count = source, -1, 0, 1
    for length in range(depth):
        last = count
        allowed = max(1, _MOST_BRANCHES // max(last - first, 1))
        for row in range(first, last):
            at, code = found[row, 0], found[row, 1]
            start, stop = edges.starts[at], edges.starts[at + 1]
            stride = max(1, -((start - stop) // allowed))
            for edge in range(start + (row + other) % stride, stop, stride):
                end, step = edges.tails[edge], edges.relations[edge]
                if end == found[row, 3] or end in (source, other) or edges.classes[step] != step:
                    continue
                turned = edges.classes[reverse(edges, step)] + 1
                found[count, 1] = (
                    turned * base**length + code if backward else code * base + step + 1
                )
                found[count, 0], found[count, 2], found[count, 3] = end, length + 1, at
                count += 1
        first = last
    return found[:count]


@compiled
def discover(edges: Edges, queries: np.ndarray, longest: int) -> np.ndarray:
    """Finds the paths between the two ends of each fact, other than the fact. Returns codes."""
    base, count = 2 * edges.kinds + 1, 0
    codes, newest = np.empty(len(queries) * _MOST_PATHS, np.int64), np.full(len(edges.starts), -1)
    for number in range(len(queries)):
        head, relation, tail = queries[number, 0], queries[number, 1], queries[number, 2]
        found = {np.int64(0)}
        for edge in range(edges.starts[head], edges.starts[head + 1]):
            step = edges.classes[edges.relations[edge]]
            if edges.tails[edge] == tail and step != edges.classes[relation]:
                found.add(step + 1)
        out = _branches(edges, head, tail, (longest + 1) // 2, False)
        back = _branches(edges, tail, head, longest // 2, True)
        earlier = np.empty(len(back), np.int64)
        for row in range(len(back) - 1, 0, -1):
            earlier[row], newest[back[row, 0]] = newest[back[row, 0]], row
        for row in range(1, len(out)):
            other = newest[out[row, 0]]
            while other >= 0 and len(found) < _MOST_PATHS:
                if out[row, 3] != back[other, 3]:
                    found.add(out[row, 1] * base ** back[other, 2] + back[other, 1])
                other = earlier[other]
        for row in range(len(back)):
            newest[back[row, 0]] = -1
        for code in found:
            if code and count < len(codes):
                codes[count] = code
                count += 1
    return codes[:count]


@compiled
def follow(
    edges: Edges, paths: np.ndarray, query: np.ndarray, hide: bool, work: tuple[np.ndarray, ...]
) -> None:
    """Follows each of a relation's sorted `paths` from the query's head, sharing their first steps.

    Fills `work`: for path p, `sizes[p]` ends with the chance of a random walk to reach each. With
    `hide`, the query's own fact is not followed. Paths use only the lowest of twin relations.
    """
    ends, chances, sizes, places = work
    head, relation, tail = query[0], edges.classes[query[1]], query[2]
    rules, longest = paths.shape
    ends[rules, 0], chances[rules, 0], sizes[rules] = head, 1, 1
    fronts = np.full(longest + 1, rules)  # the row that holds the walk at each depth
    owners = np.zeros(MOST_EDGES + 1, np.int32)
    offsets, shares = np.empty(MOST_EDGES, np.int64), np.empty(MOST_EDGES, np.float32)
    for rule in range(rules):
        depth = 0
        while rule and depth < longest and paths[rule, depth] == paths[rule - 1, depth]:
            depth += 1
        while depth < longest and paths[rule, depth] >= 0:
            step, source, followed = paths[rule, depth], unsigned(fronts[depth]), 0
            depth += 1
            is_last = depth == longest or paths[rule, depth] < 0
            fronts[depth] = target = unsigned(rule if is_last else rules + depth)
            # A step's edges are numbered in one sequence, and `owners` marks where each entity's
            # begin. One flat loop then follows them, with no branch to mispredict.
            for place in range(sizes[source]):
                start, stop = span(edges, ends[source, place], step)
                owners[unsigned(followed)], offsets[place] = place, start - followed
                shares[place] = chances[source, place] / np.float32(stop - start)
                followed += stop - start
                if followed > MOST_EDGES:
                    break
            hidden = tail if hide and depth == 1 and step == relation else head
            size, owner, allowed = 0, 0, followed if followed <= MOST_EDGES else 0
            for number in range(allowed):
                chances[target, number] = 0
            for number in range(allowed):
                owner = max(owner, owners[number])
                end = edges.tails[unsigned(offsets[unsigned(owner)] + number)]
                if end == head or end == hidden:  # noqa: SIM109 (a tuple is slower)
                    continue
                is_new = places[unsigned(end)] < 0
                at = unsigned(size if is_new else places[unsigned(end)])
                places[unsigned(end)], ends[target, at] = at, end
                chances[target, at] += shares[unsigned(owner)]
                size += is_new
            for number in range(min(followed, MOST_EDGES) + 1):
                owners[number] = 0
            for place in range(size):
                places[unsigned(ends[target, place])] = -1
            sizes[target] = size


def workspace(edges: Edges, paths: np.ndarray) -> tuple[np.ndarray, ...]:
    """What `follow` fills. Rows past the rules' hold the walk's front at each depth."""
    rows = sum(paths.shape) + 1
    ends, chances = (np.empty((rows, MOST_EDGES), dtype) for dtype in (np.int32, np.float32))
    return ends, chances, np.zeros(rows, np.int64), np.full(len(edges.starts), -1, np.int32)


@compiled
def _mark_answers(edges: Edges, query: np.ndarray, marks: np.ndarray, value: int) -> None:
    start, stop = span(edges, query[0], query[1])
    for edge in range(start, stop):
        marks[edges.tails[edge]] = value


@compiled
def tally(
    edges: Edges, paths: np.ndarray, queries: np.ndarray, work: tuple[np.ndarray, ...]
) -> np.ndarray:
    """For each path: hidden answers reached, ends reached, queries with any, and hits per end.

    Other known answers do not count, as they do not in a filtered ranking.
    """
    ends, sizes = work[0], work[2]
    totals, known = np.zeros((len(paths), 4)), np.zeros(len(edges.starts), np.bool_)
    for number in range(len(queries)):
        query = queries[number]
        follow(edges, paths, query, True, work)
        _mark_answers(edges, query, known, True)
        known[query[2]] = False
        for rule in range(len(paths)):
            hit, reached = 0, 0
            for place in range(sizes[rule]):
                hit += ends[rule, place] == query[2]
                reached += not known[unsigned(ends[rule, place])]
            totals[rule, 0] += hit
            totals[rule, 1] += reached
            totals[rule, 2] += reached > 0
            totals[rule, 3] += hit / max(reached, 1)
        _mark_answers(edges, query, known, False)
    return totals


@compiled
def gather(
    edges: Edges,
    paths: np.ndarray,
    weights: np.ndarray,
    queries: np.ndarray,
    lists: np.ndarray,
    given: int,
    work: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Features [queries, places, FEATURES] of `lists`, whose first `given` places are taken.

    The rest are filled here with the rules' own best new answers, or stay -1. `weights` are each
    rule's confidence, and its chance to reach the answer at all.
    """
    ends, chances, sizes, places = work
    found = np.zeros((*lists.shape, FEATURES), np.float32)
    room = min(len(paths) * MOST_EDGES, len(edges.starts)) + given
    touched, sums = np.empty(room + 1, np.int32), np.zeros((room + 1, FEATURES), np.float32)
    for number in range(len(queries)):
        query, count = queries[number], given
        follow(edges, paths, query, False, work)
        for place in range(given):
            touched[place] = lists[number, place]
            if touched[place] >= 0:
                places[touched[place]] = place
        _mark_answers(edges, query, places, room)  # known answers add to a row that nothing reads
        for rule in range(len(paths)):
            total, confidence = np.float32(1e-30), weights[rule, 0]
            for place in range(sizes[rule]):
                total += chances[rule, place] * (places[unsigned(ends[rule, place])] != room)
            scale = weights[rule, 1] / total
            for place in range(sizes[rule]):
                end, chance = unsigned(ends[rule, place]), scale * chances[rule, place]
                is_new = places[end] < 0
                at = unsigned(count if is_new else places[end])
                places[end], touched[at] = at, end
                count += is_new
                beaten = min(sums[at, BEST_CONFIDENCE], confidence)
                sums[at, SECOND_CONFIDENCE] = max(sums[at, SECOND_CONFIDENCE], beaten)
                sums[at, BEST_CONFIDENCE] = max(sums[at, BEST_CONFIDENCE], confidence)
                sums[at, BEST_CHANCE] = max(sums[at, BEST_CHANCE], chance)
                sums[at, SUMMED_CONFIDENCE] += confidence
                sums[at, RULE_COUNT] += np.float32(1)
                sums[at, SUMMED_CHANCE] += chance
        for edge in range(edges.starts[query[0]], edges.starts[query[0] + 1]):
            if places[edges.tails[edge]] >= 0:
                sums[places[edges.tails[edge]], DIRECT_LINKS] += 1
        chosen = np.arange(min(count, lists.shape[1]))
        _weakest_first(chosen[given:], sums)
        for at in range(len(chosen), count):
            if sums[at, SUMMED_CHANCE] > sums[chosen[given], SUMMED_CHANCE]:
                chosen[given] = at
                _weakest_first(chosen[given:], sums)
        for place in range(len(chosen)):
            at = chosen[place]
            if touched[at] < 0:
                continue
            start, stop = span(edges, touched[at], reverse(edges, query[1]))
            sums[at, FACTS_IN_SLOT], lists[number, place] = stop - start, touched[at]
            for feature in range(FEATURES):
                found[number, place, feature] = sums[at, feature]
        for at in range(count):
            places[touched[at]] = -1
        _mark_answers(edges, query, places, -1)
        sums[:count] = sums[room] = 0
    return found


@compiled
def _weakest_first(chosen: np.ndarray, sums: np.ndarray) -> None:
    for place in range(1, len(chosen)):
        if sums[chosen[place], SUMMED_CHANCE] < sums[chosen[0], SUMMED_CHANCE]:
            chosen[0], chosen[place] = chosen[place], chosen[0]
