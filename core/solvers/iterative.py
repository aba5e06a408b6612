"""Conjugate gradients, and with them kernel ridge on tables too large to factorise.

The preconditioner is of low rank from afar, and exact among near rows.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from contnet import arrays
from contnet.arrays import ITERATIVE_RESIDUAL, TRUSTED_RESIDUAL, Floats, Indices, blocks
from contnet.errors import InputError
from contnet.kernels import Kernel
from contnet.resources import Resources
from contnet.solvers.fit import KernelFit, Status
from contnet.solvers.problem import KernelOperator, RidgeSystems, iterative_size, triangle_size


@dataclass(frozen=True)
class Iterate:
    """The solution so far, its by-product and its residuals. The next step updates all in place."""

    solution: Floats
    by_product: Floats
    residuals: Floats
    steps: int

    @property
    def residual(self) -> float:
        """The worst column's norm."""
        return float(np.sqrt(_dot(self.residuals, self.residuals).max()))


def conjugate_gradients(
    apply: Callable[[Floats], tuple[Floats, Floats]],
    precondition: Callable[[Floats], Floats],
    targets: Floats,
) -> Iterator[Iterate]:
    """The iterates for A·x = `targets` (m, …) from x = 0 on, for ever: the caller stops.

    Each column has its own step lengths; they share the products. `apply` gives A·x and a
    by-product that is linear in x, such as K·x, which thus comes free for the solution.
    """
    solution, by_product, direction, image = (np.zeros_like(targets) for _ in range(4))
    residuals, curvature, steps = targets.copy(), np.zeros(targets.shape[1:]), 0
    while True:
        yield Iterate(solution, by_product, residuals, steps)
        guess = precondition(residuals)
        # The flexible form of β, since a float32 preconditioner is not exactly symmetric.
        direction *= -_ratio(_dot(guess, image), curvature)
        direction += guess
        image, side = apply(direction)
        curvature = _dot(direction, image)
        length = _ratio(_dot(direction, residuals), curvature)
        solution += length * direction
        by_product += length * side
        residuals -= length * image
        steps += 1


def ridge_iterates(
    gram: KernelOperator,
    systems: RidgeSystems,
    lam: float,
    precondition: Callable[[Floats], Floats],
    targets: Floats,
) -> Iterator[Iterate]:
    """`conjugate_gradients` on all the folds and outputs at once: α, with Kα as the by-product."""

    def apply(alpha: Floats) -> tuple[Floats, Floats]:
        kernel_alpha = gram @ alpha
        return systems.apply(lam, alpha, kernel_alpha), kernel_alpha

    return conjugate_gradients(apply, precondition, targets)


