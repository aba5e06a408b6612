"""The ridge solvers' tolerances. A residual is relative to the centred targets, worst output."""

TRUSTED_RESIDUAL = 1e-3
"""Above this, a solve is marked untrustworthy."""

REFINED_RESIDUAL = 1e-5
"""What conjugate gradients must reach to stand in for a float64 factorisation."""

ITERATIVE_RESIDUAL = 1e-4
"""Where the solver for large tables stops."""

CLOSE_PAIR = {"float64": 1e-5, "float32": 1e-3}
"""Squared distances below this share of a squared norm are recomputed from differences."""

LARGEST_VALUE = 1e150
"""Beyond this, squares overflow."""
