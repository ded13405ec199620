"""The page holds what it should, and users' labels stay text."""

from html.parser import HTMLParser

import numpy as np
import pytest
from helpers import FAST, family_graph

import kgjax
from kgjax.cli.launcher import launch

HOSTILE = "<script>alert(1)</script> $x^$ 東京"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.texts, self.addresses = {}, []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.texts.setdefault(tag, [])
        self.addresses += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.setdefault(self.lasttag, []).append(data)


def check_offline_and_inert(page):
    assert "script" not in page.texts
    assert all(address.startswith("#") for address in page.addresses)


def test_a_graphs_page(tmp_path):
    facts = [
        tuple(HOSTILE if x in ("kin", "Paris") else x for x in fact) for fact in family_graph()
    ]
    model = kgjax.train(facts, **FAST | {"calibrate": True, "typing": "prototype"})
    kgjax.report.write(model, tmp_path / "page.html")
    page = Page(tmp_path / "page.html")
    check_offline_and_inert(page)
    assert len(page.texts["h2"]) == 7
    hovers = set(page.texts["title"])
    assert set(model.graph.entities.labels.to_pylist()) < hovers
    assert any(text.startswith("prototype: ") for text in hovers)
    assert any(text.startswith(HOSTILE) for text in page.texts["text"])
    assert f"{model.metrics['test']['mrr']:.4f}" in page.texts["td"]


def test_plots_show_the_models_own_figures(model):
    found = model.metrics["test"]
    widths = [bar.get_width() for bar in kgjax.report.by_relation(model).axes[0].patches]
    assert widths == [figures["mrr"] for figures in found["by_relation"].values()]
    axes = kgjax.report.by_degree(model).axes[0]
    counts = [int(label.get_text().split("(")[1][:-1]) for label in axes.get_xticklabels()]
    assert np.average([bar.get_height() for bar in axes.patches], weights=counts) == pytest.approx(
        found["mrr"]
    )
    with pytest.raises(kgjax.UserError, match="calibrated"):
        kgjax.report.reliability(model)


def test_a_recommenders_page(tmp_path, monkeypatch):
    monkeypatch.setattr("kgjax.cli.launcher._show_notes", lambda level: None)
    kgjax.rec.train(
        *kgjax.rec.generated_shop(), model="ease", names={"item-3": HOSTILE}, out=tmp_path / "run"
    )
    line = ["report", f"--run={tmp_path / 'run'}", "--liked=item-3"]
    assert launch([*line, f"--out={tmp_path / 'page.pdf'}"]) == 2
    assert launch([*line, f"--out={tmp_path / 'page.html'}"]) == 0
    page = Page(tmp_path / "page.html")
    check_offline_and_inert(page)
    assert {"ease", "ials", "popular", "group: group-0"} <= set(page.texts["text"])
    assert f"A visitor who liked {HOSTILE}." in page.texts["p"]
