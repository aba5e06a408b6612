"""The two kernels that the paper compares. Both are functions of distance alone."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from contnet._distances import squared_distances
from contnet._errors import InputError
from contnet._types import Floats

KernelName: TypeAlias = Literal["sign", "gaussian"]
ThetaRule: TypeAlias = Literal["exact", "paper"]


class Kernel(ABC):
    """A kernel only evaluates."""

    name: ClassVar[KernelName]

    @abstractmethod
    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        """Turn squared distances into kernel values, in place."""

    def without_constant(self) -> "Kernel":
        """The kernel less any constant term, which a machine with a bias does not see."""
        return self

    def __call__(self, x: Floats, y: Floats) -> Floats:
        """The matrix (n, m) for x (n, d) and y (m, d)."""
        return self.transform(squared_distances(x, y))

    @property
    def at_zero(self) -> float:
        """k(x, x)."""
        return float(self.transform(np.zeros(1))[0])


@dataclass(frozen=True)
class SignKernel(Kernel):
    """1 − θ‖x − y‖ (eq. 17): the covariance of infinitely many sign units."""

    name = "sign"
    theta: float
    constant: float = 1.0

    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        np.sqrt(squared, out=squared)
        squared *= -self.theta
        if self.constant:
            squared += self.constant
        return squared

    def without_constant(self) -> "SignKernel":
        # Beside the 1, a tiny θ‖x − y‖ would lose its digits.
        return replace(self, constant=0.0)


@dataclass(frozen=True)
class KernelWithWidth(Kernel):
    sigma: float


class GaussianKernel(KernelWithWidth):
    """exp(−‖x − y‖² / (2σ²))."""

    name = "gaussian"

    def transform(self, squared: NDArray[Any]) -> NDArray[Any]:
        limits = np.finfo(squared.dtype)
        with np.errstate(over="ignore"):
            squared *= -min(0.5 / self.sigma / self.sigma, float(limits.max))
        # Subnormal numbers make every later product slow, so values stop short of them.
        floor = 0.6 * math.log(limits.tiny)
        if squared.min(initial=0.0) < floor:
            np.maximum(squared, floor, out=squared)
        np.exp(squared, out=squared)
        return squared


KERNELS_WITH_WIDTH: dict[str, Callable[[float], Kernel]] = {
    kernel.name: kernel for kernel in KernelWithWidth.__subclasses__()
}


def sign_theta(dimension: int, delta: float, rule: ThetaRule = "exact") -> float:
    """θ for inputs within the ball of radius δ.

    `exact` is Γ(d/2) / (√π·Γ((d+1)/2)·δ). `paper` is eq. 20, its limit for large d.
    """
    if rule == "exact":
        log_ratio = math.lgamma(dimension / 2) - math.lgamma((dimension + 1) / 2)
        return math.exp(log_ratio) / (math.sqrt(math.pi) * delta)
    if dimension == 1:
        raise InputError("The paper's θ (eq. 20) is infinite in one dimension. Use the exact θ.")
    return math.sqrt(2 / ((dimension - 1) * math.pi)) / delta


def largest_norm(rows: Floats) -> float:
    """The paper's δ. When every row is 0 any δ will do, and this gives 1."""
    return float(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64).max())) or 1.0


def typical_distance(rows: Floats, weights: Floats | None = None) -> float:
    """The root-mean-square distance between two rows, or 1 if they are all equal."""
    squared = squared_distances(np.average(rows, axis=0, weights=weights)[None], rows)[0]
    return math.sqrt(2 * np.average(squared, weights=weights)) or 1.0


def make_kernel(
    name: KernelName, rows: Floats, sigma: float | None, theta: ThetaRule = "exact"
) -> Kernel:
    """The named kernel for these training rows. `sigma` is for kernels that have a width."""
    if name == "sign":
        return SignKernel(sign_theta(rows.shape[1], largest_norm(rows), theta))
    if sigma is None:
        raise InputError(f"The {name} kernel needs a width σ.")
    return KERNELS_WITH_WIDTH[name](sigma)
