import logging
import os
from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, where `→` stands for a tab."""

    def write(content, name="facts.tsv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        is_text = isinstance(content, str)
        path.write_bytes(content.replace("→", "\t").encode() if is_text else content)
        return path

    return write


@pytest.fixture
def rows_of():
    """Reads a source's triples as tuples."""
    from kgjax.data import ReadOptions, read_triples

    def rows_of(source, **options):
        return [
            tuple(row.values()) for row in read_triples(source, ReadOptions(**options)).to_pylist()
        ]

    return rows_of


@pytest.fixture
def notes(caplog, monkeypatch):
    """Captures the notes for the user, however the launcher has set up the logger."""
    logger = logging.getLogger("kgjax")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", True)
    caplog.set_level(logging.INFO, "kgjax")
    return caplog


@pytest.fixture
def public_data():
    if not os.environ.get("KGJAX_DATA"):
        pytest.skip("KGJAX_DATA does not name the folder of public data")
    return Path(os.environ["KGJAX_DATA"])
