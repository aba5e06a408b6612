import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RBFInterpolator

from contnet import InputError
from contnet.arrays import Scaling
from contnet.kernels import GaussianKernel, SignKernel, make_kernel
from contnet.resources import Resources
from contnet.solvers import cholesky, direct
from contnet.solvers import problem as problems
from contnet.solvers.direct import DirectSolver, fit_ridge
from contnet.solvers.iterative import Iterate
from contnet.solvers.problem import MergedRows, RidgeSystems, direct_size

from support.ridge import kernel_matrix, plain_ridge, sample

KERNELS = [SignKernel(0.1), GaussianKernel(0.6)]


def column(*values):
    return np.array(values, dtype=float).reshape(-1, 1)


def sign_machine(x, y, queries, lam=0.0):
    model = fit_ridge(make_kernel("sign", x, None), x, y, lam)
    assert model.status.trusted
    return model.predict(queries)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(problems, "TILE", 16)
    monkeypatch.setattr(cholesky, "PANEL", 20)
    monkeypatch.setattr(cholesky, "LARGEST_SYMMETRIC", 20)


@pytest.mark.parametrize("lam", [0, 1e-6, 0.5])
def test_the_sign_machine_is_scipys_linear_rbf_interpolator(lam):
    (x, y), queries = sample(450), sample(400, seed=1)[0]
    oracle = RBFInterpolator(x, y, kernel="linear", degree=0, smoothing=lam / 0.2)
    model = fit_ridge(SignKernel(0.2), x, y, lam)
    assert_allclose(model.predict(queries), oracle(queries), atol=1e-9)
    assert (model.status.method, model.status.trusted) == ("cholesky", True)
    assert 0 < model.status.residual < 1e-10


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("repeats", [0, 25])
@pytest.mark.parametrize("shortcuts", [True, False])
def test_folds_from_one_factorisation_equal_plain_refits(
    kernel, bias, repeats, shortcuts, monkeypatch
):
    if shortcuts:
        monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    (x, y), queries = sample(90, repeats=repeats), sample(9, seed=1)[0]
    merged, folds = MergedRows.of(x), np.array_split(np.arange(90), 4)
    systems = RidgeSystems(merged, y, held_out=folds, bias=bias)
    solver, methods = DirectSolver(kernel, merged.rows, systems), set()
    for lam in (2.0, 1e-3, 9e-4, 0.0):
        solution = solver.solve(lam)
        methods.add(solution[0].status.method)
        for fold, held in enumerate(folds):
            kept = np.setdiff1d(np.arange(90), held)
            expected = plain_ridge(
                kernel, x[kept], y[kept], lam, np.vstack([x[held], queries]), bias=bias
            )
            found = [solver.fitted[merged.group[held], fold], solution[fold].predict(queries)]
            assert_allclose(np.vstack(found), expected, atol=1e-4 if shortcuts else 1e-8)
    wanted = {"float32 cholesky + cg", "reused cholesky + cg"} if shortcuts else {"cholesky"}
    assert wanted <= methods


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("rows", [1, 19, 20, 21, 67])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_the_inverse_by_panels_is_the_plain_inverse(rows, dtype, tolerance):
    x = sample(rows)[0]
    factor = cholesky.Cholesky(
        problems.KernelOperator(KERNELS[1], x, Resources()),
        np.full(rows, 0.5),
        bias=False,
        dtype=dtype,
    )
    factor.invert()
    plain = np.linalg.inv(kernel_matrix(KERNELS[1], x, x) + 0.5 * np.eye(rows))
    assert_allclose(factor.inverse_columns(np.arange(rows))[1], plain, atol=tolerance)


