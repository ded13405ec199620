"""Scores on the same weights, where PyKEEN has the same function. Skipped without PyKEEN."""

import numpy as np
import pytest
from references import as_complex
from test_contract import batched, random_params, row

torch = pytest.importorskip("torch")
modules = pytest.importorskip("pykeen.nn.modules")


def complex_rows(h, r, t):
    return as_complex(h), as_complex(r), as_complex(t)


def simple_rows(h, r, t):
    return tuple(np.split(h, 2)), tuple(np.split(r, 2)), tuple(np.split(t, 2)[::-1])


def transh_rows(h, r, t):
    return h, (r["normal"] / np.linalg.norm(r["normal"]), r["shift"]), t


def quate_rows(h, r, t):
    h, r, t = (x.reshape(4, -1).T for x in (h, r, t))
    return h, r / np.linalg.norm(r, axis=1, keepdims=True), -t  # its score has the other sign


def unchanged(*rows):
    return rows


# TransR and TransD there clamp norms, RotatE and TorusE take other distances, and its ConvE and
# TuckER place their normalisation differently.
SAME = {
    "complex": (lambda: modules.ComplExInteraction(), complex_rows),
    "distmult": (lambda: modules.DistMultInteraction(), unchanged),
    "rescal": (lambda: modules.RESCALInteraction(), unchanged),
    "simple": (lambda: modules.SimplEInteraction(), simple_rows),
    "hole": (lambda: modules.HolEInteraction(), unchanged),
    "quate": (lambda: modules.QuatEInteraction(), quate_rows),
    "transe": (lambda: modules.TransEInteraction(p=2), unchanged),
    "transe_l1": (lambda: modules.TransEInteraction(p=1), unchanged),
    "transh": (lambda: modules.TransHInteraction(p=2), transh_rows),
}


def tensors(value):
    return tuple(map(tensors, value)) if isinstance(value, tuple) else torch.tensor(value)[None]


@pytest.mark.parametrize("name", SAME)
def test_scores_agree(name):
    scorer, params = random_params(name)
    interaction, convert = SAME[name]
    rows = convert(row(params.entities, 0), row(params.relations, 0), row(params.entities, 6))
    theirs = interaction()(*tensors(rows)).item()
    assert batched(scorer, params)[1][0] == pytest.approx(theirs, rel=1e-4)
