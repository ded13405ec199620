"""Metrics that are a plain dict to programs and a short table to people."""

from typing import Any

_KINDS = ("warm", "cold", "mixed")
_SHOWN = ("ndcg@10", "recall@20")


class RecMetrics(dict[str, Any]):
    """A model's figures on held-out users, with the baselines' on the same users."""

    def __repr__(self) -> str:
        kinds = [kind for kind in _KINDS if self[kind]]
        rows = {self["model"]: self, **self["baselines"]}
        lines = [
            f"{self['split']}: {self['warm']['users']:,} users that training never saw",
            " " * 9 + "".join(f"{kind + ' items':<28}" for kind in kinds),
            " " * 9 + "".join(f"{name:<14}" for name in _SHOWN) * len(kinds),
        ]
        for model, found in rows.items():
            cells = (_cell(found[kind], name) for kind in kinds for name in _SHOWN)
            lines.append(f"{model:<9}" + "".join(f"{cell:<14}" for cell in cells))
        return "\n".join(line.rstrip() for line in lines)


def _cell(figures: dict[str, Any], name: str) -> str:
    value, error = figures[name], figures["standard_errors"][name]
    return "-" if value is None else f"{value:.3f}" + ("" if error is None else f" ±{error:.3f}")
