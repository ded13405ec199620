"""The baselines against their dense formulas."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse
from shops import split

from kgjax.rec.linear import ease, ials
from kgjax.rec.linear.registry import LINEAR
from kgjax.rec.linear.ridge import predict, ridge


def scores_of(name, log, **chosen):
    given = split().valid.support
    scoring = LINEAR[name].bind(LINEAR[name].fitted(log, None, chosen), log)
    return scoring(given), given.matrix(len(log.catalogue)).toarray()


@pytest.mark.parametrize("form", ["among items", "among users", "low rank"])
def test_ease_equals_its_closed_form(form, monkeypatch):
    log = split().train
    if form == "among users":
        log = dataclasses.replace(log, histories=log.histories.take(np.arange(40)))
    if form == "low rank":  # exact here, since the rank covers every item
        monkeypatch.setattr(ease, "LARGEST_EXACT", 10)
    found, given = scores_of("ease", log, penalty=20)
    matrix, given = log.matrix.toarray(), given[:, log.warm]
    inverse = np.linalg.inv(matrix.T @ matrix + 20 * np.eye(len(log.warm)))
    expected = given @ (np.eye(len(inverse)) - inverse / inverse.diagonal())
    np.testing.assert_allclose(found[:, log.warm], expected, atol=1e-4)


def test_fold_in_solves_the_weighted_least_squares():
    rng = np.random.default_rng(0)
    rows = rng.random((30, 40)) * (rng.random((30, 40)) < np.arange(30)[:, None] / 40)
    vectors = rng.normal(size=(40, 5))
    found = ials.fold_in(sparse.csr_array(rows), vectors, ials.shared_part(vectors, 2), 3)
    for row, solved in zip(rows, found, strict=True):
        weighted = vectors.T * (1 + 3 * row)
        expected = np.linalg.solve(weighted @ vectors + 2 * np.eye(5), weighted @ (row > 0))
        np.testing.assert_allclose(solved, expected, atol=1e-5)


def test_ridge_equals_its_closed_form():
    rng = np.random.default_rng(0)
    features, targets = np.float32(rng.random((80, 30)) < 0.2), rng.normal(3, size=(80, 4))
    mean = targets.mean(axis=0)
    weights = np.linalg.solve(features.T @ features + 2 * np.eye(30), features.T @ (targets - mean))
    found = predict(ridge(sparse.csr_array(features), targets, 2), sparse.csr_array(features))
    np.testing.assert_allclose(found, features @ weights + mean, atol=0.05)


def test_content_sums_tf_idf_cosines():
    log = split().train
    found, given = scores_of("content", log, idf_power=1)
    attributes = log.catalogue.attributes.toarray()
    vectors = attributes * np.log((2 + len(log.warm)) / (1 + attributes[log.warm].sum(axis=0)))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    np.testing.assert_allclose(found, given @ vectors @ vectors.T, atol=1e-5)


def test_tuning_finds_a_setting_at_least_as_good_as_its_neighbours():
    from kgjax.rec.metrics import measure

    (log, valid, _), chosen, model = split(), {}, LINEAR["ease"]
    model.fitted(log, valid, chosen)

    def ndcg(factor):
        arrays = model.fitted(log, None, chosen | {"penalty": factor * chosen["penalty"]})
        return measure(model.bind(arrays, log), valid)["warm"]["ndcg@10"]

    assert ndcg(1) >= max(ndcg(2.5), ndcg(0.4)) > ndcg(1e-3)
