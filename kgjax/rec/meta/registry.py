"""The networks that `--model` names."""

from kgjax.rec.catalogue import Catalogue
from kgjax.rec.meta.encoder import field_count
from kgjax.rec.meta.hyperrs import HyperRS, PrintedHyperRS
from kgjax.rec.meta.method import Method
from kgjax.rec.settings import RecSettings

_BASELINES = {"melu": "MeLU", "s2meta": "S2Meta", "metatl": "MetaTL", "mecos": "Mecos"}


def method_for(settings: RecSettings, catalogue: Catalogue) -> Method:
    kind: type[Method] = PrintedHyperRS if settings.preset == "paper" else HyperRS
    if settings.network in _BASELINES:
        from kgjax.rec.meta import baselines  # the default is spared Flax's import

        kind = getattr(baselines, _BASELINES[settings.network])
    return kind(settings, field_count(catalogue))