@pytest.mark.parametrize("bias", [True, False])
def test_a_narrow_kernel_leaves_no_subnormal_numbers_in_a_float32_factor(bias):
    x = np.random.default_rng(0).standard_normal((200, 8))
    gram = problems.KernelOperator(GaussianKernel(0.3), x, Resources())
    factor = cholesky.Cholesky(gram, np.full(200, 1e-3), bias=bias, dtype=np.float32)
    factor.invert()
    sizes = np.abs(factor.inverse_columns(np.arange(200))[0])
    assert sizes[sizes > 0].min() ** 2 > np.finfo(np.float32).tiny


@pytest.mark.parametrize("bias", [True, False])
def test_an_exact_head_lets_float32_solve_folds_at_a_tiny_lambda(bias, monkeypatch):
    monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    monkeypatch.setattr(problems, "TILE", 64)
    rng, kernel = np.random.default_rng(0), GaussianKernel(12.0)
    x, y = rng.standard_normal((300, 8)), rng.standard_normal((300, 2))
    folds = np.array_split(np.arange(300), 5)
    solver = DirectSolver(kernel, x, RidgeSystems(MergedRows.of(x), y, held_out=folds, bias=bias))
    with pytest.raises(np.linalg.LinAlgError):
        cholesky.Cholesky(solver.gram, np.full(300, 1e-12), bias=bias, dtype=np.float32)
    assert solver.solve(1e-12)[0].status.method == "float32 cholesky + cg"
    for fold, held in enumerate(folds):
        kept = np.setdiff1d(np.arange(300), held)
        expected = plain_ridge(kernel, x[kept], y[kept], 1e-12, x[held], bias=bias)
        assert_allclose(solver.fitted[held, fold], expected, atol=1e-3)


@pytest.mark.parametrize("bias", [True, False])
def test_the_anchors_clear_a_rounding_error_and_report_the_true_residual(bias, monkeypatch):
    monkeypatch.setattr(direct, "_ANCHORS", 100)
    rng, kernel, lam = np.random.default_rng(0), GaussianKernel(4.0), 1e-3
    x, y = rng.standard_normal((300, 3)), rng.standard_normal((300, 2))
    folds = np.array_split(np.arange(300), 3)
    systems = RidgeSystems(MergedRows.of(x), y, held_out=folds, bias=bias)
    solver = DirectSolver(kernel, x, systems)
    solver.solve_plainly(lam)
    alpha = systems.project(solver._last[0] + 1e-4 * rng.standard_normal(systems.targets.shape))

    def residuals(alpha):
        return systems.targets - systems.apply(lam, alpha, solver.gram @ alpha)

    rough = Iterate(alpha, solver.gram @ alpha, residuals(alpha), 1)
    mended = solver._exact_at_anchors(lam, rough)
    assert mended.residual < rough.residual / 100
    assert_allclose(mended.residuals, residuals(mended.solution), atol=1e-9)
    assert_allclose(mended.by_product, solver.gram @ mended.solution, atol=1e-9)
    assert_allclose(mended.solution, systems.project(mended.solution.copy()), atol=1e-9)


@pytest.mark.parametrize(("sigma", "method"), [(0.7, "float32 cholesky + cg"), (3, "cholesky")])
def test_float32_serves_a_tiny_lambda_if_the_last_factor_shows_that_it_can(
    sigma, method, monkeypatch
):
    monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    monkeypatch.setattr(direct, "_REUSE_CONTRACTION", 0)
    rng, kernel = np.random.default_rng(0), GaussianKernel(sigma)
    x, y = rng.standard_normal((100, 4)), rng.standard_normal((100, 2))
    solver = DirectSolver(kernel, x, RidgeSystems(MergedRows.of(x), y))
    solver.solve(1e-3)
    (fit,) = solver.solve(1e-9)
    assert fit.status.method == method
    assert_allclose(fit.predict(x + 0.1), plain_ridge(kernel, x, y, 1e-9, x + 0.1), atol=1e-4)


def test_a_reused_factor_starts_from_the_last_solution(monkeypatch):
    monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    x, y = sample(40)
    solver = DirectSolver(KERNELS[0], x, RidgeSystems(MergedRows.of(x), y))
    solver.solve(0.1)
    again = solver.solve(0.1)[0].status
    assert (again.method, again.steps, again.trusted) == ("reused cholesky + cg", 0, True)


