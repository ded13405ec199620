"""Names that are imported when first used, so that reading files and `--help` need no JAX."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_names(
    package: str, modules: Mapping[str, tuple[str, ...]], subpackages: tuple[str, ...] = ()
) -> Callable[[str], Any]:
    """A package's `__getattr__`, from the names that each module supplies."""

    def find(name: str) -> Any:
        if name in subpackages:
            return importlib.import_module(f"{package}.{name}")
        for module, names in modules.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
