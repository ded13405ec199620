"""Figure 5.3 of Lu (2023): the matrices W_x that HyperRS, as printed, generates for new users.

As in the thesis, each matrix is scaled to run from 0 to 1, and its figure is the share of its
elements from 0.5 up.
"""

from collections.abc import Iterator

import numpy as np

from experiments import runner
from experiments.benchmarks.common import Row
from experiments.rec_runs import attributes_of, training_of
from kgjax.rec.meta import serving
from kgjax.rec.meta.registry import method_for
from kgjax.report.plotting import new_figure

_USERS, _DRAWN = 200, 3
_TITLES = (
    "share from 0.5 up",
    "its spread over users",
    "users who have it first",
    "an element's spread over users, against that between elements",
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


def generated(data: str, seed: int) -> Row:
    training = training_of(data, model="hyperrs", preset="paper", query=0, seed=seed)
    training.fit_network()
    log, _, test = training.split
    assert test
    method = method_for(training.record.settings, log.catalogue)
    histories = test.support.take(np.arange(min(_USERS, len(test))))
    users = serving.adapt(method, training.fitted("hyperrs", log), log, histories)
    weights = np.asarray(users["fields"]["kernel"])  # [users, attributes, D, D]
    scaled = weights - weights.min(axis=(2, 3), keepdims=True)
    scaled /= scaled.max(axis=(2, 3), keepdims=True)
    shares, titles = (scaled >= 0.5).mean(axis=(2, 3)), attributes_of(data)
    firsts = np.unique(log.catalogue.fields, return_index=True)[1][: method.fields]
    names = [titles[name] for name in log.catalogue.values["attribute"].take(firsts).to_pylist()]
    _draw(scaled, shares, names)
    own = weights.std(axis=0).mean(axis=(1, 2)) / weights.mean(axis=0).std(axis=(1, 2))
    first = np.bincount(shares.argmax(axis=1), minlength=len(names)) / len(shares)
    columns = shares.mean(axis=0), shares.std(axis=0), first, own
    return dict(zip(names, np.column_stack(columns).tolist(), strict=True))


def rows() -> Iterator[Row]:
    found = runner.cell(generated, data=runner.data("ml-1m")[0], seed=0) or {}
    for attribute, figures in found.items():
        yield {"attribute": attribute} | dict(zip(_TITLES, figures, strict=True))


if __name__ == "__main__":
    runner.run("attribute_weights", rows)
