"""Theorem 3's second half: do the three machines notice the kernel's constant and scale?"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax

from contnet._kernels import SignKernel, largest_norm, sign_theta
from contnet._solvers._direct import fit_ridge
from contnet._solvers._logistic import fit_logistic
from contnet._types import Floats, Indices
from contnet.models._svm import fit_svm
from contnet.reproducers._bound_check._statements import Statement, without_noise

MACHINES = ("ridge", "logistic", "svm")
UNCHANGED = 1e-4
"""The limit on a relative change. LIBSVM keeps the kernel in float32."""

_CLASSES, _DIMENSION, _QUERIES = 3, 4, 500
_LAMBDA = 0.1
# At λ = 0 the logistic cost has no minimum, and LIBSVM takes no infinite C.
_LEAST_LAMBDA = {"ridge": 0.0, "logistic": 1e-8, "svm": 1e-8}


class _Change(NamedTuple):
    """K becomes scale·(K + shift), and λ is multiplied by `lambda_scale`."""

    shift: float = 0.0
    scale: float = 1.0
    lambda_scale: float = 1.0


_CHANGES = {
    "constant": (_Change(shift=-1.0), _Change(shift=100.0)),
    "scale_with_lambda": (_Change(0.0, 0.01, 0.01), _Change(0.0, 100.0, 100.0)),
    "scale_alone": (_Change(scale=0.01), _Change(scale=100.0)),
}


@dataclass(frozen=True)
class _Problem:
    rows: Floats
    labels: Indices
    queries: Floats

    def fit(self, machine: str, lam: float, change: _Change) -> tuple[Floats, float]:
        """The scores at the queries, and how far the fit is from the optimum.

        The solvers drop the constant themselves, so both numbers use the whole kernel: they come
        out right only if dropping it was legitimate.
        """
        theta = sign_theta(_DIMENSION, largest_norm(self.rows))
        kernel = SignKernel(change.scale * theta, change.scale * (1 + change.shift))
        gram, lam = kernel(self.rows, self.rows), lam * change.lambda_scale
        signs = 2 * np.eye(_CLASSES)[self.labels] - 1
        if machine.startswith("ridge"):
            model, _ = fit_ridge(kernel, self.rows, signs, lam, bias=machine == "ridge")
            alpha, bias = model.coefficients, model.bias
        else:
            solution = (fit_svm if machine == "svm" else fit_logistic)(gram, self.labels, lam)
            alpha, bias = solution.coefficients, solution.bias
        violation = _violation(machine, signs, gram @ alpha + bias, lam * alpha)
        return kernel(self.queries, self.rows) @ alpha + bias, violation


def _violation(machine: str, signs: Floats, scores: Floats, pull: Floats) -> float:
    """At the optimum, `pull` = λα is minus the slope of the loss, and it sums to 0."""
    if machine == "svm":
        share = signs * pull
        gap = share - np.clip(share + 1 - signs * scores, 0, 1)
    elif machine == "logistic":
        gap = pull - ((signs > 0) - softmax(scores, axis=1))
    else:
        gap = pull - (signs - scores)
    return float(np.abs(np.vstack([gap, pull.sum(axis=0)])).max())


def invariance_table(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """How much each change of kernel moves each machine's scores on three overlapping classes."""
    # Classes of unequal size give the bias something to do.
    labels = np.arange(rows + _QUERIES) % (_CLASSES + 1) % _CLASSES
    points = rng.normal(size=(len(labels), _DIMENSION)) + 1.5 * np.eye(_DIMENSION)[labels]
    problem = _Problem(points[:rows], labels[:rows], points[rows:])
    trials = [(machine, change, _LAMBDA) for change in _CHANGES for machine in MACHINES]
    trials += [(machine, "scale_alone", lam) for machine, lam in _LEAST_LAMBDA.items()]
    trials += [("ridge_without_bias", "constant", _LAMBDA)]
    records = []
    for machine, name, lam in trials:
        fits = [problem.fit(machine, lam, change) for change in (_Change(), *_CHANGES[name])]
        scores = np.array([fit[0] for fit in fits])
        moved = np.abs(scores[1:] - scores[0]).max() / np.abs(scores[0]).max()
        relabelled = (scores[1:].argmax(axis=2) != scores[0].argmax(axis=1)).mean(axis=1).max()
        gaps = (without_noise(float(g), UNCHANGED) for g in (moved, np.max([f[1] for f in fits])))
        records.append((machine, name, lam, relabelled, *gaps))
    columns = ["machine", "change", "lambda", "labels_changed", "score_change", "optimality_gap"]
    return pd.DataFrame(records, columns=columns)


def invariance_statements(table: pd.DataFrame) -> list[Statement]:
    biased, least = table["machine"].isin(MACHINES), table["lambda"] < _LAMBDA
    change, logistic = table["change"], table["machine"] == "logistic"

    def unmoved(name: str, rows: "pd.Series[bool]", when: str, required: bool = True) -> Statement:
        moved = table["score_change"][rows].to_numpy().max()
        return Statement(name, f"{when}: change of scores", moved, UNCHANGED, required)

    gap = table["optimality_gap"][biased].to_numpy().max()
    return [
        Statement("optimality", "Three machines: gap in optimality conditions", gap, UNCHANGED),
        unmoved("constant", biased & (change == "constant"), "K + c"),
        unmoved("constant_without_bias", ~biased, "K + c without a bias", False),
        unmoved("scale_with_lambda", change == "scale_with_lambda", "cK with cλ"),
        unmoved("scale_alone", ~least & (change == "scale_alone"), f"cK at λ = {_LAMBDA}", False),
        unmoved("scale_unpenalised", least & ~logistic, "cK as λ → 0, ridge and SVM"),
        unmoved("scale_logistic", least & logistic, "cK as λ → 0, logistic", False),
    ]
