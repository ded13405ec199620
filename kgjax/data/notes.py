"""What messages to the user share."""

import importlib
import logging
from collections.abc import Sequence
from types import ModuleType

from kgjax.errors import UserError

log = logging.getLogger("kgjax")


def counted(count: int, noun: str) -> str:
    """`1 row`, `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(texts: Sequence[str], most: int = 8) -> str:
    """The first few texts, quoted and cut to a readable length."""
    shown = ", ".join(repr(text if len(text) <= 80 else text[:77] + "...") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise UserError(
            f"This needs the package {module}, which is not installed. "
            f'In a clone of kgjax, run: pip install ".[{extra}]"'
        ) from None
