import os
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from contnet import InputError
from contnet.kernels import SignKernel
from contnet.priors import draw_gaussian_process

# A square grid has repeated eigenvalues, and the other two matrices are singular.
DRAW = """
import sys, numpy as np
from contnet.priors import draw_gaussian_process
from contnet.kernels import GaussianKernel, SignKernel
line, square = np.linspace(-1, 1, 225)[:, None], np.indices((15, 15)).reshape(2, -1).T / 14 - 0.5
cases = [(SignKernel(0.6), square), (SignKernel(1.0), line), (GaussianKernel(0.5), line)]
np.save(sys.argv[1], [draw_gaussian_process(*case, 2) for case in cases])
"""


def draw(theta, inputs, count=1):
    return draw_gaussian_process(SignKernel(theta), inputs, count).T


def test_draws_have_the_kernel_as_covariance_even_when_it_is_singular():
    x = np.array([[-1.0], [0.2], [0.2], [0.5], [1.0]])
    draws = draw(1.0, x, 100_000)
    np.testing.assert_allclose(draws.T @ draws / len(draws), 1 - np.abs(x - x.T), atol=0.02)
    np.testing.assert_allclose(draws[:, 1], draws[:, 2], atol=1e-9)
    np.testing.assert_allclose(draws[:, 0], -draws[:, -1], atol=1e-9)


def test_a_name_an_object_and_a_function_give_the_same_brownian_draws():
    x = [-2, -0.5, 1]
    expected = draw_gaussian_process(SignKernel(0.5), np.array(x)[:, None], 4, seed=3)
    assert expected.shape == (3, 4)
    for kernel in ("sign", lambda a, b: 1 - np.abs(a - b.T) / 2):
        np.testing.assert_allclose(draw_gaussian_process(kernel, x, 4, seed=3), expected, atol=1e-9)
    with pytest.raises(InputError, match="not symmetric"):
        draw_gaussian_process(lambda a, b: a - 2 * b.T, x)


def test_a_name_that_needs_a_width_points_to_its_class():
    with pytest.raises(InputError, match=r"kernels\.LaplaceKernel\(sigma=1\)"):
        draw_gaussian_process("laplace", [0, 1])


def test_an_indefinite_kernel_is_refused_with_the_theta_that_would_do():
    with pytest.raises(InputError, match=r"eigenvalue -1 .* θ ≤ 0\.6666 instead of 1"):
        draw(1.0, np.array([[0.0], [3.0]]))


@given(st.integers(0), st.integers(1, 4), st.integers(-6, 6))
def test_the_offered_theta_works_and_is_the_largest(seed, dimension, power):
    x = np.random.default_rng(seed).normal(size=(8, dimension))[[0, *range(8)]] * 10.0**power
    with pytest.raises(InputError) as refusal:
        draw(100 / 10.0**power, x)
    theta = float(re.search(r"θ ≤ (\S+)", str(refusal.value))[1])
    assert np.isfinite(draw(theta, x)).all()
    with pytest.raises(InputError):
        draw(1.002 * theta, x)


@pytest.mark.slow
def test_another_blas_kernel_gives_the_same_draws():
    for name, setting in {"native": {}, "old": {"OPENBLAS_CORETYPE": "Nehalem"}}.items():
        subprocess.run([sys.executable, "-c", DRAW, name], env=os.environ | setting, check=True)
    np.testing.assert_allclose(np.load("native.npy"), np.load("old.npy"), rtol=0, atol=1e-8)