def test_a_shortcut_that_does_not_converge_gives_way_to_the_plain_solve(monkeypatch):
    monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    monkeypatch.setattr(direct, "_MOST_REFINING_STEPS", 0)
    x, y = sample(40)
    solver = DirectSolver(KERNELS[0], x, RidgeSystems(MergedRows.of(x), y))
    assert solver.solve(0.1)[0].status.method == "cholesky"


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("storage", [0, 9000, np.inf])
def test_tile_products_match_the_matrix_whatever_is_stored_and_on_any_threads(storage):
    x, y = sample(70)
    one, three = (
        problems.KernelOperator(KERNELS[0], x, Resources(threads), storage=storage) @ y
        for threads in (1, 3)
    )
    assert_allclose(one, kernel_matrix(KERNELS[0], x, x) @ y, atol=1e-12)
    assert_array_equal(one, three)


def test_far_from_the_origin():
    x = 1.7e9 + column(0, 1, 2)
    assert sign_machine(x, column(0, 1, 0), 1.7e9 + column(0.5)) == pytest.approx(0.5, abs=1e-12)


def test_a_prediction_does_not_depend_on_its_batch():
    x, y = sample(50)
    alone = sign_machine(x, y, x[:1] + 1e-9)
    assert_allclose(sign_machine(x, y, np.vstack([x[:1] + 1e-9, x + 1e9]))[:1], alone, atol=1e-12)


def test_an_exactly_singular_kernel_matrix_still_interpolates_linearly():
    x = column(*range(30))
    x = Scaling.standardizing(x)(x)
    y, queries = sample(30, outputs=1)[1], np.linspace(-2, 2, 101)
    found = sign_machine(x, y, queries[:, None])[:, 0]
    assert_allclose(found, np.interp(queries, x[:, 0], y[:, 0]), atol=1e-11)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_narrow_types_give_the_float64_answer(dtype):
    x, y = np.random.default_rng(0).integers(256, size=(30, 5)).astype(float), sample(30)[1]
    narrow = x.astype(dtype)
    assert_array_equal(sign_machine(narrow[:20], y[:20], narrow), sign_machine(x[:20], y[:20], x))


@pytest.mark.parametrize(("lam", "expected"), [(0, 1 / 3), (1, 0.375), (1.001, 0.37503124)])
def test_an_indefinite_kernel_matrix(lam, expected):
    model = fit_ridge(SignKernel(1.0), column(0, 3), column(0, 1), lam)
    assert model.predict(column(1)) == pytest.approx(expected, abs=1e-8)


def test_repeated_rows_are_merged():
    x = column(0, 1, 1, 2)
    assert_allclose(sign_machine(x, column(0, 1, 3, 0), column(1, 0.5)), column(2, 1))
    assert list(MergedRows.of(x).group) == [0, 1, 1, 2]
    assert len(MergedRows.of(column(0.0, -0.0)).rows) == 1


@given(st.integers(0, 999), st.sampled_from([0, 1e-3, 10]), st.sampled_from([1e-140, 1, 1e140]))
def test_shifting_and_scaling_the_targets_does_the_same_to_predictions(seed, lam, scale):
    x, y = sample(20, repeats=4, seed=seed)
    moved = sign_machine(x, scale * (y + 273.15), x + 0.1, lam)
    assert_allclose(moved / scale - 273.15, sign_machine(x, y, x + 0.1, lam), atol=1e-9)


@given(st.integers(0, 999), st.floats(1e-6, 1e6))
def test_at_lambda_0_theta_and_rigid_motions_drop_out(seed, theta):
    x, y = sample(20, seed=seed)
    rotation = np.linalg.qr(sample(3, seed=seed)[0])[0]
    model = fit_ridge(SignKernel(theta), x @ rotation + 50, y, 0.0)
    assert_allclose(model.predict(2 * x @ rotation + 50), sign_machine(x, y, 2 * x), atol=1e-9)


