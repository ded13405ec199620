"""Table 3.2 of Lu (2023): co-occurrence typing beside its base models and separate typing."""

from experiments import runner, thesis_tables

if __name__ == "__main__":
    runner.run("cooccurrence", lambda: thesis_tables.rows(filter="all"))
