"""A graph's summary as text."""

from typing import Any

_MOST_RELATIONS = 20


def describe(summary: dict[str, Any]) -> str:
    lines = [
        f"{summary['triples']:,} triples, {summary['entities']:,} entities, "
        f"{summary['relations']:,} relations",
        f"splits: {_pairs(summary['splits'])}",
        f"duplicates: {summary['duplicates']:,}; rows left out: {summary['left_out']:,}",
    ]
    if any(summary["also_in_train"].values()):
        lines.append(f"also in train: {_pairs(summary['also_in_train'])}")
    for found in summary["inputs"]:
        details = {name: value for name, value in found.items() if name != "source" and value}
        lines += ["", str(found["source"]), *(f"  {n}: {_pairs(v)}" for n, v in details.items())]
    lines += ["", "first triples:", *(f"  {' | '.join(row)}" for row in summary["sample"])]
    counts = [f"{count:>11,}  {label}" for label, count in summary["by_relation"].items()]
    lines += ["", "triples by relation:", *counts[:_MOST_RELATIONS]]
    if more := counts[_MOST_RELATIONS:]:
        lines.append(f"  and {len(more):,} more relations (--json lists all)")
    return "\n".join(lines)


def _pairs(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} = {_pairs(item)}" for name, item in value.items())
    return f"{value:,}" if type(value) is int else str(value)
