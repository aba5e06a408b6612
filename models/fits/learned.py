"""A fitted model with a learned prior: how it predicts, and what a model file keeps of it."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from contnet.arrays import Floats, Indices, blocks
from contnet.errors import counted
from contnet.learned.embedding import Basis, Embedding
from contnet.learned.local import Atlas, LocalFit
from contnet.models.fits.calibration import Noise
from contnet.models.fits.protocol import Arrays, Fit, FitSummary
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.fit import Validation, recall


@dataclass(frozen=True)
class LearnedFit(Fit):
    """A prediction is `bias` plus the sum of the `parts`, each a fit with a prior of its own.

    `rows` (m, columns) are the table's own values. For classes, the sum is the logits.
    """

    rows: Floats
    parts: tuple[LocalFit, ...]
    bias: Floats
    importances: Floats
    """(columns,): how far each column moves the embedding, as shares of 1."""
    learned_share: float
    """How much of the model rests on learned priors, and not on the fixed one."""
    training_rows: int
    validation: Validation
    judged_rows: int
    error: float
    """The RMSE, or the share misclassified."""
    log_loss: float = math.nan

    noise: Noise | None = None
    residuals: Floats = field(default_factory=lambda: np.empty((0, 1)))
    """(s, 1): held-out residuals, each over the size that `noise` expects of it."""
    residual_weights: Floats = field(default_factory=lambda: np.empty(0))
    recalled_rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    recalled_scores: Floats = field(default_factory=lambda: np.empty(0))

    @property
    def neighbourhoods(self) -> int:
        return max((len(part.atlas) for part in self.parts), default=1)

    def scores(self, queries: Floats, resources: Resources = ONE_THREAD) -> Floats:
        scores = np.tile(self.bias, (len(queries), 1))
        for part in self.parts:
            scores += part.predict(self.rows, queries, resources)
        return recall(self.rows[self.recalled_rows], self.recalled_scores, queries, scores)

    def spread(self, queries: Floats, predictions: Floats) -> Floats:
        assert self.noise is not None
        parts = (np.hstack([queries[p], predictions[p]]) for p in blocks(len(queries), 8192))
        return np.concatenate(list(map(self.noise, parts)))[:, None]

    def prior_shares(self) -> Floats | None:
        return self.importances if self.learned_share >= 0.05 else None

    def summary(self) -> FitSummary:
        helped, lines = self.prior_shares() is not None, ["Prior: learned"]
        if not helped:
            lines = ["Prior: fixed, since a learned one did no better on held-out rows"]
        elif self.learned_share < 0.995:
            lines[0] += f", blended with {1 - self.learned_share:.0%} of the fixed one"
        if self.neighbourhoods > 1:
            lines.append(f"Local fits: {counted(self.neighbourhoods, 'overlapping neighbourhood')}")
        return FitSummary(
            "learned" if helped else "fixed",
            self.judged_rows,
            lines,
            self.learned_share,
            self.neighbourhoods,
            None if math.isnan(self.log_loss) else self.log_loss,
        )

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        record = {
            "lams": tuple(part.lam for part in self.parts),
            "learned_share": self.learned_share,
            "training_rows": self.training_rows,
            "validation": self.validation,
            "judged_rows": self.judged_rows,
            "error": self.error,
            "log_loss": self.summary().log_loss,
        }
        arrays: Arrays = {
            "rows": self.rows,
            "bias": self.bias,
            "importances": self.importances,
            "residuals": self.residuals,
            "residual_weights": self.residual_weights,
            "recalled_rows": self.recalled_rows,
            "recalled_scores": self.recalled_scores,
        }
        for index, part in enumerate(self.parts):
            arrays |= _part_arrays(part, f"parts.{index}.")
        if self.noise:
            arrays |= _basis_arrays(self.noise.basis, "noise.basis.")
            arrays["noise.parameters"] = self.noise.parameters
        return {"learned": record}, arrays

    @classmethod
    def restored(cls, record: dict[str, Any], arrays: Arrays) -> Self:
        """The fit whose `stored` gave these."""
        noise = None
        if record["log_loss"] is None:
            noise = Noise(_basis(arrays, "noise.basis."), arrays["noise.parameters"])
        return cls(
            rows=arrays["rows"],
            parts=tuple(_part(arrays, f"parts.{i}.", lam) for i, lam in enumerate(record["lams"])),
            bias=arrays["bias"],
            importances=arrays["importances"],
            learned_share=record["learned_share"],
            training_rows=record["training_rows"],
            validation=record["validation"],
            judged_rows=record["judged_rows"],
            error=record["error"],
            log_loss=math.nan if noise else record["log_loss"],
            noise=noise,
            residuals=arrays["residuals"],
            residual_weights=arrays["residual_weights"],
            recalled_rows=arrays["recalled_rows"],
            recalled_scores=arrays["recalled_scores"],
        )


_BASIS_ARRAYS = ("sources", "shapes", "origins", "factors", "quantiles")


def _basis_arrays(basis: Basis, prefix: str) -> Arrays:
    arrays = basis.sources, basis.shapes, basis.origins, basis.factors, basis.quantiles
    return {prefix + name: array for name, array in zip(_BASIS_ARRAYS, arrays, strict=True)}


def _basis(arrays: Arrays, prefix: str) -> Basis:
    return Basis(*(arrays[prefix + name] for name in _BASIS_ARRAYS))


def _part_arrays(part: LocalFit, prefix: str) -> Arrays:
    arrays: Arrays = _basis_arrays(part.embedding.basis, "embedding.basis.") | {
        "embedding.weights": part.embedding.weights,
        "embedding.directions": part.embedding.directions,
        "atlas.axes": part.atlas.axes,
        "atlas.centres": part.atlas.centres,
        "starts": part.starts,
        "members": part.members,
        "coefficients": part.coefficients,
        "bias": part.bias,
    }
    return {prefix + name: array for name, array in arrays.items()}


def _part(arrays: Arrays, prefix: str, lam: float) -> LocalFit:
    own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    basis = _basis(own, "embedding.basis.")
    embedding = Embedding(basis, own["embedding.weights"], own["embedding.directions"])
    atlas = Atlas(own["atlas.axes"], own["atlas.centres"])
    solved = own["starts"], own["members"], own["coefficients"], own["bias"]
    return LocalFit(embedding, atlas, lam, *solved)
