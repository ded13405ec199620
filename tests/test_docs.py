"""The Python examples in the docs run as they are printed."""

import re
from pathlib import Path

import jax
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # One device, as a reader has; four on two cores are slow.
    monkeypatch.setattr(jax, "local_devices", lambda *_, all=jax.local_devices: all()[:1])
    exec(EXAMPLES[name], {})
