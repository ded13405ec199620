"""The Python examples in the docs, and the notebooks, run as they are printed."""

import json
import re
from pathlib import Path

import jax
import pytest

import kgjax
from kgjax.cli.launcher import COMMANDS
from kgjax.rec.settings import REC_FIELDS
from kgjax.settings import FIELDS

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}
#: With something that each prints only when it has worked.
NOTEBOOKS = {
    "cold_start": "because",
    "complete_your_graph": "Saved in",
    "types_and_sharding": "on 2 devices",
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch, one_device):
    monkeypatch.chdir(tmp_path)
    exec(EXAMPLES[name], {})


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/notebooks/*")), ids=lambda p: p.stem)
def test_notebook(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "1")  # so that the notebook's own does not linger
    devices = jax.local_devices()[: 2 if "sharding" in path.stem else 1]
    monkeypatch.setattr(jax, "local_devices", lambda *_: devices)
    names = {}
    for cell in json.loads(path.read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(line for line in cell["source"] if line != "%matplotlib inline\n"), names)
    assert NOTEBOOKS[path.stem] in capsys.readouterr().out


def test_the_reference_has_every_command_and_name_and_the_guides_every_setting():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    named = set(re.findall(r"`([\w ]+)", reference))
    assert COMMANDS and {*COMMANDS, *kgjax.__all__} <= named
    guides = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/*.md"))
    assert {*FIELDS, *REC_FIELDS} <= set(re.findall(r"--(?:\[no\]|no)?(\w+)", guides))


def test_links_lead_to_files():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("experiments/*/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
