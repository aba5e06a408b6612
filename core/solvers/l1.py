"""The sign network of least L¹ norm through given points (§3.1), solved exactly for d ≤ 2.

On n points the continuum of units sign(v·x + b) takes only finitely many patterns of signs, so
one unit for each pattern turns the infinite problem into a linear program.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from contnet.arrays import Floats, blocks
from contnet.errors import InputError, RunError
from contnet.finite_networks import with_ones

_SAME_ANGLE = 1e-11
_TIGHT = 1e-7
_ZERO_WEIGHT = 1e-9  # As a share of the targets' range.


@dataclass(frozen=True)
class SparseSignNetwork:
    """f(x) = β + Σ a_i·sign(x̃·V_i), with `input_weights` (h, d + 1) and `output_weights` (h,).

    `certificate` u (n,) proves it optimal: if Σu = 0 and |Σ u_j·sign(x̃_j·V)| ≤ 1 for every V,
    no network through the points has a norm below u·y.
    """

    input_weights: Floats
    output_weights: Floats
    bias: float
    certificate: Floats

    def __call__(self, inputs: Floats) -> Floats:
        return self.bias + sign_units(self.input_weights, inputs) @ self.output_weights


def sign_units(input_weights: Floats, inputs: Floats) -> Floats:
    """sign(x̃·V_i), (n, h), for `input_weights` (h, d + 1) and `inputs` (n, d)."""
    return np.sign(with_ones(inputs) @ input_weights.T)


def sign_network_values(
    input_weights: Floats, output_weights: Floats, bias: Floats, inputs: Floats
) -> Floats:
    """β + Σ a_i·sign(x̃·V_i), (n, k), for a (h, k) and β (k,). There may be no unit at all."""
    parts = (sign_units(input_weights, inputs[part]) for part in blocks(len(inputs), 1024))
    return np.concatenate([part @ output_weights for part in parts]) + bias


def distinct_sign_units(points: Floats) -> Floats:
    """One unit (a row of d + 1) for each way that a hyperplane splits the distinct `points`.

    As a direction turns, the order of the points along it changes only when it is perpendicular
    to the line between two of them. One direction between each two such events meets every split.
    """
    count, dimension = points.shape
    if dimension > 2 or count < 2 or len(np.unique(points, axis=0)) < count:
        raise InputError("The exact L¹ solution needs two or more distinct points, and d ≤ 2.")
    directions = np.ones((1, 1)) if dimension == 1 else _directions_between_events(points)
    along = directions @ points.T
    order = np.argsort(along, axis=1)
    ordered = np.take_along_axis(along, order, axis=1)

    # A cut is new unless the same points lay below it in the direction before.
    earlier_rank = np.take_along_axis(np.argsort(order[:-1], axis=1), order[1:], axis=1)
    changed = np.maximum.accumulate(earlier_rank, axis=1)[:, :-1] > np.arange(count - 1)
    turn, cut = np.nonzero(np.vstack([np.ones(count - 1, dtype=bool), changed]))
    units = np.column_stack([directions[turn], -(ordered[turn, cut] + ordered[turn, cut + 1]) / 2])

    patterns = sign_units(units, points)
    _, first = np.unique(patterns == patterns[0], axis=1, return_index=True)
    return units[first]


def least_l1_network(points: Floats, targets: Floats) -> SparseSignNetwork:
    """Minimise ∫|a| subject to f(points) = `targets` (n,), with β free.

    This is the L¹-penalised fit as the penalty tends to 0. The program has n rows and, in the
    plane, n(n − 1) columns. There it has many minimisers, so a second program picks one of their
    vertices by fixed random costs, which makes the choice independent of the solver's path.
    """
    units = distinct_sign_units(points)
    patterns = sign_units(units, points)
    columns = np.hstack([patterns, -patterns])
    spread = float(np.ptp(targets)) or 1.0  # The solver's tolerances are absolute.
    scaled = (targets - targets[0]) / spread
    certificate = _cheapest_mix(columns, np.ones(columns.shape[1]), scaled)[2]

    # By complementary slackness, the minimisers are the solutions that use these columns alone.
    tight = certificate @ columns > 1 - _TIGHT
    costs = 1 + np.random.default_rng(0).random(len(tight))
    amounts = np.zeros(len(tight))
    amounts[tight], bias, _ = _cheapest_mix(columns[:, tight], costs[tight], scaled)
    weights = amounts[: len(units)] - amounts[len(units) :]
    used = np.abs(weights) > _ZERO_WEIGHT
    return SparseSignNetwork(
        units[used], spread * weights[used], float(targets[0] + spread * bias), certificate
    )


def _cheapest_mix(columns: Floats, costs: Floats, targets: Floats) -> tuple[Floats, float, Floats]:
    """The amounts ≥ 0 of the columns and the free bias that give `targets`, and the dual."""
    result = linprog(
        np.append(costs, 0.0),
        A_eq=np.column_stack([columns, np.ones(len(targets))]),
        b_eq=targets,
        bounds=[(0, None)] * len(costs) + [(None, None)],
        method="highs-ds",
        options={"presolve": False},  # It finds nothing to remove, slowly.
    )
    if result.x is None or not result.success:
        raise RunError(f"The L¹ linear program failed: {result.message}")
    return result.x[:-1], float(result.x[-1]), result["eqlin"].marginals


def _directions_between_events(points: Floats) -> Floats:
    first, second = np.triu_indices(len(points), 1)
    across, up = (points[first] - points[second]).T
    events = np.sort((np.arctan2(up, across) + np.pi / 2) % np.pi)
    gaps = np.diff(events, append=events[0] + np.pi)
    angles = (events + gaps / 2)[gaps > _SAME_ANGLE]
    return np.column_stack([np.cos(angles), np.sin(angles)])
