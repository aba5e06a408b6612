"""The ledger's rows for §2.1 to §2.5 and Theorem 3. Verdicts follow from the statements."""

import pandas as pd

from contnet.reproducers.bounds.statements import BoundCheckConfig, shown
from contnet.reproducers.bounds.theorem2 import SLOPE_SLACK, TARGETS
from contnet.reproducers.experiment import Claim, Verdict
from contnet.reproducers.store import Frames


class _Results:
    """The table of statements. `results[name]` is the measured value, as text."""

    def __init__(self, statements: pd.DataFrame) -> None:
        self._rows = {row["statement"]: row for row in statements.to_dict("records")}

    def __getitem__(self, name: str) -> str:
        return shown(self._rows[name]["measured"], self._rows[name]["limit"])

    def percent(self, name: str) -> str:
        return f"{100 * self._rows[name]['measured']:.3g}%"

    def verdict(self, *names: str) -> Verdict:
        """A claim stands on its required statements, and needs correcting if another fails."""
        failed = [self._rows[name] for name in names if not self._rows[name]["holds"]]
        if any(row["required"] for row in failed):
            return Verdict.NOT_SUPPORTED
        return Verdict.CORRECTED if failed else Verdict.HOLDS


def ledger(config: BoundCheckConfig, frames: Frames) -> list[Claim]:
    results = _Results(frames["statements"])
    return [
        *_identities(results, config, frames["corollary1"]),
        *_bounds(results, config),
        _faster_convergence(frames["theorem2_slopes"]),
        *_kernel(results, config, frames["theorem3_theta"]),
        *_invariance(results, frames["theorem3_invariance"]),
    ]


def _identities(results: _Results, config: BoundCheckConfig, errors: pd.DataFrame) -> list[Claim]:
    networks, h = f"On {config.networks:,} random networks", errors["pieces"].max()
    finest = errors[errors["pieces"] == h].set_index("function")["sup_error"]
    return [
        Claim(
            "2.1",
            "Lemma 1",
            "A piecewise constant V gives an ordinary network.",
            f"{networks}, the gap to quadrature is {results['lemma1']}.",
            results.verdict("lemma1"),
        ),
        Claim(
            "2.1",
            "Corollary 1",
            "Continuous networks approximate any measurable f in the sup norm.",
            f"With {h} pieces the sup error is {finest['abs']:.2g} for |x| and "
            f"{finest['sign']:.2f} for sign x. f must be continuous.",
            results.verdict("corollary1", "corollary1_any_function"),
        ),
        Claim(
            "2.3",
            "Eq. 7 and 8",
            "A piecewise affine V has a closed form, for one output or many.",
            f"{networks}, with the α and β that the equations leave out, the gaps to quadrature "
            f"are {results['eq7']} and {results['eq8']}.",
            results.verdict("eq7", "eq8"),
        ),
        Claim(
            "2.5",
            "§2.5",
            "h constant pieces can be written as 2h affine ones.",
            f"{networks}, the gap between the two is {results['constant_as_affine']}.",
            results.verdict("constant_as_affine"),
        ),
    ]


def _bounds(results: _Results, config: BoundCheckConfig) -> list[Claim]:
    return [
        Claim(
            "2.5",
            "Theorem 1",
            "The error in f is at most 2α∫tanh|(V − V*)·x̃|.",
            f"It needs |α|. Over {config.cases:,} random cases the error then reaches "
            f"{results.percent('theorem1')} of the bound, and {results.percent('theorem1_sharp')} "
            "of the tighter one that halves the argument of tanh.",
            results.verdict("theorem1", "theorem1_sharp", "theorem1_signed_alpha"),
        ),
        Claim(
            "2.5",
            "Eq. 10",
            "A constant piece of length w is within w·M¹/2 of V*.",
            f"The error reaches {results.percent('eq10')} of the bound.",
            results.verdict("eq10", "order_v"),
        ),
        Claim(
            "2.5",
            "Eq. 11",
            "An affine piece of length w is within w²·M²/8 of a C¹ V*.",
            f"V* must be C². The error then reaches {results.percent('eq11')} of the bound. For a "
            f"V* that is only C¹, its slope against h is {results['eq11_c1_only']}.",
            results.verdict("eq11", "order_v", "eq11_c1_only"),
        ),
        Claim(
            "2.5",
            "Eq. 13",
            "An ordinary network of h units is within C₁/h of f*.",
            f"The error reaches {results.percent('eq13')} of the bound.",
            results.verdict("eq13", "order_f", "theorem2_networks"),
        ),
        Claim(
            "2.5",
            "Theorem 2, eq. 14",
            "For a piecewise C¹ V*, some affine network of h units is within C₂/h² of f*.",
            "The proof rests on eq. 11, so it needs a piecewise C² V*. The error then reaches "
            f"{results.percent('eq14')} of the bound. For a V* that is only C¹, the proof's "
            f"interpolation on equal pieces has a slope in f of {results['eq14_c1_only']}, where "
            "−2 is claimed. That tests the construction, not whether another V reaches the rate.",
            results.verdict("eq14", "order_f", "theorem2_networks", "eq14_c1_only"),
        ),
    ]


