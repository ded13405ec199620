"""Tables 4.2 to 4.4 of Lu (2023): ProtoE beside its base models and the other typings."""

from experiments import runner, thesis_tables

if __name__ == "__main__":
    runner.run("protoe", lambda: thesis_tables.rows(filter="train"))
