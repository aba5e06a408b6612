"""The convex network of §3.1: sign units under an L¹ penalty, added one at a time.

It minimises ½·Σᵢ‖yᵢ − β − Σⱼ aⱼ·sign(x̃ᵢ·Vⱼ)‖² + λ·Σⱼ‖aⱼ‖ over all sets of units. With one output
‖aⱼ‖ is |aⱼ|. With several, the outputs share their units. The network is optimal when no unit's
gain, ‖Σᵢ sign(x̃ᵢ·V)·rᵢ‖ on the residuals rᵢ, is above λ.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from contnet.arrays import Floats, Scaling
from contnet.solvers.l1 import sign_network_values, sign_units
from contnet.solvers.unit_search import UnitSearch

_SMALLEST_SHARE = 2.0**-26
"""Of the λ at which the first unit enters. Below it, rounding hides which units help."""

_FEWEST_ROWS_TO_SEARCH = 20
_SHARE_FOR_FEW_ROWS = 0.01
_LEAST_DAMPING, _MOST_DAMPING = 1e-9, 1e6
_MOST_ROUNDS = 500
_AS_GOOD = 1.02


@dataclass(frozen=True)
class ConvexFit:
    """f(x) = β + Σⱼ aⱼ·sign(x̃·Vⱼ), with V (h, d + 1), a (h, k) and β (k,). h may be 0."""

    input_weights: Floats
    output_weights: Floats
    bias: Floats
    lam: float
    converged: bool
    """Whether the search ran out of units that help, before the network ran out of room."""
    is_exact: bool
    """Whether that search covered all units."""

    def __call__(self, inputs: Floats) -> Floats:
        return sign_network_values(self.input_weights, self.output_weights, self.bias, inputs)


class _Growth:
    """A network that grows on standardised `rows` (n, d) and `targets` (n, k).

    The output weights are held as sizes η ≥ 0. Since ‖a‖ is the least (‖a‖²/η + η)/2, the best a
    for given η is a ridge fit, and what remains is smooth and convex in η, for Newton's method.
    """

    def __init__(
        self, rows: Floats, targets: Floats, most_units: int, tol: float, rng: np.random.Generator
    ) -> None:
        self.rows, self.most_units, self.tol = rows, most_units, tol
        self.search = UnitSearch(rows, rng)
        self.mean = targets.mean(axis=0)
        self.targets = self.residuals = targets - self.mean
        self.units, self.sizes = np.empty((0, rows.shape[1] + 1)), np.empty(0)
        self.signs, self.gram = np.empty((0, len(rows))), np.empty((0, 0))
        self.weights = np.empty((0, targets.shape[1]))
        self._damping = 1e-3

    def largest_gain(self) -> float:
        """Of the units that a search finds: before any is added, the λ at which the first is."""
        if not self.rows.any() or not self.residuals.any():
            return 0.0
        found = self.search.quick(self.residuals, self.units)
        if self.search.is_exact:
            found = self.search.thorough(self.residuals)
        return float(np.linalg.norm(self._centred(found) @ self.residuals, axis=1).max())

    def settle(self, lam: float, *, exactly: bool = False) -> ConvexFit:
        """Add units and refit, in turn, until the network is full or the search finds no more.

        `exactly` asks for the optimum, where the search can cover all units.
        """
        self.lam, converged, exactly = lam, False, exactly and self.search.is_exact
        self._refit(self.tol)
        for _ in range(_MOST_ROUNDS):
            before = self.objective
            added = self._add(self.search.quick(self.residuals, self.units))
            if not added and exactly:
                added = self._add(self.search.thorough(self.residuals))
            is_full = len(self.units) >= self.most_units
            if added:
                self._refit(self.tol if exactly else 10 * self.tol)
            # A search by chance finds ever smaller gains without end.
            dwindled = not exactly and self.objective > (1 - self.tol) * before
            if not added or dwindled:
                converged = not is_full
                break
        self._refit(self.tol)
        if self.weights.shape[1] == 1 and len(self.units):
            self.sizes = _independent_sizes(self.weights[:, 0], self.gram)
            self._refit(math.inf)
        bias = self.mean - sign_units(self.units, self.rows).mean(axis=0) @ self.weights
        return ConvexFit(self.units, self.weights, bias, lam, converged, exactly)

    def _include(self, units: Floats, sizes: Floats) -> None:
        signs = self._centred(units)
        across = signs @ self.signs.T
        self.gram = np.block([[self.gram, across.T], [across, signs @ signs.T]])
        self.units, self.signs = np.vstack([self.units, units]), np.vstack([self.signs, signs])
        self.sizes = np.concatenate([self.sizes, sizes])

    def _centred(self, units: Floats) -> Floats:
        """The units' values (h, n), less their means, which the free bias takes."""
        signs = sign_units(units, self.rows).T
        return np.asarray(signs - signs.mean(axis=1, keepdims=True))

    def _add(self, candidates: Floats) -> bool:
        """Add the best candidate, then the best for what is left, and so on while one helps."""
        if not len(candidates):
            return False
        signs = self._centred(candidates)
        overlaps, sums = signs @ signs.T, signs @ self.residuals
        known = np.abs(signs @ self.signs.T) > (1 - 1e-9) * overlaps.diagonal()[:, None]
        is_new = ~(known & np.isclose(overlaps.diagonal()[:, None], self.gram.diagonal())).any(1)
        sizes: dict[int, float] = {}
        while len(self.units) + len(sizes) < self.most_units:
            gains = np.linalg.norm(sums, axis=1) * is_new
            gains[list(sizes)] = 0.0
            best = int(gains.argmax())
            if gains[best] <= (1 + self.tol) * self.lam:
                break
            sizes[best] = (gains[best] - self.lam) / overlaps[best, best]
            sums = sums - np.outer(overlaps[best], sizes[best] / gains[best] * sums[best])
        self._include(candidates[list(sizes)], np.array(list(sizes.values())))
        return bool(sizes)

    def _ridge(self, sizes: Floats) -> tuple[float, Floats, Floats, Floats]:
        """For these sizes: the objective, a, the residuals and the ridge system's factor."""
        roots = np.sqrt(sizes)[:, None]
        system = roots * self.gram * roots.T + self.lam * np.eye(len(sizes))
        factor = cholesky(system, lower=True, check_finite=False)
        scaled = cho_solve((factor, True), roots * (self.signs @ self.targets), check_finite=False)
        residuals = self.targets - self.signs.T @ (roots * scaled)
        penalty = self.lam * ((scaled**2).sum() + sizes.sum())
        return float((residuals**2).sum() + penalty) / 2, roots * scaled, residuals, factor

    def _refit(self, tol: float) -> None:
        """The best output weights, until each gain is within `tol` of λ. Idle units are dropped."""
        if not len(self.units):
            self.objective = float((self.targets**2).sum()) / 2
            return
        self.objective, self.weights, self.residuals, factor = self._ridge(self.sizes)
        while self._damping < _MOST_DAMPING:
            sums = self.signs @ self.residuals / self.lam
            excess = np.linalg.norm(sums, axis=1) - 1
            if np.where(self.sizes > 0, np.abs(excess), excess).max() <= tol / 2:
                break
            weighted = np.sqrt(self.sizes)[:, None] * self.gram
            explained = solve_triangular(factor, weighted, lower=True, check_finite=False)
            hessian = (self.gram - explained.T @ explained) * (sums @ sums.T)
            gradient = self.lam / 2 * (1 - (1 + excess) ** 2)
            while self._damping < _MOST_DAMPING:
                sizes = _newton_step(self.sizes, gradient, hessian, self._damping)
                if sizes is not None and (trial := self._ridge(sizes))[0] < self.objective:
                    self.sizes, self._damping = sizes, max(self._damping / 10, _LEAST_DAMPING)
                    self.objective, self.weights, self.residuals, factor = trial
                    break
                self._damping *= 10
        self._damping, used = min(self._damping, 1.0), self.sizes > 0
        self.units, self.sizes = self.units[used], self.sizes[used]
        self.signs, self.weights = self.signs[used], self.weights[used]
        self.gram = self.gram[np.ix_(used, used)]


