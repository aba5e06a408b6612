"""The cuts and the coarse fit of a very large table, against the plain way."""

import numpy as np
import pytest

from contnet.learned import coarse
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.examples import Examples
from contnet.learned.features import Basis
from contnet.learned.objective import Prior
from contnet.learned.partition import Partition
from contnet.learned.patch import ALONE, Patch
from contnet.resources import ONE_THREAD


def mixture_of(values):
    return Mixture((Embedding.fixed(Basis.of(values, ["number"] * values.shape[1]), values),))


@pytest.mark.parametrize("seed", range(3))
def test_regions_are_even_and_a_row_follows_the_cuts(seed):
    values, queries = np.random.default_rng(seed).lognormal(size=(2, 2100, 4))
    partition = Partition.of(mixture_of(values), values, 300)
    assert np.bincount(partition(values)).tolist() == [300] * 7

    def walked(point, side=0):
        while side >= 0:
            is_beyond = point @ partition.normals[side] > partition.thresholds[side]
            side = partition.sides[side, int(is_beyond)]
        return -1 - side

    points = partition.mixture(queries) @ partition.axes
    assert partition(queries).tolist() == list(map(walked, points))


def test_equal_rows_are_never_parted():
    values = np.random.default_rng(0).choice([0.1, 0.7], size=(4000, 2), p=[0.8, 0.2])
    partition = Partition.of(mixture_of(values), values, 100)
    pairs = np.unique(np.column_stack([values, partition(values)]), axis=0)
    assert len(partition) == len(pairs) == 4
    assert Partition.of(partition.mixture, values[:1].repeat(500, 0), 100)(values).max() == 0


def test_the_coarse_fit_solves_its_penalised_least_squares(monkeypatch):
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(500, 3)), random.uniform(0.5, 2, 500)
    targets = np.sin(values[:, :1]) + 0.3 * random.normal(size=(500, 1))
    mixture, ridge, chosen = mixture_of(values), coarse._ridge, []

    def recorded(*arguments):
        chosen.append(ridge(*arguments))
        return chosen[-1]

    monkeypatch.setattr(coarse, "_ridge", recorded)
    examples = Examples(values, targets, weights, np.full(500, ALONE))
    fit = coarse.fit_coarse(Prior(mixture, 1.0, 0.0), values[:40], examples, ONE_THREAD)

    kernel = -mixture.layout.gaps_to(mixture(values[:40]))(mixture(values))
    design = np.column_stack([kernel, np.ones(500)])
    system = np.zeros((42, 42))
    system[:41, :41] = design.T @ (weights[:, None] * design)
    system[:40, :40] += chosen[0][2] * kernel[:40]
    system[:40, 41] = system[41, :40] = 1  # The coefficients add up to 0.
    solved = np.linalg.solve(system, np.r_[design.T @ (weights * targets[:, 0]), 0])
    found = fit.predict(values[:40], values, ONE_THREAD)[:, 0]
    assert found == pytest.approx(design @ solved[:41], abs=1e-4)
    assert np.std(found - np.sin(values[:, 0])) < 0.2  # The noise is 0.3.


def test_a_patch_adds_to_its_offsets_and_holds_rows_out_exactly():
    random = np.random.default_rng(0)
    values, (targets, offsets) = random.normal(size=(40, 2)), random.normal(size=(2, 40, 1))
    layout, points = mixture_of(values).layout, values - values.mean(axis=0)
    rest = np.ones(40), np.full(40, ALONE), 0.5
    with_offsets = Patch(points, layout, targets, *rest, offsets=offsets).fit()
    plain = Patch(points, layout, targets - offsets, *rest).fit()
    assert with_offsets.coefficients == pytest.approx(plain.coefficients, abs=1e-5)
    assert with_offsets.held_out == pytest.approx(plain.held_out + offsets, abs=1e-5)
