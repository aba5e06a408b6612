"""What the draws show: the summary, and the rows of the ledger."""

from contnet.reproducers.experiment import STANDARD_ERRORS, Claim, TextTable, Verdict
from contnet.reproducers.priors.compute import SATURATED, PriorSamplesConfig, largest_score
from contnet.reproducers.store import Frames


def summary(config: PriorSamplesConfig, frames: Frames) -> list[TextTable]:
    shares = frames["saturation"].query("in_figure1")
    saturation = TextTable(
        f"Saturated units (size above {SATURATED})",
        ["σ_u", "ordinary", "affine"],
        [
            [f"{sigma_u:g}", f"{ordinary:.1%}", f"{affine:.1%}"]
            for sigma_u, ordinary, affine in shares[["sigma_u", "ordinary", "affine"]].to_numpy()
        ],
    )
    covariances, kurtoses = frames["neal_limit_covariance"], frames["neal_limit_kurtosis"]
    ends = sorted({min(config.limit_widths), max(config.limit_widths)})
    rows = []
    for unit in config.limit_units:
        at_width = kurtoses[kurtoses["unit"] == unit].set_index("units").loc[ends]
        pairs = at_width[["excess_kurtosis", "theory"]].to_numpy()
        cells = [f"{measured:.2f} ({theory:.2f})" for measured, theory in pairs]
        gap = largest_score(covariances[covariances["unit"] == unit], "covariance")
        rows.append([unit, f"{gap:.1f}", *cells])
    increments = largest_score(frames["figure3_increments"], "variance")
    limit = TextTable(
        f"Neal's limit, from {config.samples:,} networks of each width",
        ["unit", "covariance gap", *(f"kurtosis, h = {units}" for units in ends)],
        rows,
        [
            "The gap is the largest distance from theory, in standard errors. The kurtosis is the "
            "excess of an increment, with its predicted value in brackets. In Figure 3, the "
            f"variance of the increments is within {increments:.1f} standard errors of 2θ‖x − y‖."
        ],
    )
    return [saturation, limit]


def claims(config: PriorSamplesConfig, frames: Frames) -> list[Claim]:
    return [_scaling(frames), _saturation(frames), _neal(frames), _brownian(frames)]


def _scaling(frames: Frames) -> Claim:
    table, spans, constant = frames["variance_scaling"], {}, {}
    for reading, rows in table.groupby("reading"):
        spans[reading] = f"{rows['variance'].iloc[0]:.2f} to {rows['variance'].iloc[-1]:.2f}"
        level = rows.assign(theory=rows["theory"].iloc[0])
        constant[reading] = largest_score(level, "variance") <= STANDARD_ERRORS
    corrected = Verdict.CORRECTED if constant["standard_deviation"] else Verdict.NOT_SUPPORTED
    return Claim(
        "2.6",
        "§2.6",
        "Output weights of variance σ_v/√h keep the output's variance constant in h.",
        f"From h = {table['units'].min()} to {table['units'].max()} it goes from "
        f"{spans['variance']}. With σ_v/√h as the standard deviation it goes from "
        f"{spans['standard_deviation']}.",
        Verdict.HOLDS if constant["variance"] else corrected,
    )


def _saturation(frames: Frames) -> Claim:
    shares = frames["saturation"].query("in_figure1")
    largest = shares.iloc[-1]
    return Claim(
        "2.6",
        "§2.6, Figure 1",
        "As σ_u grows, ordinary units saturate, and affine units much less often.",
        f"At σ_u = {largest['sigma_u']:g}, {largest['ordinary']:.0%} of tanh units exceed "
        f"{SATURATED} in size, against {largest['affine']:.0%} of affine units.",
        Verdict.holds_if(
            shares["ordinary"].is_monotonic_increasing
            and all(shares["affine"] < 2 / 3 * shares["ordinary"])
        ),
    )


def _neal(frames: Frames) -> Claim:
    kurtoses = frames["neal_limit_kurtosis"]
    covariance = largest_score(frames["neal_limit_covariance"], "covariance")
    kurtosis = largest_score(kurtoses, "excess_kurtosis")
    largest = kurtoses.groupby("units")["excess_kurtosis"].max()
    return Claim(
        "3.2",
        "§3.2 (Neal)",
        "With Gaussian priors, a network tends to a Gaussian process as h grows.",
        f"For {', '.join(kurtoses['unit'].unique())} units, covariances are within "
        f"{covariance:.1f} standard errors of σ_b² + ω²·C. The largest excess kurtosis goes from "
        f"{largest.iloc[0]:.2f} at h = {largest.index[0]} to {largest.iloc[-1]:.2f} at "
        f"h = {largest.index[-1]}, within {kurtosis:.1f} standard errors of the predicted 1/h law.",
        Verdict.holds_if(covariance <= STANDARD_ERRORS and kurtosis <= STANDARD_ERRORS),
    )


def _brownian(frames: Frames) -> Claim:
    gap = largest_score(frames["figure3_increments"], "variance")
    convergence = frames["sign_networks_convergence"]
    distances = convergence.groupby("units")["ks_distance"].max()
    noise = convergence["sampling_noise"].max()
    return Claim(
        "3.3.1",
        "§3.3.1, Figure 3",
        "The sign kernel's Gaussian process draws Brownian functions.",
        f"On a line and a disc, the variance of an increment is within {gap:.1f} standard errors "
        "of 2θ‖x − y‖. The Kolmogorov–Smirnov distance of a sign network's increment from that law "
        f"goes from {distances.iloc[0]:.2f} at h = {distances.index[0]} to "
        f"{distances.iloc[-1]:.3f} at h = {distances.index[-1]} (sampling noise: {noise:.3f}).",
        Verdict.holds_if(gap <= STANDARD_ERRORS and distances.iloc[-1] < distances.iloc[0] / 5),
    )