def _newton_step(sizes: Floats, gradient: Floats, hessian: Floats, damping: float) -> Floats | None:
    """The sizes after a damped step, in which those that would turn negative are held at 0."""
    hessian = hessian + np.diag(damping * (hessian.diagonal() + 1e-9 * hessian.max()))
    free, pull = (sizes > 0) | (gradient < 0), hessian @ sizes - gradient
    while True:
        after = np.zeros_like(sizes)
        if free.any():
            try:
                factor = cho_factor(hessian[np.ix_(free, free)], check_finite=False)
            except np.linalg.LinAlgError:
                return None
            after[free] = cho_solve(factor, pull[free], check_finite=False)
        if after.min() >= 0:
            return after
        free &= after > 0


def _independent_sizes(weights: Floats, gram: Floats) -> Floats:
    """|a| for the same values on the rows from linearly independent units, at no larger a norm.

    So n rows need fewer than n units. Each dependence is followed until it cancels one unit.
    """
    sizes, signs = np.abs(weights), np.sign(weights)
    values, vectors = np.linalg.eigh(gram)
    moves = list((signs[:, None] * vectors[:, values < 1e-12 * values[-1]]).T)
    while moves:
        move = moves.pop()
        move = move if move.sum() >= 0 else -move
        shrinking = np.flatnonzero(move > 1e-9 * move.max())
        first = shrinking[np.argmin(sizes[shrinking] / move[shrinking])]
        sizes = np.maximum(sizes - sizes[first] / move[first] * move, 0.0)
        sizes[first] = 0.0
        moves = [other - other[first] / move[first] * move for other in moves]
        for other in moves:
            other[first] = 0.0
    return sizes


