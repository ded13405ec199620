"""The poster's measure of what pre-training brings."""

from collections.abc import Mapping

_SIGNS = {"mean_rank": -1, "mrr": 1, "hits@10": 1}


def gain(plain: Mapping[str, float], pretrained: Mapping[str, float]) -> dict[str, float]:
    """Each metric's improvement in per cent of the plain model's, and their `total`."""
    gains = {
        name: 100 * sign * (pretrained[name] - plain[name]) / plain[name]
        for name, sign in _SIGNS.items()
    }
    return {**gains, "total": sum(gains.values())}
