import logging
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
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


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        fault, content = self.server.fault, self.server.files[self.path]
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if fault == "stalled":
            self.server.finished.wait(10)
            return
        self.wfile.write({"cut": content[:6], "changed": content.upper()}.get(fault, content))

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A local server of `files` by path, and an empty cache to download them into."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.fault, server.finished = 0, None, threading.Event()
    server.address, server.files = f"http://127.0.0.1:{server.server_port}", {}
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("KGJAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    yield server
    server.finished.set()
    server.shutdown()
    server.server_close()