def _faster_convergence(slopes: pd.DataFrame) -> Claim:
    """Against the paper's own constant rule, on the targets that its proof covers."""
    covered = slopes[slopes["target"].map(lambda name: TARGETS[name].covered)]
    affine, constant = (
        covered[covered["rule"] == rule].set_index("target") for rule in ("affine", "average")
    )
    faster = (affine["f_slope"] < constant["f_slope"] - SLOPE_SLACK).all()

    def span(values: "pd.Series[float]") -> str:
        return " to ".join(dict.fromkeys(f"{value:.2f}" for value in (min(values), max(values))))

    return Claim(
        "2.5",
        "After Theorem 2",
        "As h grows, an affine network converges to f* faster than an ordinary one.",
        f"In f, the slopes are {span(affine['f_slope'])} for affine pieces and "
        f"{span(constant['f_slope'])} for the paper's constant ones. In V they are "
        f"{span(affine['v_slope'])} and {span(constant['v_slope'])}.",
        Verdict.holds_if(bool(faster)),
    )


def _kernel(results: _Results, config: BoundCheckConfig, thetas: pd.DataFrame) -> list[Claim]:
    by_dimension = thetas.set_index("dimension")
    excess = by_dimension["eq20"] / by_dimension["exact"] - 1
    return [
        Claim(
            "3.3",
            "Theorem 3, eq. 17 to 19",
            "Sign units under a uniform prior give the kernel 1 − θ‖x − y‖.",
            f"In {', '.join(map(str, config.dimensions))} dimensions, {config.units:,} random "
            f"units are within {results['theorem3']} standard errors of it. It needs ‖x‖ ≤ δ: at "
            f"2δ, K has an eigenvalue {results['covariance_beyond_ball']} below zero.",
            results.verdict("theorem3", "covariance_in_ball", "covariance_beyond_ball"),
        ),
        Claim(
            "3.3",
            "Eq. 20",
            "θ = √2/(δ·√((d − 1)π)), apart from d = 1 and 2.",
            "That is the limit for large d of Γ(d/2)/(√π·Γ((d + 1)/2)·δ). It is too large by "
            f"{excess[3]:.0%} at d = 3, {excess[16]:.1%} at d = 16 and {excess[256]:.1%} at "
            "d = 256.",
            results.verdict("exact_theta", "eq20_large_d", "eq20_exact"),
        ),
    ]


def _invariance(results: _Results, table: pd.DataFrame) -> list[Claim]:
    logistic = table[table["machine"] == "logistic"].sort_values("lambda").iloc[0]
    return [
        Claim(
            "3.3",
            "Theorem 3, proof",
            "α is orthogonal to e, so the kernel's constant does not matter.",
            "It needs an unpenalised bias. The relative change of the ridge, logistic and SVM "
            f"scores is then {results['constant']}; for ridge without a bias it is "
            f"{results['constant_without_bias']}.",
            results.verdict("optimality", "constant", "constant_without_bias"),
        ),
        Claim(
            "3.3",
            "Theorem 3, proof",
            "Multiplying K and λ by one constant changes no prediction.",
            "For factors of 0.01 and 100, the relative change of the three machines' scores is "
            f"{results['scale_with_lambda']}.",
            results.verdict("optimality", "scale_with_lambda"),
        ),
        Claim(
            "3.3",
            "Theorem 3",
            "The kernel is hyperparameter-free for regression, logistic regression and SVMs.",
            "It needs a bias and λ → 0. Scaling K by 0.01 and 100 then changes the ridge and SVM "
            f"scores by {results['scale_unpenalised']}, relatively. Logistic regression has no "
            f"solution at λ = 0: at λ = {logistic['lambda']:g} its scores change by "
            f"{results['scale_logistic']}, and {logistic['labels_changed']:.1%} of its labels.",
            results.verdict("constant", "scale_unpenalised", "scale_alone", "scale_logistic"),
        ),
    ]
