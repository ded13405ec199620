"""Process-wide JAX settings, which the launcher makes and the library leaves alone."""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterator
from typing import TextIO

from kgjax.cli.defining import Flags, values
from kgjax.data.locations import bounded_cache
from kgjax.errors import UserError
from kgjax.messages import log

_MOST_CACHED_BYTES = 500 << 20
_FALLBACKS = {
    "NVIDIA GPU may be present": ("GPU", "cuda"),
    "CUDA backend failed to initialize": ("GPU", "cuda"),
    "TPU may be present": ("TPU", "tpu"),
}
_LOST_PEER = re.compile(r"gloo|nccl|coordination|barrier", re.IGNORECASE)
_LOST_PEER_MESSAGE = (
    "Another process has died or cannot be reached, so this one stops. The last checkpoint is "
    "intact: start every process again with --resume."
)


@contextlib.contextmanager
def jax_runtime(given: Flags) -> Iterator[None]:
    """Quietens XLA, keeps compiled programs between commands, and joins the other hosts."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # JAX would otherwise take three quarters of a GPU at once, and leave no room for `predict`.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    logging.getLogger("jax._src.xla_bridge").addFilter(_warn_of_unused_accelerator)
    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (
        folder := bounded_cache("compiled", _MOST_CACHED_BYTES)
    ):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    names = ("distributed", "coordinator", "processes", "process_id")
    hosts = values(given, *(name for name in names if name in given))
    if not hosts.pop("distributed", False) and not hosts:
        yield
        return
    from kgjax.engine.sharding.hosts import joined

    try:
        with _results_alone_on_stdout() as results, joined(**hosts):
            if jax.process_index() > 0:
                logging.getLogger("kgjax").setLevel(logging.CRITICAL)
                os.dup2(1, results.fileno())
            # JAX itself may end a survivor before the advice below is printed.
            if "resume" in given:
                log.info("If a process dies, the others stop. Start them all again with --resume.")
            yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if isinstance(error, UserError) or not _LOST_PEER.search(str(error)):
            raise
        print(f"kgjax: {_LOST_PEER_MESSAGE}", file=sys.stderr, flush=True)
        os._exit(1)  # an orderly exit would wait for the process that is gone


def _warn_of_unused_accelerator(record: logging.LogRecord) -> bool:
    """Repeats, with advice, JAX's warning that it fell back to the CPU. Its own logs are hidden."""
    for symptom, (device, extra) in _FALLBACKS.items():
        if symptom in record.getMessage():
            needs_newer_python = extra == "cuda" and sys.version_info < (3, 12)
            log.warning(
                f"This machine has a {device} that JAX cannot use, so kgjax runs on the CPU. To "
                f'use it, check its driver and run `pip install ".[{extra}]"` in kgjax\'s folder'
                f"{', with Python 3.12 or later' * needs_newer_python}. "
                "JAX_PLATFORMS=cpu hides this warning."
            )
    return True


@contextlib.contextmanager
def _results_alone_on_stdout() -> Iterator[TextIO]:
    """Gloo greets its peers on file descriptor 1, so results take a copy of it."""
    with open(os.dup(1), "w") as results, contextlib.redirect_stdout(results):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        yield results
