"""A table's blocks as one frame, held in little memory and within a budget."""

import sys
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from contnet.data.cells.values import may_be_dates, plain_numbers
from contnet.data.files import MAX_MAGNITUDE
from contnet.resources import Resources

_MOST_COLUMNS_PACKED = 2_500
"""The blocks of a wider table are too short to be worth going through by column."""
_CELLS_SAMPLED = 500


class _Column:
    """One column's cells, gathered from the blocks. Equal strings are kept once, to save memory.

    Given a `decimal` mark, it holds numbers for as long as all its cells are plain ones. It keeps
    their spellings in one string for each block, in case a later cell makes it a column of text.
    """

    def __init__(self, decimal: str | None) -> None:
        self._decimal = decimal
        self._parts: list[NDArray[Any]] = []
        self._spellings: list[str] = []
        self.size = 0

    def add(self, cells: NDArray[Any]) -> None:
        if self._decimal:
            is_text = cells.dtype == object and (self._parts or not may_be_dates(cells))
            numbers = plain_numbers(cells, self._decimal) if is_text else None
            if numbers is not None and not (np.abs(numbers) > MAX_MAGNITUDE).any():
                self._parts.append(numbers)
                self._spellings.append("\0".join(cells))
                self.size += _size(numbers) + len(self._spellings[-1])
                return
            earlier = self._spellings
            self._decimal, self._parts, self._spellings, self.size = None, [], [], 0
            for joined in earlier:
                self.add(np.array(joined.split("\0"), object))
        if cells.dtype == object:
            shared: dict[str, str] = {}
            texts = cells.tolist()
            cells = np.array(list(map(shared.setdefault, texts, texts)), object)
            self.size += sum(map(sys.getsizeof, shared))
        self._parts.append(cells.copy())  # A view would keep its whole block.
        self.size += _size(cells)

    def whole(self, index: pd.Index) -> pd.Series:
        cells = np.concatenate(self._parts)
        self._parts, self._spellings = [], []
        return pd.Series(cells, index, cells.dtype, copy=False)


def _size(cells: NDArray[Any]) -> int:
    """The cells' bytes, with those of the copy that joining or reading the blocks makes."""
    return 2 * cells.nbytes


def _block_size(block: pd.DataFrame, is_text: NDArray[np.bool_]) -> int:
    texts = block.loc[:, is_text].to_numpy().ravel()
    step = len(texts) // _CELLS_SAMPLED + 1
    strings = step * sum(map(sys.getsizeof, texts[::step]))
    widths = (getattr(dtype, "itemsize", 8) for dtype in block.dtypes)
    return strings + 2 * len(block) * sum(widths)


def hold(
    blocks: Iterable[pd.DataFrame],
    numbers: Collection[int],
    decimal: str,
    resources: Resources,
    source: object,
) -> pd.DataFrame:
    """The blocks, joined. A column among `numbers` may come back as the numbers that it spells."""
    columns: list[_Column] = []
    kept: list[pd.DataFrame] = []
    rows = size = 0
    for block in blocks:
        is_text = block.dtypes.to_numpy() == np.dtype(object)
        may_pack = not kept and all(isinstance(dtype, np.dtype) for dtype in block.dtypes)
        if may_pack and len(is_text) <= _MOST_COLUMNS_PACKED and is_text.mean() > 0.5:
            columns = [_Column(decimal if at in numbers else None) for at in range(len(is_text))]
        if columns:
            for column, (_, cells) in zip(columns, block.items(), strict=True):
                column.add(cells.to_numpy())
            block = pd.DataFrame(index=block.index)
        else:
            size += _block_size(block, is_text)
        kept.append(block)
        rows, size = rows + len(block), size + _size(block.index.to_numpy())
        resources.require(
            size + sum(column.size for column in columns),
            f"Reading the first {rows:,} rows of {source}",
            "Use fewer rows or columns, or allow more memory.",
        )
    frame = pd.concat(kept)
    if not columns:
        return frame
    return pd.DataFrame({at: c.whole(frame.index) for at, c in enumerate(columns)}, copy=False)
