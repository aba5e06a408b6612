"""The preconditioner for large tables: low rank from afar, and exact among near rows."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from contnet._distances import squared_distances
from contnet._kernels import Kernel
from contnet._machine import Machine, blocks
from contnet._solvers._clusters import compact_groups, leading_coordinates
from contnet._types import Floats, Indices

_JITTER = 1e-9


@dataclass(frozen=True)
class NystromShape:
    landmarks: int
    block_rows: int

    @classmethod
    def within(cls, rows: int, memory: float) -> "NystromShape":
        """The usual 2,000 landmarks and blocks of 1,000, or what fits in `memory` bytes."""
        columns = int(min(3000, rows // 3, memory / (8 * rows)))
        return cls(max(1, 2 * columns // 3), max(8, columns // 3))

    def size(self, rows: int) -> float:
        return 8.0 * (rows * (self.landmarks + self.block_rows) + 3 * self.landmarks**2)


class NystromPreconditioner:
    """Solves with UUᵀ + B in place of K + λW⁻¹, under the constraint 1ᵀα = 0.

    K is anchored at the mean row, which makes it positive definite and changes nothing where
    1ᵀα = 0. UUᵀ is its Nyström approximation, and B = LLᵀ the exact remainder within compact
    blocks of rows. With V = L⁻¹U, the inverse is L⁻ᵀ(I − V(I + VᵀV)⁻¹Vᵀ)L⁻¹. The landmarks are
    the means of small groups: at a landmark that was itself a row, B would be singular for λ = 0.
    """

    def __init__(
        self, kernel: Kernel, rows: Floats, penalty: Floats, shape: NystromShape, machine: Machine
    ) -> None:
        self._machine = machine
        self._members, landmarks = _blocks_and_landmarks(rows, shape)
        anchor = rows.mean(axis=0, keepdims=True)

        def anchored(x: Floats, y: Floats) -> Floats:
            values = kernel.transform(squared_distances(x, y))
            values -= kernel(x, anchor) + (kernel(y, anchor).T - kernel.at_zero)
            return values

        among_landmarks = anchored(landmarks, landmarks)
        scale = 2 * (kernel.at_zero - float(kernel(rows[:: 1 + len(rows) // 500], anchor).mean()))
        to_features = _inverse_factor(among_landmarks, scale).T

        def factorise(members: Indices) -> tuple[Floats, Floats]:
            features = anchored(rows[members], landmarks) @ to_features
            remainder = anchored(rows[members], rows[members]) - features @ features.T
            remainder[np.diag_indices_from(remainder)] += penalty[members]
            inverse = _inverse_factor(remainder, scale)
            return inverse, inverse @ features

        self._inverses: list[Floats] = []
        self._features = np.empty((len(rows), len(landmarks)))
        ends = np.cumsum([len(members) for members in self._members])
        self._spans = [slice(end - len(m), end) for end, m in zip(ends, self._members, strict=True)]
        for index, (inverse, features) in enumerate(machine.map(factorise, self._members)):
            self._inverses.append(inverse)
            self._features[self._spans[index]] = features
            machine.progress("Preconditioning", index + 1, len(self._members))
        capacitance = np.eye(len(landmarks))
        for part in blocks(len(rows), 8192):
            capacitance += self._features[part].T @ self._features[part]
        self._capacitance = _inverse_factor(capacitance, 1.0)
        self._of_ones = self._solve(np.ones((len(rows), 1)))

    def __call__(self, values: Floats) -> Floats:
        """The approximate α for targets `values` (m, …)."""
        free = self._solve(values.reshape(len(values), -1))
        free -= self._of_ones * (free.sum(axis=0) / self._of_ones.sum())
        return free.reshape(values.shape)

    def _solve(self, values: Floats) -> Floats:
        def forward(block: int) -> tuple[Floats, Floats]:
            white = self._inverses[block] @ values[self._members[block]]
            return white, self._features[self._spans[block]].T @ white

        every_block = range(len(self._members))
        whites, loads = zip(*self._machine.map(forward, every_block), strict=True)
        load = self._capacitance.T @ (self._capacitance @ np.sum(loads, axis=0))

        def backward(block: int) -> Floats:
            remainder = whites[block] - self._features[self._spans[block]] @ load
            return np.asarray(self._inverses[block].T @ remainder)

        solution = np.empty_like(values)
        for block, part in enumerate(self._machine.map(backward, every_block)):
            solution[self._members[block]] = part
        return solution


def _blocks_and_landmarks(rows: Floats, shape: NystromShape) -> tuple[list[Indices], Floats]:
    coordinates = leading_coordinates(rows)
    count = math.ceil(len(rows) / shape.block_rows)
    members = compact_groups(coordinates, np.arange(len(rows)), count)
    per_block = max(1, shape.landmarks // count)
    groups = [group for block in members for group in compact_groups(coordinates, block, per_block)]
    groups = groups[:: math.ceil(len(groups) / shape.landmarks)]
    return members, np.array([rows[group].mean(axis=0) for group in groups])


def _inverse_factor(matrix: Floats, scale: float) -> Floats:
    """L⁻¹ for LLᵀ = matrix + jitter. Jitter in a preconditioner cannot change the solution."""
    for jitter in (scale or 1.0) * _JITTER * 100.0 ** np.arange(8):
        try:
            lower = np.linalg.cholesky(matrix + jitter * np.eye(len(matrix)))
        except linalg.LinAlgError:
            continue
        return np.asarray(lapack.dtrtri(lower.T, lower=0, overwrite_c=1)[0].T, np.float64)
    raise linalg.LinAlgError("the kernel is not conditionally positive definite")
