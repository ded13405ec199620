"""Groups of flags that commands share. Each command gets its own `FlagValues`."""

from typing import Any

from absl import flags

from kgjax.errors import UserError
from kgjax.settings import FIELDS

Flags = flags.FlagValues
READING = ("columns", "delimiter", "header", "encoding", "bad_rows")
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


def reading(into: Flags) -> None:
    define(into, "columns", str, "HEAD,RELATION,TAIL by name, or by position from 1.")
    define(into, "delimiter", str, "What separates fields, if the file leaves it open.")
    define(into, "header", bool, "Whether a row names the columns, if the file leaves it open.")
    define(into, "encoding", str, "That of the text, if it is not UTF-8.")
    define(into, "bad_rows", str, "error, or skip to leave malformed rows out and count them.")


def graph(into: Flags) -> None:
    data = "A file of triples, a folder of train, valid and test files, or a data set's name."
    define(into, "data", list, data)
    define(into, "valid", str, "Your own validation triples.")
    define(into, "test", str, "Your own test triples.")
    reading(into)


def names(into: Flags) -> None:
    define(into, "names", list, "A table of label and name, to show and accept readable names.")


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
    define(into, "candidates", str, "A file with one label a line: the only answers allowed.")