def fit_convex_network(
    rows: Floats, targets: Floats, lam: float | None, most_units: int, tol: float, seed: int
) -> ConvexFit:
    """Fit `rows` (n, d) to `targets` (n, k). If λ is None, a held-out fifth of the rows chooses it.

    λ is halved from where the first unit enters, and each network starts from the one before.
    """
    scaling, rng = Scaling.standardizing(rows), np.random.default_rng(seed)
    varying = scaling.factor > 0
    standard, unit = scaling(rows)[:, varying], float(np.ptp(targets, axis=0).max()) or 1.0
    scaled = (targets - targets[0]) / unit
    growth = _Growth(standard, scaled, most_units, tol, rng)
    top, input_weights = growth.largest_gain(), np.zeros((0, rows.shape[1] + 1))
    if not top:
        return ConvexFit(
            input_weights, growth.weights, targets.mean(axis=0), lam or 0.0, True, True
        )

    if lam is not None:
        last = max(lam / unit, _SMALLEST_SHARE * top)
    elif len(rows) < _FEWEST_ROWS_TO_SEARCH:
        last = _SHARE_FOR_FEW_ROWS * top
    else:
        last = _choose_lambda(standard, scaled, top, most_units, tol, rng)
    for halvings_left in range(max(0, int(math.log2(top / last))), -1, -1):
        fit = growth.settle(last * 2**halvings_left, exactly=not halvings_left)

    input_weights = np.zeros((len(fit.input_weights), rows.shape[1] + 1))
    input_weights[:, :-1][:, varying] = fit.input_weights[:, :-1] * scaling.factor[varying]
    input_weights[:, -1] = fit.input_weights[:, -1] - input_weights[:, :-1] @ scaling.mean
    weights, bias = unit * fit.output_weights, targets[0] + unit * fit.bias
    return ConvexFit(input_weights, weights, bias, unit * fit.lam, fit.converged, fit.is_exact)


def _choose_lambda(
    rows: Floats, targets: Floats, top: float, most_units: int, tol: float, rng: np.random.Generator
) -> float:
    """The largest λ whose held-out error is within 2% of the least, and so has the fewest units.

    λ is halved until the network is full, or two halvings in a row have gained less than that.
    """
    held = rng.permutation(len(rows)) % 5 == 0
    growth = _Growth(rows[~held], targets[~held], most_units, tol, rng)
    errors: list[float] = []
    while (lam := top / 2 ** len(errors)) >= _SMALLEST_SHARE * top:
        fit = growth.settle(lam)
        if errors and not fit.converged:
            break
        errors.append(float(((fit(rows[held]) - targets[held]) ** 2).sum()))
        if len(errors) > 3 and _AS_GOOD * min(errors[-2:]) >= min(errors[:-2]):
            break
    return top / 2.0 ** int(np.argmax(np.array(errors) <= _AS_GOOD * min(errors)))