def _dot(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("m...,m...->...", left, right)
    return products


def _ratio(numerator: Floats, curvature: Floats) -> Floats:
    """A column that is already solved has no curvature, and stays where it is."""
    return np.divide(numerator, curvature, out=np.zeros_like(numerator), where=curvature > 0)


MOST_STEPS = 500
_STEPS_WITHOUT_GAIN = 60
_INTERPRETER_BYTES = 250e6
_WIDE = 64
"""From this many columns on, recomputing a tile costs far more than reading a stored one."""


def require_iterative_memory(rows: Floats, outputs: int, resources: Resources) -> float:
    """The bytes left for the preconditioner and stored tiles. Refuses if there are too few."""
    fixed = iterative_size(len(rows), rows.shape[1], outputs, resources.threads)
    resources.require(
        fixed + 8 * 100 * len(rows),
        f"An iterative solve on {len(rows):,} distinct rows",
        "Use fewer rows, or more memory.",
    )
    return resources.memory - fixed


def solve_iteratively(
    kernel: Kernel, rows: Floats, systems: RidgeSystems, lam: float, resources: Resources
) -> KernelFit:
    """Solve to `ITERATIVE_RESIDUAL` within the memory budget, with one fold.

    Wide rows whose float64 tiles do not fit get float32 tiles. Those only propose corrections:
    the residual that is reported always comes from the float64 kernel.
    """
    kernel = kernel.without_constant() if systems.bias else kernel
    spare = require_iterative_memory(rows, systems.targets.shape[2], resources)
    shape = NystromShape.suited_to(rows, spare / 2)
    storage = spare - shape.size(len(rows)) - min(_INTERPRETER_BYTES, spare / 10)
    penalty = lam / systems.full_weights
    precondition = NystromPreconditioner(kernel, rows, penalty, shape, resources, systems.bias)
    single = rows.shape[1] >= _WIDE and triangle_size(len(rows)) > storage
    single = single and 1e-10 < arrays.typical_distance(rows[:1000]) < 1e10
    alpha, kernel_alpha = np.zeros_like(systems.targets), np.zeros_like(systems.targets)
    residual, steps, gram, method = math.inf, 0, None, ""
    while residual > ITERATIVE_RESIDUAL and steps < MOST_STEPS:
        if gram is None:
            dtype, method = (np.float32, "cg, float32 tiles") if single else (np.float64, "cg")
            gram = KernelOperator(
                kernel, rows, resources, storage=storage, dtype=dtype, stage="Kernel tiles"
            )
        remaining = systems.targets - systems.apply(lam, alpha, kernel_alpha)
        found = _iterate(gram, systems, lam, precondition, remaining, MOST_STEPS - steps)
        alpha, steps = systems.project(alpha + found.solution), steps + found.steps
        exact = KernelOperator(kernel, rows, resources, storage=0) if single else gram
        kernel_alpha = exact.times(alpha, "Checking the residual")
        del exact
        before, residual = residual, float(systems.residuals(lam, alpha, kernel_alpha)[0])
        if not single:
            break
        if residual > min(before, 1.0) / 10:  # Too ill-conditioned for float32.
            single, gram = False, None
    coefficients, bias, _ = systems.in_target_units(lam, alpha, kernel_alpha)
    status = Status(method, residual, steps, residual <= TRUSTED_RESIDUAL)
    return KernelFit(kernel, rows, coefficients[:, 0], bias[0], lam, status, "iterative")


def _iterate(
    gram: KernelOperator,
    systems: RidgeSystems,
    lam: float,
    precondition: Callable[[Floats], Floats],
    targets: Floats,
    most_steps: int,
) -> Iterate:
    """Run until the residual is met, with a margin for rounding, or has stopped falling."""
    goal, best, best_step = 0.8 * ITERATIVE_RESIDUAL, 1.0, 0
    iterates = ridge_iterates(gram, systems, lam, precondition, targets)
    while (found := next(iterates)).residual > goal:
        if found.residual < best:
            best, best_step = found.residual, found.steps
        if found.steps >= min(most_steps, best_step + _STEPS_WITHOUT_GAIN):
            break
        gram.resources.progress("Solving", math.log(best) / math.log(goal), 1)
    gram.resources.progress("Solving", 1, 1)
    return found


_LEADING_DIRECTIONS = 48
_ROWS_FOR_DIRECTIONS = 2000


def leading_coordinates(rows: Floats) -> Floats:
    """The rows along their main directions, which is all that grouping them needs."""
    if rows.shape[1] <= _LEADING_DIRECTIONS:
        return rows
    some = rows[:: max(1, len(rows) // _ROWS_FOR_DIRECTIONS)]
    some = some - some.mean(axis=0)
    directions = np.random.default_rng(0).standard_normal((rows.shape[1], _LEADING_DIRECTIONS))
    for _ in range(3):
        directions = np.linalg.qr(some.T @ (some @ directions))[0]
    return rows @ directions


def compact_groups(coordinates: Floats, members: Indices, count: int) -> list[Indices]:
    """`members` in `count` groups, by cutting again and again across the longest direction."""
    if count <= 1:
        return [members]
    centred = coordinates[members] - coordinates[members].mean(axis=0)
    longest = np.linalg.eigh(centred.T @ centred)[1][:, -1]
    ordered = members[np.argsort(centred @ longest, kind="stable")]
    first = count // 2
    cut = len(members) * first // count
    return compact_groups(coordinates, ordered[:cut], first) + compact_groups(
        coordinates, ordered[cut:], count - first
    )


_JITTER = 1e-9
_MOST_COLUMNS = 3250
_HIGH_DIMENSIONAL = 0.3


@dataclass(frozen=True)
class NystromShape:
    """With `whole_blocks` false, the remainder is kept only within each landmark's own group."""

    landmarks: int
    block_rows: int
    whole_blocks: bool

    @classmethod
    def suited_to(cls, rows: Floats, memory: float) -> "NystromShape":
        """The shape that converges fastest on such rows, within `memory` bytes.

        In few dimensions the remainder is local, and large blocks catch it. In many, the nearest
        row is hardly nearer than any other: large blocks then slow convergence, and landmarks help.
        """
        columns = int(min(_MOST_COLUMNS, len(rows) // 3, memory / (8 * len(rows))))
        columns = int(min(columns, math.sqrt(memory / 32)))
        some = rows[:: 1 + len(rows) // 1000]
        distances = np.sqrt(np.sort(arrays.squared_distances(some, some), axis=1))
        if len(some) > 1 and np.median(distances[:, 1]) > _HIGH_DIMENSIONAL * distances.mean():
            return cls(max(1, 12 * columns // 13), max(8, columns // 13), whole_blocks=False)
        return cls(max(1, 2 * columns // 3), max(8, columns // 3), whole_blocks=True)

    def size(self, rows: int) -> float:
        return 8.0 * (rows * (self.landmarks + self.block_rows) + self.landmarks**2)


class _Features:
    """The anchored kernel, and its Nyström features U on the given landmarks."""

    def __init__(self, kernel: Kernel, rows: Floats, landmarks: Floats) -> None:
        self._kernel, self._anchor = kernel, rows.mean(axis=0)[None]
        self._tiles, self._landmark_shares = kernel.against(landmarks), self._shares(landmarks)
        some = rows[:: 1 + len(rows) // 500]
        self.scale = float(np.mean(kernel.diagonal(some) - 2 * self._shares(some)))
        self._inverse = _inverse_factor(self._to_landmarks(landmarks), self.scale)

    def with_remainder(self, rows: Floats) -> tuple[Floats, Floats]:
        """U (n, landmarks) for these rows, and K − UUᵀ among them."""
        to_landmarks, shares = self._to_landmarks(rows), self._shares(rows)
        features = np.empty_like(to_landmarks)
        for part in blocks(len(self._inverse), 512):  # Skips the triangular factor's zeros.
            features[:, part] = to_landmarks[:, : part.stop] @ self._inverse[part, : part.stop].T
        anchored = self._kernel.matrix(rows, rows) - shares[:, None] - shares
        return features, anchored - features @ features.T

    def _shares(self, rows: Floats) -> Floats:
        """Each row's share of the anchoring: k(x, x₀) − k(x₀, x₀)/2."""
        to_anchor = self._kernel.matrix(rows, self._anchor)[:, 0]
        return to_anchor - self._kernel.diagonal(self._anchor) / 2

    def _to_landmarks(self, rows: Floats) -> Floats:
        values = self._tiles(rows)(slice(None), None)
        values -= self._shares(rows)[:, None] + self._landmark_shares
        return values


class NystromPreconditioner:
    """Solves with UUᵀ + B in place of K + λW⁻¹, under the constraint 1ᵀα = 0 if there is a bias.

    K is anchored at the mean row, which makes it positive definite and changes nothing where
    1ᵀα = 0. UUᵀ is its Nyström approximation, and B = LLᵀ the exact remainder within compact
    blocks of rows. With V = L⁻¹U, the inverse is L⁻ᵀ(I − V(I + VᵀV)⁻¹Vᵀ)L⁻¹. The landmarks are
    the means of small groups: at a landmark that was itself a row, B would be singular for λ = 0.
    """

    def __init__(
        self,
        kernel: Kernel,
        rows: Floats,
        penalty: Floats,
        shape: NystromShape,
        resources: Resources,
        bias: bool = True,
    ) -> None:
        self._resources, self._bias = resources, bias
        grouped = _grouped_blocks(rows, shape)
        self._members = [np.concatenate(groups) for groups in grouped]
        every_group = [group for groups in grouped for group in groups]
        chosen = every_group[:: math.ceil(len(every_group) / shape.landmarks)]
        landmarks = np.array([rows[group].mean(axis=0) for group in chosen])
        nystrom = _Features(kernel, rows, landmarks)

        def factorise(groups: list[Indices]) -> tuple[Floats, Floats]:
            members = np.concatenate(groups)
            features, remainder = nystrom.with_remainder(rows[members])
            if not shape.whole_blocks:
                labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
                remainder *= labels[:, None] == labels
            remainder[np.diag_indices_from(remainder)] += penalty[members]
            inverse = _inverse_factor(remainder, nystrom.scale)
            return inverse, inverse @ features

        self._inverses: list[Floats] = []
        self._features = np.empty((len(rows), len(landmarks)))
        ends = np.cumsum([len(members) for members in self._members])
        self._spans = [slice(end - len(m), end) for end, m in zip(ends, self._members, strict=True)]

        def store(block: tuple[Floats, Floats]) -> None:
            self._features[self._spans[len(self._inverses)]] = block[1]
            self._inverses.append(block[0])
            resources.progress("Preconditioning", len(self._inverses), len(self._members))

        resources.stream(factorise, grouped, store)
        capacitance = np.eye(len(landmarks))
        for part in blocks(len(rows), 8192):
            capacitance += self._features[part].T @ self._features[part]
        self._capacitance = _inverse_factor(capacitance, 1.0)
        self._of_ones = self._solve(np.ones((len(rows), 1)))

    def __call__(self, values: Floats) -> Floats:
        """The approximate α for targets `values` (m, …)."""
        free = self._solve(values.reshape(len(values), -1))
        if self._bias:  # Without one, the anchoring is an error of rank 2, which costs a few steps.
            free -= self._of_ones * (free.sum(axis=0) / self._of_ones.sum())
        return free.reshape(values.shape)

    def _solve(self, values: Floats) -> Floats:
        def forward(block: int) -> tuple[Floats, Floats]:
            white = self._inverses[block] @ values[self._members[block]]
            # BLAS is fastest when the large operand is not transposed.
            return white, (white.T @ self._features[self._spans[block]]).T

        every_block = range(len(self._members))
        whites, loads = zip(*self._resources.map(forward, every_block), strict=True)
        with self._resources.serial_blas():  # Woken BLAS threads would spin beside the next map.
            load = self._capacitance.T @ (self._capacitance @ np.sum(loads, axis=0))

        def backward(block: int) -> Floats:
            remainder = whites[block] - self._features[self._spans[block]] @ load
            return np.asarray(self._inverses[block].T @ remainder)

        solution = np.empty_like(values)
        for block, part in enumerate(self._resources.map(backward, every_block)):
            solution[self._members[block]] = part
        return solution


def _grouped_blocks(rows: Floats, shape: NystromShape) -> list[list[Indices]]:
    """Compact blocks of rows, each cut into compact groups: about one group for each landmark."""
    coordinates = leading_coordinates(rows)
    count = math.ceil(len(rows) / shape.block_rows)
    return [
        compact_groups(coordinates, block, max(1, shape.landmarks // count))
        for block in compact_groups(coordinates, np.arange(len(rows)), count)
    ]


def _inverse_factor(matrix: Floats, scale: float) -> Floats:
    """L⁻¹ for LLᵀ = matrix + jitter. Jitter in a preconditioner cannot change the solution."""
    for jitter in (scale or 1.0) * _JITTER * 100.0 ** np.arange(8):
        try:
            lower = np.linalg.cholesky(matrix + jitter * np.eye(len(matrix)))
        except scipy.linalg.LinAlgError:
            continue
        return np.asarray(
            scipy.linalg.lapack.dtrtri(lower.T, lower=0, overwrite_c=1)[0].T, np.float64
        )
    raise InputError("The kernel is not positive definite, even where 1ᵀα = 0. Use another.")
