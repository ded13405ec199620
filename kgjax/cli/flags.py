"""Groups of flags that commands share. Each command gets its own `FlagValues`."""

import re
from collections.abc import Callable
from typing import Any

from absl import flags

from kgjax.errors import UserError
from kgjax.settings import FIELDS

Flags = flags.FlagValues
READING = {
    "columns": (str, "HEAD,RELATION,TAIL by name, or by position from 1."),
    "delimiter": (str, "What separates fields, if the file leaves it open."),
    "header": (bool, "Whether a row names the columns, if the file leaves it open."),
    "encoding": (str, "That of the text, if it is not UTF-8."),
    "bad_rows": (str, "error, or skip to leave malformed rows out and count them."),
}
UNLISTED = "A reading flag of one input, which that input's help mentions."
_DEFINERS: dict[type, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
    list: flags.DEFINE_multi_string,  # repeated, not split, since labels may hold commas
}


def define(into: Flags, name: str, kind: type, text: str, default: Any = None) -> None:
    _DEFINERS[kind](name, default, text, flag_values=into, module_name="kgjax")


def require(given: Flags, *names: str) -> None:
    for name in names:
        if not given[name].value:
            raise UserError(f"--{name} is needed. {given[name].help.splitlines()[0]}")


def values(given: Flags, *names: str) -> dict[str, Any]:
    """The flags among `names` that have a value, as keyword arguments."""
    return {name: given[name].value for name in names if given[name].value is not None}


def reading(into: Flags, prefix: str = "") -> None:
    for name, (kind, text) in READING.items():
        define(into, prefix + name, kind, UNLISTED if prefix else text)


def read_with_own_flags(given: Flags, name: str, read: Callable[..., Any], path: str) -> Any:
    """Reads an input that has reading flags of its own, and has its messages name those."""
    from kgjax.data import ReadOptions

    try:
        return read(path, ReadOptions(**{key: given[f"{name}_{key}"].value for key in READING}))
    except UserError as error:
        advice = re.sub(f"--(no)?({'|'.join(READING)})", rf"--\1{name}_\2", str(error))
        raise UserError(advice) from None


def graph(into: Flags) -> None:
    data = "A file of triples, a folder of train, valid and test files, or a data set's name."
    define(into, "data", list, data)
    define(into, "valid", str, "Your own validation triples.")
    define(into, "test", str, "Your own test triples.")
    reading(into)


def names(into: Flags) -> None:
    text = "A table of label and name, to show and accept readable names."
    define(into, "names", list, f"{text} Read by --names_columns, --names_encoding and so on.")
    reading(into, "names_")


def settings(into: Flags, *chosen: str) -> None:
    """These settings, or all. Each defaults to None, which leaves it to the preset."""
    for name in chosen or FIELDS:
        rule, text = FIELDS[name].metadata["rule"], FIELDS[name].metadata["help"]
        choices = f" ({rule.description})" * rule.description.startswith("one of")
        define(into, name, rule.kind, text + choices)


def hosts(into: Flags) -> None:
    define(into, "distributed", bool, "Joins the other processes of a Slurm job or a TPU pod.")
    define(into, "coordinator", str, "HOST:PORT of the first process, to join without those.")
    define(into, "processes", int, "With --coordinator: how many processes there are.")
    define(into, "process_id", int, "With --coordinator: this one's number, from 0.")


def training(into: Flags) -> None:
    graph(into)
    define(into, "out", str, "A new folder for the run.")
    define(into, "target_relation", list, "A relation to hold out, validate and measure on.")
    names(into)
    settings(into)


def run(into: Flags) -> None:
    define(into, "run", str, "The folder that `kgjax train --out` wrote.")
    names(into)
    settings(into, "devices")
    hosts(into)


def candidates(into: Flags) -> None:
    text = "A file with one label a line: the only answers allowed."
    define(into, "candidates", str, f"{text} Read by --candidates_encoding and so on.")
    reading(into, "candidates_")
