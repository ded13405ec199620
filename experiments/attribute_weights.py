"""Figure 5.3 of Lu (2023): the matrices W_x that HyperRS, as printed, generates for new users.

As in the thesis, each matrix is scaled to run from 0 to 1, and its figure is the share of its
elements from 0.5 up. Beside them are the explicit attribute weights of kgjax's form.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.rec_runs import PRINTED, attributes_of, settings_of, training_of
from kgjax.rec import HyperRS, PrintedHyperRS
from kgjax.rec.meta import serving
from kgjax.rec.meta.registry import learner_for
from kgjax.report.plotting import new_figure

_USERS, _DRAWN = 200, 3
_TITLES = (
    "share from 0.5 up",
    "its spread over users",
    "users who have it first",
    "an element's spread over users, against that between elements",
    "kgjax's form: weight",
    "that weight's spread over users",
    "users whose largest it is",
)


def _draw(scaled: np.ndarray, shares: np.ndarray, names: list[str]) -> None:
    """The users who are furthest apart in their shares, a row for each."""
    users = np.argsort(shares[:, shares.std(axis=0).argmax()])
    users = users[np.linspace(0, len(users) - 1, _DRAWN).astype(int)]
    figure, panels = new_figure(4.4, len(names))
    for field, (axes, name) in enumerate(zip(panels, names, strict=True)):
        size = scaled.shape[-1]
        axes.imshow(np.concatenate(scaled[users, field]), vmin=0, vmax=1)
        axes.hlines(size * np.arange(1, _DRAWN) - 0.5, -0.5, size - 0.5, "white", linewidth=3)
        labels = [f"{share:.1%}" for share in shares[users, field]]
        axes.set_yticks(size * (np.arange(_DRAWN) + 0.5), labels, rotation=90, va="center")
        axes.set_xticks([])
        axes.set_title(name, parse_math=False)
    figure.savefig(runner.file_named("attribute_weights.png"), dpi=80)


def _of_new_users(function: Any, data: str, **chosen: Any) -> tuple[Any, list[str]]:
    """What a method of the trained learner gives for test users; and the attributes' names."""
    training = training_of(data, **chosen)
    training.fit_network()
    assert training.splits
    log, test = training.splits.test[:2]
    learner, titles = learner_for(training.record.settings, log), attributes_of(data)
    arrays = training.arrays_for(["hyperrs"], log)["hyperrs"]
    found = serving.for_each_user(function, learner, arrays, log, test.first(_USERS).support)
    names = [titles[name] for name in log.catalogue.value_ids][: learner.fields]
    return found, names


@runner.with_settings(settings_of)
def explicit(data: str, **chosen: Any) -> Row:
    """The attribute weights of kgjax's form."""
    found, names = _of_new_users(HyperRS.attribute_weights, data, **chosen)
    weights = np.asarray(found)
    first = np.bincount(weights.argmax(axis=1), minlength=len(names)) / len(weights)
    columns = np.column_stack([weights.mean(axis=0), weights.std(axis=0), first])
    return dict(zip(names, columns.tolist(), strict=True))


@runner.with_settings(settings_of)
def generated(data: str, **chosen: Any) -> Row:
    users, names = _of_new_users(PrintedHyperRS.adapt, data, **chosen)
    weights = np.asarray(users["fields"]["kernel"])  # [users, attributes, D, D]
    scaled = weights - weights.min(axis=(2, 3), keepdims=True)
    scaled /= scaled.max(axis=(2, 3), keepdims=True)
    shares = (scaled >= 0.5).mean(axis=(2, 3))
    _draw(scaled, shares, names)
    own = weights.std(axis=0).mean(axis=(1, 2)) / weights.mean(axis=0).std(axis=(1, 2))
    first = np.bincount(shares.argmax(axis=1), minlength=len(names)) / len(shares)
    columns = shares.mean(axis=0), shares.std(axis=0), first, own
    return dict(zip(names, np.column_stack(columns).tolist(), strict=True))


def rows() -> Iterator[Row]:
    data = runner.data("ml-1m")[0]
    found = runner.cell(generated, data=data, seed=0, **PRINTED) or {}
    ours = runner.cell(explicit, data=data, seed=0, model="hyperrs") or {}
    for attribute, figures in found.items():
        row = dict(zip(_TITLES, figures + ours.get(attribute, [None] * 3), strict=True))
        yield {"attribute": attribute} | row


if __name__ == "__main__":
    runner.run("attribute_weights", rows)
