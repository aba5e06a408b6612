"""Each quick way to predict, against the plain one in float64."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from contnet.learned.codes import Coder, entries_of
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.features import Basis, Shape
from contnet.learned.local import Atlas, LocalFit
from contnet.learned.predictor import Predictor
from contnet.resources import ONE_THREAD, Resources

KINDS = ["number", "number", "number", "date", "category", "category", "topic", "unused"]


def values(random, count):
    table = random.normal(size=(count, len(KINDS)))
    table[:, 1] = 1e6 + np.exp(3 * table[:, 1])
    table[:, 2] = table[:, 2] > 0
    table[:, 3] = random.integers(18_000, 19_000, count)
    table[:, 4:6] = random.integers(0, [4, 90], (count, 2))
    table[:, [0, 4]] = np.where(random.random((count, 2)) < 0.1, np.nan, table[:, [0, 4]])
    return table


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    rows = values(random, 400)
    basis = Basis.of(rows, KINDS)
    assert set(basis.shapes) == set(Shape)

    def prior(softness):
        weights = random.random(len(basis)) * (random.random(len(basis)) < 0.7)
        return Embedding(basis, weights, random.normal(size=(len(basis), 2)), softness)

    def part(embeddings, centres):
        mixture = Mixture(embeddings)
        atlas = Atlas.of(mixture, rows, centres, 0)
        members = random.integers(len(rows), size=150 * len(atlas))
        alpha, bias = random.normal(size=(len(members), 3)), random.normal(size=(len(atlas), 3))
        return LocalFit(mixture, atlas, 1.0, 150 * np.arange(len(atlas) + 1), members, alpha, bias)

    fixed = Embedding.fixed(basis, rows)
    parts = part((prior(0), prior(2.5)), 1), part((fixed,), 1), part((prior(0), prior(1)), 5)
    queries = np.vstack([values(random, 60), rows[:40], rows[:20] * (1 + 1e-5)])
    queries[np.arange(6), np.arange(6)] = np.nan
    queries[6:9, 0], queries[9, 4:6] = (50, -3e3, 1e9), -1
    return rows, parts, queries


def test_a_code_gives_each_embedding(model):
    _, parts, queries = model
    embeddings = [own for part in parts for own in part.mixture.embeddings]
    coder = Coder.of([own.in_use for own in embeddings])
    codes = coder.matrix(entries_of(*coder(queries)[::-1]))
    for embedding in embeddings:
        matrix, origin = coder.map_to(embedding)
        assert_allclose(codes @ matrix + origin, embedding(queries), 1e-9, 1e-9)


@pytest.mark.parametrize("way", ["plain", "sparse", "compiled"])
def test_every_way_gives_the_plain_sums_in_any_batch(model, way):
    rows, parts, queries = model
    plain = sum(part.predict(rows, queries, ONE_THREAD) for part in parts)
    predictor = Predictor(parts, rows)
    together = predictor(queries, Resources(threads=2), way)
    assert_allclose(together, plain, 1e-9, 1e-8 * plain[10:].std())
    alone = np.vstack([predictor(query[None], ONE_THREAD, way) for query in queries[::7]])
    assert_allclose(alone, together[::7], 1e-9, 1e-9)


@pytest.mark.parametrize("way", ["sparse", "compiled"])
def test_an_equal_row_is_at_distance_zero(model, way):
    rows, parts, _ = model
    hard = Mixture(parts[0].mixture.embeddings[:1])
    each = {"members": np.arange(150), "coefficients": np.eye(150), "bias": np.zeros((1, 150))}
    gaps = -Predictor([replace(parts[0], mixture=hard, **each)], rows)(rows[:150], ONE_THREAD, way)
    assert_array_equal(gaps == 0, np.eye(150, dtype=bool))


def test_predicting_adds_nothing_to_a_pickle():
    from contnet import LearnedPriorRegressor

    X = np.random.default_rng(0).normal(size=(40, 3))
    estimator = LearnedPriorRegressor().fit(X, X[:, 0] ** 2)
    size, predictions = len(pickle.dumps(estimator)), estimator.predict(X[:3])
    stored = pickle.dumps(estimator)
    assert len(stored) < 1.1 * size
    assert_array_equal(pickle.loads(stored).predict(X[:3]), predictions)
