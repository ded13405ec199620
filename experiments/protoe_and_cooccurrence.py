"""Tables 4.8 and 4.9 of Lu (2023): ProtoE beside co-occurrence typing, with every fact filtered."""

from collections.abc import Iterator

from experiments import runner, thesis_tables
from experiments.benchmarks.common import Row


def rows() -> Iterator[Row]:
    table: dict[tuple[str, str], tuple[float | None, ...]] = {}
    for (model, _), figures in thesis_tables.PROTOTYPES_FULL_FILTER.items():
        for typing in ("none", "cooccurrence"):
            freebase, _, yago = thesis_tables.FULL_FILTER[model, typing]
            table[model, typing] = freebase, None, yago
        table[model, "prototype"] = figures
    return thesis_tables.rows(table, filter="all")


if __name__ == "__main__":
    runner.run("protoe_and_cooccurrence", rows)
