import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from contnet.solvers import blas


@pytest.mark.parametrize("size", [1, 2, 64, 65, 201])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
def test_each_routine_changes_its_block_as_numpy_would_and_nothing_else(size, dtype, tolerance):
    rng = np.random.default_rng(size)
    whole = np.asfortranarray(rng.standard_normal((size + 9, size + 5)), dtype)
    square, below = whole[2:-7, 3:-2], whole[-6:-1, 3:-2]
    square[:] = square @ square.T / size + np.eye(size)
    before, lower = whole.copy(), np.linalg.cholesky(square)
    divided = below @ np.linalg.inv(lower).T

    blas.factorise(square)
    assert_allclose(np.tril(square), lower, atol=tolerance)
    blas.divide_from_right(below, square)
    assert_allclose(below, divided, atol=tolerance)
    blas.invert(square)
    assert_allclose(np.tril(square), np.linalg.inv(lower), atol=tolerance)
    expected = below - whole[:5, :3] @ whole[:size, :3].T
    blas.subtract_product(below, whole[:5, :3], whole[:size, :3])
    assert_allclose(below, expected, atol=tolerance)

    below[:] = before[-6:-1, 3:-2]
    square[np.tril_indices(size)] = before[2:-7, 3:-2][np.tril_indices(size)]
    assert_array_equal(whole, before)


@pytest.mark.parametrize("value", [-1.0, np.nan])
def test_a_matrix_that_is_not_positive_definite_is_refused(value):
    with pytest.raises(np.linalg.LinAlgError):
        blas.factorise(np.diag([1.0, value]).T)


def test_a_matrix_stored_by_rows_is_refused():
    with pytest.raises(ValueError, match="by columns"):
        blas.invert(np.eye(3))
