"""The inner loops of a large batch of predictions, compiled by Numba. They skip a code's zeros.

Importing this takes a while, so only a large batch does.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from contnet.arrays import Floats, Indices

_Function = TypeVar("_Function")
_Entries: TypeAlias = tuple[NDArray[np.uint32], Floats, Indices]
"""The slots and values of codes. Those of row i lie from the i-th start to the next."""
LANES = 32
"""How many sums run side by side, in the processor's vector registers."""


def _compiled(function: _Function) -> _Function:
    options: Any = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc"}}
    dispatcher: Any = numba.njit(**options)(cast(Any, function))
    with suppress(RuntimeError):  # No folder can be written to, so each process compiles it.
        dispatcher.enable_caching()
    return cast(_Function, dispatcher)


def _combination(
    _: Any, table: Any, slots: Any, values: Any, start: Any, stop: Any, base: Any, out: Any, at: Any
) -> Any:
    """`out[at] = base + values[start:stop] @ table[slots[start:stop]]`, in rows of `LANES`.

    It is written in LLVM's vectors, since Numba's own loops would keep the sums in memory.
    """
    whole = numba.intp
    signature = numba.void(table, slots, values, whole, whole, numba.float64, out, whole)

    def generate(context: Any, builder: Any, _: Any, given: Any) -> None:
        vector, integers = (ir.VectorType(own, LANES) for own in (ir.DoubleType(), ir.IntType(32)))

        def address(argument: int, index: Any, *, of_row: bool = False) -> Any:
            data = context.make_array(signature.args[argument])(
                context, builder, given[argument]
            ).data
            return builder.gep(
                builder.bitcast(data, vector.as_pointer()) if of_row else data, [index]
            )

        def repeated(number: Any) -> Any:
            first = builder.insert_element(vector(None), number, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, integers(None))

        total, fused = cgutils.alloca_once_value(builder, repeated(given[5])), ["contract"]
        with cgutils.for_range(builder, given[4], given[3]) as loop:
            slot, value = (builder.load(address(own, loop.index)) for own in (1, 2))
            row = builder.load(address(0, slot, of_row=True), align=8)
            term = builder.fmul(repeated(value), row, "", fused)
            builder.store(builder.fadd(builder.load(total), term, "", fused), total)
        builder.store(builder.load(total), address(6, given[7], of_row=True), align=8)

    return signature, generate


_combine: Callable[..., None] = intrinsic(_combination)


@_compiled
def _aligned(rows: int) -> Floats:
    """Zeros (rows, `LANES`) that start at a cache line, so that no vector straddles two."""
    room = np.zeros(rows * LANES + 8)
    skipped = -np.intp(room.ctypes.data) % 64 // 8
    return room[skipped : skipped + rows * LANES].reshape(rows, LANES)


def in_bands(gram: Floats) -> Floats:
    """A Gram matrix as (bands, slots, `LANES`): its columns in groups, the last filled with 0."""
    padded = np.pad(gram, ((0, 0), (0, -len(gram) % LANES))).reshape(len(gram), -1, LANES)
    bands = _aligned(padded.size // LANES).reshape(-1, len(gram), LANES)
    bands[:] = padded.transpose(1, 0, 2)
    return bands


@_compiled
def entries(slots: Indices, values: Floats, used: NDArray[np.bool_]) -> _Entries:
    """Codes without their zeros, and without the slots that are not `used`."""
    kept_slots, kept_values = np.empty(slots.size + 1, np.uint32), np.empty(slots.size + 1)
    starts, at = np.zeros(len(slots) + 1, np.intp), 0
    for row in range(len(slots)):
        for i in range(slots.shape[1]):
            kept_slots[at], kept_values[at] = slots[row, i], values[row, i]
            at += (values[row, i] != 0) & used[slots[row, i]]
        starts[row + 1] = at
    return kept_slots[:at].copy(), kept_values[:at].copy(), starts


@_compiled
def squared_norms(codes: _Entries, bands: Floats) -> Floats:
    """sᵀGs for each code s."""
    slots, values, starts = codes
    norms = np.zeros(len(starts) - 1)
    for row in range(len(norms)):
        first = np.uintp(starts[row])  # An unsigned index needs no test of its sign.
        for a in range(first, np.uintp(starts[row + 1])):
            band, lane = np.uintp(slots[a] // LANES), np.uintp(slots[a] % LANES)
            product = values[a] * bands[band, slots[a], lane] / 2
            for b in range(first, a):
                product += values[b] * bands[band, slots[b], lane]
            norms[row] += 2 * values[a] * product
    return norms


@_compiled
def weighted_gaps(
    queries: _Entries,
    rows: _Entries,
    weights: Floats,
    norms: Floats,
    bands: Floats,
    softness: float,
    equal: float,
) -> Floats:
    """Σⱼ αⱼ (√(dⱼ² + c²) − c) as (q, k), over the `rows` with their `weights` α (k, rows).

    A d² below the share `equal` of the query's squared norm counts as 0.
    """
    (asked, shares, firsts), (slots, values, starts) = queries, rows
    count, outputs, length = len(bands), len(weights), len(firsts) - 1
    table, own, gaps, total = _aligned(count * LANES), _aligned(LANES), _aligned(LANES), _aligned(1)
    all_own, all_gaps = own.ravel(), gaps.ravel()
    in_order, sums = np.empty(len(norms), np.uint32), np.zeros((length + LANES, outputs))
    for j in range(len(norms)):
        in_order[j] = j % LANES
    for first in range(0, length, LANES):
        # Lane i of `table` becomes a query's product with each slot, and that of `own` its norm.
        lanes = min(LANES, length - first)
        for b in range(count):
            band = bands[b]
            for i in range(lanes):
                _combine(band, asked, shares, firsts[first + i], firsts[first + i + 1], 0, gaps, i)
            for slot in range(LANES):
                for i in range(LANES):
                    table[b * LANES + slot, i] = gaps[i, slot]
        for i in range(lanes):
            norm = 0.0
            for at in range(firsts[first + i], firsts[first + i + 1]):
                norm += shares[at] * table[asked[at], i]
            for j in range(LANES):
                own[j, i] = norm
        for low in range(0, len(norms), LANES):
            high = min(low + LANES, len(norms))
            for j in range(low, high):
                _combine(
                    table, slots, values, starts[j], starts[j + 1], -norms[j] / 2, gaps, j - low
                )
            for i in range((high - low) * LANES):
                square = all_own[i] - 2 * all_gaps[i]
                square = square if square > equal * all_own[i] else 0.0
                all_gaps[i] = np.sqrt(square + softness**2) - softness
            for k in range(outputs):
                _combine(gaps, in_order, weights[k], low, high, 0, total, 0)
                for i in range(LANES):
                    sums[first + i, k] += total[0, i]
    return sums[:length]
