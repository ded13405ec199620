"""Process-wide JAX settings, which the launcher makes and the library leaves alone."""

import contextlib
import logging
import os
from collections.abc import Iterator

from kgjax.cli.flags import Flags, values
from kgjax.data import cache_folder


@contextlib.contextmanager
def jax_runtime(given: Flags) -> Iterator[None]:
    """Quietens XLA, keeps compiled programs between commands, and joins the other hosts."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    import jax

    if jax.config.jax_compilation_cache_dir is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    names = ("distributed", "coordinator", "processes", "process_id")
    hosts = values(given, *(name for name in names if name in given))
    if not hosts.pop("distributed", False) and not hosts:
        yield
        return
    from kgjax.sharding.hosts import joined

    with joined(**hosts), contextlib.ExitStack() as stack:
        if jax.process_index() > 0:
            logging.getLogger("kgjax").setLevel(logging.CRITICAL)
            stack.enter_context(
                contextlib.redirect_stdout(stack.enter_context(open(os.devnull, "w")))
            )
        yield
