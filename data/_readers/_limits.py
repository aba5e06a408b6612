"""The limits on users' files. Each is far above real use; docs/files.md lists them."""

from contnet._errors import InputError

MAX_COLUMNS = 100_000
MAX_CATEGORIES = 2_000
"""In one text column."""
MAX_CLASSES = 1_000
MAX_ROWS_HELD = 2_000_000
MAX_CELLS_HELD = 250_000_000
"""In a table that is read whole, before and after one-hot encoding. `predict` holds no table."""
MAX_UNPACKED_BYTES = 8 * 2**30
MAX_LINE_CHARACTERS = 2**24
MAX_EMPTY_ROWS = 2**20
"""In a run. This is the height of a spreadsheet."""
MAX_MAGNITUDE = 1e100
"""Of a number, so that sums of squares cannot overflow."""
MAX_MODEL_JSON_BYTES = 2**26

CELLS_PER_BLOCK = 250_000


def rows_per_block(columns: int) -> int:
    return max(1, CELLS_PER_BLOCK // max(columns, 10))


def require_at_most(limit: int, count: int, what: str, source: object, remedy: str) -> None:
    if count > limit:
        raise InputError(f"{source} has more {what} than the limit of {limit:,}. {remedy}")


def require_few_columns(count: int, source: object) -> None:
    require_at_most(MAX_COLUMNS, count, "columns", source, "Give each example a row of its own.")


def require_holdable(rows: int, columns: int, source: object) -> None:
    require_at_most(MAX_ROWS_HELD, rows, "rows", source, "Use a sample of the rows.")
    require_at_most(MAX_CELLS_HELD, rows * columns, "cells", source, "Use fewer rows or columns.")
