"""From the runs to the table."""

import math

import pandas as pd

from contnet.reproducers._engine._frames import Frames, Layout, Tolerance, stored_form
from contnet.reproducers._engine._tasks import Rows
from contnet.reproducers._grid._config import GridConfig

CELL = ["kernel", "sigma", "lambda"]
PAPER_COLUMNS = ["paper_val_error", "paper_val_dev", "paper_test_error"]

_POINTS = Tolerance(absolute=0.1)
LAYOUTS = {
    "table": Layout(
        CELL,
        dict.fromkeys(["val_error", "val_sd", "val_se", "test_error"], _POINTS),
        noise=["selected"],  # It follows from the errors, and a near tie can go either way.
    ),
    "runs": Layout([*CELL, "run"], noise=["method", "residual"], checked=False),
}


def tabulate(
    config: GridConfig, rows: Rows, published: pd.DataFrame | None = None, *, rmse: bool = False
) -> Frames:
    """The frames `table` and `runs`, in the config's order, beside any `published` cells.

    A mean of small folds' RMSEs would be too low, so with `rmse` their squares are averaged.
    """
    cells = [(*row, lam) for row in config.table_rows() for lam in config.lambdas]
    position = {cell: index for index, cell in enumerate(cells)}
    rows = sorted(rows, key=lambda row: (position[tuple(row[key] for key in CELL)], row["run"]))
    runs = pd.DataFrame(rows).astype({"sigma": float})
    table = runs.groupby(CELL, sort=False, dropna=False, as_index=False).agg(
        val_error=("val_error", _root_mean_square if rmse else "mean"),
        val_sd=("val_error", "std"),
        val_se=("val_error", "sem"),
        test_error=("test_error", "mean"),
        trusted=("trusted", "all"),
    )
    table = stored_form(table)  # So that a tie is not broken by the order of a sum.
    chosen = ranked(table).drop_duplicates(["kernel", "sigma"]).index
    table["selected"] = table.index.isin(chosen)
    if published is not None:
        table = table.merge(published, on=CELL, how="left")
    return {
        "table": table.reindex(columns=table.columns.union(PAPER_COLUMNS, sort=False)),
        "runs": runs,
    }


def _root_mean_square(errors: pd.Series) -> float:
    return math.hypot(*errors) / math.sqrt(len(errors))


def ranked(table: pd.DataFrame) -> pd.DataFrame:
    """The best cell first: trusted, then the lowest validation error, then the larger λ."""
    return table.sort_values(["trusted", "val_error", "lambda"], ascending=[False, True, False])


def row_label(kernel: str, sigma: float) -> str:
    return kernel.capitalize() if pd.isna(sigma) else f"{kernel.capitalize()} σ={sigma:g}"


def cell_label(kernel: str, sigma: float, lam: float) -> str:
    return f"{row_label(kernel, sigma)} at λ={lambda_text(lam)}"


def lambda_text(lam: float) -> str:
    """1e-3, as people type it."""
    if lam == 0 or 0.1 <= lam < 1000:
        return f"{lam:g}"
    mantissa, exponent = f"{lam:.5e}".split("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{int(exponent)}"


def untrusted_warnings(frames: Frames) -> list[str]:
    """One warning that names every untrustworthy cell, and a λ that avoids the trouble."""
    failed = frames["runs"][~frames["runs"]["trusted"]]
    if failed.empty:
        return []
    cells = [cell_label(*cell) for cell in failed[CELL].drop_duplicates().itertuples(index=False)]
    larger = max(1e-6, 1000 * failed["lambda"].max())
    return [
        f"Do not trust the cells marked †: {'; '.join(cells)}. Their systems are singular to "
        f"working precision (residuals up to {failed['residual'].max():.0e}). "
        f"Try --lambda {lambda_text(larger)}."
    ]