@pytest.mark.parametrize("smooth", [True, False])
def test_a_singular_gaussian_solve_is_never_trusted(smooth):
    x = np.linspace(0, 1, 30)[:, None]
    model = fit_ridge(GaussianKernel(1.0), x, x if smooth else sample(30)[1], 0.0)
    assert (model.status.method, model.status.trusted) == ("cholesky with jitter", False)
    assert np.isfinite(model.predict(x)).all()


def test_a_large_residual_is_not_trusted_even_if_the_factorisation_succeeds():
    x = np.linspace(0, 1, 30)[:, None]
    model = fit_ridge(GaussianKernel(1.0), x, sample(30)[1], 1e-14)
    assert (model.status.method, model.status.trusted) == ("cholesky", False)


def test_degenerate_shapes():
    x, y = sample(4, outputs=9)
    assert_array_equal(sign_machine(x, np.full((4, 1), 0.1), x + 1), 0.1)
    assert_array_equal(sign_machine(x[:1], y[:1], x), np.repeat(y[:1], 4, axis=0))
    separate = np.hstack([sign_machine(x, y[:, [j]], x + 1) for j in range(9)])
    assert_allclose(sign_machine(x, y, x + 1), separate, atol=1e-12)


@pytest.mark.parametrize("folds", [1, 10])
def test_the_stated_size_is_what_a_solve_allocates(folds):
    x, y = sample(2500)
    held_out = np.array_split(np.arange(len(x)), folds) if folds > 1 else ()
    systems = RidgeSystems(MergedRows.of(x), y, held_out=held_out)
    tracemalloc.start()
    solver = DirectSolver(KERNELS[0], x, systems)
    solver.solve_plainly(0.1)
    solver.factor.invert()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.7 < peak / direct_size(len(x), y.shape[1], folds) < 1.1


def test_a_matrix_too_large_for_memory_is_refused_with_both_sizes():
    x, y = sample(1000)
    with pytest.raises(InputError, match=r"needs 13\.3 MB .* 2\.0 MB is available"):
        DirectSolver(KERNELS[0], x, RidgeSystems(MergedRows.of(x), y), Resources(memory=2e6))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("folds", [1, 4])
def test_what_a_given_space_held_before_changes_nothing(folds, monkeypatch):
    monkeypatch.setattr(direct, "_SHORTCUTS_FROM_ROWS", 0)
    x, y = sample(70)
    held_out = [np.arange(fold, 70, folds) for fold in range(folds)] if folds > 1 else ()
    systems = RidgeSystems(MergedRows.of(x), y, held_out=held_out)
    clean, dirty = problems.direct_space(70), problems.direct_space(80)
    clean[:], dirty.view(np.uint32)[:] = 0, 0x7FF00001  # NaN in either precision,
    dirty.view(np.uint32)[::2] = 0x7F800001  # and one that NumPy warns of.
    one, other = (DirectSolver(KERNELS[1], x, systems, space=space) for space in (clean, dirty))
    for solve in (DirectSolver.solve, DirectSolver.solve_plainly):
        assert solve(one, 0.1)[0].status.method == solve(other, 0.1)[0].status.method
        assert_allclose(other.fitted, one.fitted, atol=1e-9)
        assert_allclose(other.factor.inverse_diagonal(), one.factor.inverse_diagonal(), 1e-5)


@pytest.mark.parametrize("sigma", [1e-200, 0.01, 0.4, 3, 1e200])
def test_gaussian_tiles_are_the_plain_values_however_narrow(sigma):
    x, kernel = 1e4 + sample(40)[0], GaussianKernel(sigma)
    tile = kernel.against(x)(x[:9])(slice(5, 40), None)
    assert_allclose(tile, kernel.matrix(x[:9], x[5:]), rtol=1e-11)
