"""The numbers printed in Tables 1 and 2 of the paper. They are only ever compared against."""

import math

import pandas as pd

from contnet.reproducers._grid._table import CELL, PAPER_COLUMNS

# σ (None for the sign kernel): (validation error, its ±) for each λ, then the test error.
_Printed = dict[float | None, tuple[tuple[float, float], tuple[float, float], float]]

_TABLE_1: _Printed = {
    None: ((2.27, 0.13), (1.80, 0.08), 4.07),
    1: ((58.27, 0.50), (58.54, 0.27), 58.29),
    2: ((7.71, 0.10), (7.78, 0.21), 12.31),
    4: ((1.72, 0.11), (2.10, 0.09), 4.07),
    6: ((1.67, 0.10), (3.33, 0.35), 3.58),
    7: ((1.72, 0.10), (4.39, 0.49), 3.77),
}
_TABLE_2: _Printed = {
    None: ((5.36, 0.10), (5.22, 0.09), 5.5),
    2: ((5.47, 0.14), (5.92, 0.14), 5.8),
    4: ((4.97, 0.10), (12.50, 0.35), 5.3),
    6: ((6.27, 0.17), (17.61, 0.40), 6.63),
    8: ((8.45, 0.19), (18.69, 0.34), 9.25),
}
_TABLES = {"usps": (_TABLE_1, (1e-3, 1e-12)), "letters": (_TABLE_2, (1e-3, 1e-9))}


def published_cells(name: str) -> pd.DataFrame:
    """A row for each cell. A test error stands only beside the λ that the paper chose for it."""
    printed, lambdas = _TABLES[name]
    rows = [
        (
            "gaussian" if sigma else "sign",
            sigma,
            lam,
            *cell,
            test if cell == min(cells) else math.nan,
        )
        for sigma, (*cells, test) in printed.items()
        for lam, cell in zip(lambdas, cells, strict=True)
    ]
    return pd.DataFrame(rows, columns=CELL + PAPER_COLUMNS).astype({"sigma": float})
