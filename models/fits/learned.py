"""A fitted model with a learned prior: how it predicts, and what a model file keeps of it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices, blocks, no_progress
from contnet.errors import counted
from contnet.learned.embedding import Embedding, Mixture
from contnet.learned.features import Basis
from contnet.learned.local import Atlas, LocalFit
from contnet.learned.partition import Partition
from contnet.learned.predictor import Predictor
from contnet.models.fits.calibration import Noise
from contnet.models.fits.doubtful_cells import DONORS, Experience
from contnet.models.fits.drift import Drift
from contnet.models.fits.held_out import HeldOut
from contnet.models.fits.protocol import Arrays, Fit, FitSummary
from contnet.models.fits.regions import Region, Regions
from contnet.models.fits.target_scale import TargetScale
from contnet.resources import ONE_THREAD, Resources
from contnet.solvers.fit import Validation
from contnet.solvers.problem import row_key


@dataclass(frozen=True)
class LearnedFit(Fit):
    """A prediction is `bias` plus the sum of the `parts`, each a fit with a prior of its own.

    `rows` (m, inputs) are the training rows. For classes the sum is the logits. For a number it is
    a score on the target's `scale`, to which any `drift` adds its trend.
    """

    rows: Floats
    parts: tuple[LocalFit, ...]
    bias: Floats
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

    scale: TargetScale = TargetScale()  # noqa: RUF009 - it is frozen, and old pickles need it
    drift: Drift | None = None
    numbers: Indices | None = None
    """The inputs in which a far value is doubted. With None, as in format 2, no cell is doubted."""
    held_out: HeldOut | None = None
    regions: Regions | None = None
    """Of a very large table. They add to the one part, and `rows` and `held_out` are a sample's."""

    @property
    def stored_rows(self) -> int:
        return self.training_rows if self.regions else len(self.rows)

    @property
    def neighbourhoods(self) -> int:
        if self.regions:
            return self.regions.neighbourhoods
        return max((len(part.atlas) for part in self.parts), default=1)

    @cached_property
    def _experience(self) -> Experience | None:
        if self.numbers is None or not self.parts:
            return None
        basis = self.parts[0].mixture.embeddings[0].basis
        every = self.regions.extremes if self.regions else self.rows
        return Experience(self.rows, basis, self.numbers, every)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.parts, self.rows)

    @cached_property
    def _recalled(self) -> dict[bytes, Floats]:
        keys = map(row_key, self.rows[self.recalled_rows])
        return dict(zip(keys, self.recalled_scores, strict=True))

    def __getstate__(self) -> dict[str, Any]:
        """The fields, without what is kept to answer quickly."""
        return {name: own for name, own in vars(self).items() if not name.startswith("_")}

    def complete_inputs(self) -> NDArray[np.bool_]:
        return self._experience.complete if self._experience else super().complete_inputs()

    def _sum(self, queries: Floats, resources: Resources) -> Floats:
        scores = np.tile(self.bias, (len(queries), 1))
        if self.regions:
            scores += self.regions(queries, resources)
            resources = replace(resources, progress=no_progress)
        if self.parts:
            scores += self._predictor(queries, resources)
        return scores + self.drift.trend(queries) if self.drift else scores

    def _over_versions(self, versions: Floats, resources: Resources) -> Floats:
        """The sums (rows, `DONORS`, k) for each version of some doubtful rows."""
        scores = self._sum(versions.reshape(-1, versions.shape[2]), resources)
        return scores.reshape(len(versions), DONORS, -1)

    def scores(self, queries: Floats, resources: Resources = ONE_THREAD) -> Floats:
        held, doubtful, versions = self._versions(queries)
        scores = self.scale.means(self._sum(held, resources))
        if len(doubtful):
            each = self.scale.means(
                self._over_versions(versions, replace(resources, progress=no_progress))
            )
            is_number = len(self.bias) == 1
            scores[doubtful] = (
                each.mean(1)
                if is_number
                else scipy.special.logsumexp(scipy.special.log_softmax(each, axis=2), axis=1)
            )
        for at, query in enumerate(queries if self._recalled else ()):
            scores[at] = self._recalled.get(row_key(query), scores[at])
        if self.regions:
            self.regions.recall(queries, scores)
        return scores

    def held_out_in(self, region: Region) -> Floats:
        """The numbers or probabilities (n, k) of a region's rows, each without its own target."""
        assert self.regions
        scores = self.regions.gain * region.held_out + self.bias
        if len(self.bias) == 1:
            return self.scale.means(scores)
        return np.asarray(scipy.special.softmax(scores, axis=1))

    def _versions(self, queries: Floats) -> tuple[Floats, Indices, Floats]:
        if self._experience is None:
            return queries, np.empty(0, np.intp), np.empty(0)
        return self._experience.versions(queries)

    def spread(self, queries: Floats, predictions: Floats) -> Floats:
        assert self.noise is not None
        held, doubtful, versions = self._versions(queries)
        centres = self.scale.centres(predictions)
        parts = (np.hstack([held[part], centres[part]]) for part in blocks(len(held), 8192))
        sizes = np.concatenate(list(map(self.noise, parts)))[:, None]
        if len(doubtful):
            # 1.8 standard deviations of so few versions hold 90% of all the possible ones.
            reach = 1.8 * self._over_versions(versions, ONE_THREAD).std(axis=1, ddof=1)
            usual = np.quantile(np.abs(self.residuals), 0.9) or 1.0
            sizes[doubtful] = np.hypot(sizes[doubtful], reach / usual)
        return sizes * self.drift.widening(self.drift.ahead(queries)) if self.drift else sizes

    def summary(self) -> FitSummary:
        helped, lines = self.learned_share >= 0.05, ["Prior: learned"]
        if not helped:
            lines = ["Prior: fixed, since a learned one did no better on held-out rows"]
        elif self.learned_share < 0.995:
            lines[0] += f", blended with {1 - self.learned_share:.0%} of the fixed one"
        if self.neighbourhoods > 1:
            lines.append(f"Local fits: {counted(self.neighbourhoods, 'overlapping neighbourhood')}")
            lines[-1] += f", in {counted(len(self.regions), 'region')}" if self.regions else ""
        if self.regions and self.regions.recalls:
            lines.append("Repeated rows are recalled. The error is that on new rows.")
        if self.scale.name != "plain":
            lines.append(
                f"Target's scale: {'logarithm' if self.scale.name == 'log' else 'square root'}"
            )
        if self.drift and self.drift.slope:
            lines.append(f"Trend: {'rising' if self.drift.slope > 0 else 'falling'}, and followed")
        return FitSummary(
            "learned" if helped else "fixed",
            self.judged_rows,
            lines,
            self.learned_share,
            self.neighbourhoods,
            None if math.isnan(self.log_loss) else self.log_loss,
            horizon=self.drift.horizon if self.drift else None,
            time=self.drift.time if self.drift else 0,
        )

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        drift, regions = self.drift, self.regions
        record = {
            "lams": tuple(part.lam for part in self.parts),
            "learned_share": self.learned_share,
            "training_rows": self.training_rows,
            "validation": self.validation,
            "judged_rows": self.judged_rows,
            "error": self.error,
            "log_loss": self.summary().log_loss,
            "softness": tuple(
                tuple(own.softness for own in part.mixture.embeddings) for part in self.parts
            ),
            "numbers": None if self.numbers is None else tuple(self.numbers.tolist()),
            "drift": drift
            and {
                "time": drift.time,
                "last": drift.last,
                "span": drift.span,
                "slope": drift.slope,
                "doubling": drift.doubling,
                "horizon": drift.horizon,
                "nearest": drift.nearest,
            },
            "regions": regions
            and {
                "neighbourhoods": regions.neighbourhoods,
                "gain": regions.gain,
                "recalls": regions.recalls,
            },
        }
        arrays: Arrays = {
            "rows": self.rows,
            "bias": self.bias,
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
        if regions:
            cuts = regions.partition
            own = cuts.axes, cuts.normals, cuts.thresholds, cuts.sides
            arrays |= dict(zip(_PARTITION_ARRAYS, own, strict=True))
            arrays["extremes"] = regions.extremes
        return {"learned": record}, arrays

    def stored_apart(self) -> Iterator[tuple[str, NDArray[Any]]]:
        for index, arrays in enumerate(self.regions.arrays if self.regions else ()):
            yield from ((f"regions.{index}.{name}", array) for name, array in arrays.items())

    @classmethod
    def restored(
        cls, record: dict[str, Any], arrays: Arrays, scale: TargetScale, apart: Sequence[Arrays]
    ) -> Self:
        """The fit whose `stored` gave these. Each region's arrays are `apart`."""
        noise, softness = None, record["softness"] or [(0.0,)] * len(record["lams"])
        if record["log_loss"] is None:
            noise = Noise(_basis(arrays, "noise.basis."), arrays["noise.parameters"])
        parts = tuple(
            _part(arrays, f"parts.{at}.", *own)
            for at, own in enumerate(zip(record["lams"], softness, strict=True))
        )
        regions = None
        if own := record["regions"]:
            cuts = Partition(parts[0].mixture, *(arrays[name] for name in _PARTITION_ARRAYS))
            sizes = own["neighbourhoods"], arrays["extremes"], own["gain"], own["recalls"]
            regions = Regions(cuts, parts[0], apart, *sizes)
        return cls(
            rows=arrays["rows"],
            parts=parts,
            regions=regions,
            bias=arrays["bias"],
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
            scale=scale,
            drift=record["drift"] and Drift(**record["drift"]),
            numbers=None if record["numbers"] is None else np.array(record["numbers"], np.intp),
        )


_PARTITION_ARRAYS = ("cuts.axes", "cuts.normals", "cuts.thresholds", "cuts.sides")
_BASIS_ARRAYS = ("sources", "shapes", "origins", "factors", "quantiles")


def _basis_arrays(basis: Basis, prefix: str) -> Arrays:
    arrays = basis.sources, basis.shapes, basis.origins, basis.factors, basis.quantiles
    return {prefix + name: array for name, array in zip(_BASIS_ARRAYS, arrays, strict=True)}


def _basis(arrays: Arrays, prefix: str) -> Basis:
    return Basis(*(arrays[prefix + name] for name in _BASIS_ARRAYS))


def _embedding_prefix(index: int) -> str:
    return f"embedding.{index}." if index else "embedding."  # Format 2 has only the first.


def _part_arrays(part: LocalFit, prefix: str) -> Arrays:
    arrays: Arrays = {
        "atlas.axes": part.atlas.axes,
        "atlas.centres": part.atlas.centres,
        "starts": part.starts,
        "members": part.members,
        "coefficients": part.coefficients,
        "bias": part.bias,
    }
    for index, embedding in enumerate(part.mixture.embeddings):
        own = _embedding_prefix(index)
        arrays |= _basis_arrays(embedding.basis, f"{own}basis.")
        arrays |= {f"{own}weights": embedding.weights, f"{own}directions": embedding.directions}
    return {prefix + name: array for name, array in arrays.items()}


def _part(arrays: Arrays, prefix: str, lam: float, softness: Sequence[float]) -> LocalFit:
    own = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    embeddings = tuple(
        Embedding(_basis(own, f"{at}basis."), own[f"{at}weights"], own[f"{at}directions"], width)
        for at, width in zip(map(_embedding_prefix, range(len(softness))), softness, strict=True)
    )
    atlas = Atlas(own["atlas.axes"], own["atlas.centres"])
    solved = own["starts"], own["members"], own["coefficients"], own["bias"]
    return LocalFit(Mixture(embeddings), atlas, lam, *solved)
