"""SciPy's BLAS and LAPACK, in place on blocks of a larger matrix.

`scipy.linalg` copies any block that is not contiguous. Its routines for Cython take the distance
between columns, so they need no copy. Matrices are stored by columns, and triangles are lower.
"""

import ctypes
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Matrix: TypeAlias = NDArray[Any]


def subtract_product(total: Matrix, left: Matrix, right: Matrix) -> None:
    """total −= left·rightᵀ."""
    _call("gemm", "NT", *total.shape, left.shape[1], -1.0, left, right, 1.0, total)


def factorise(matrix: Matrix) -> None:
    """Replace the triangle by its Cholesky factor, or raise `LinAlgError`."""
    if _call("potrf", "L", len(matrix), matrix, 0) or not np.isfinite(matrix.diagonal()).all():
        raise np.linalg.LinAlgError("not positive definite in this precision")


def invert(lower: Matrix) -> None:
    """Replace a triangle by its inverse. Halving leaves the work to `trmm`, which is faster."""
    if len(lower) <= 64:
        _call("trtri", "LN", len(lower), lower, 0)
        return
    half = len(lower) // 32 * 16
    top, side, bottom = lower[:half, :half], lower[half:, :half], lower[half:, half:]
    invert(top)
    invert(bottom)
    _call("trmm", "RLNN", *side.shape, -1.0, top, side)
    _call("trmm", "LLNN", *side.shape, 1.0, bottom, side)


def divide_from_right(values: Matrix, lower: Matrix) -> None:
    """Replace `values` by values·L⁻ᵀ."""
    _call("trsm", "RLTN", *values.shape, 1.0, lower, values)


def _call(name: str, flags: str, *arguments: int | float | Matrix) -> int:
    """Each matrix is followed by its leading dimension. Gives the last integer: LAPACK's status."""
    (dtype,) = {one.dtype.name for one in arguments if isinstance(one, np.ndarray)}
    prefix, real = {"float32": ("s", ctypes.c_float), "float64": ("d", ctypes.c_double)}[dtype]
    routine, whole = _routine(prefix + name)
    pointers: list[object] = [flag.encode() for flag in flags]
    number: Any = whole(0)
    for one in arguments:
        if isinstance(one, np.ndarray):
            down, across = (stride // one.itemsize for stride in one.strides)
            if not one.size:
                return 0
            if (len(one) > 1 and down != 1) or (one.shape[1] > 1 and across < len(one)):
                raise ValueError("the matrix is not stored by columns")
            leading = whole(max(across, len(one)))
            pointers += [ctypes.c_void_p(one.ctypes.data), ctypes.byref(leading)]
        elif isinstance(one, float):
            pointers.append(ctypes.byref(real(one)))
        else:
            pointers.append(ctypes.byref(number := whole(one)))
    routine(*pointers)
    return int(number.value)


@cache
def _routine(name: str) -> tuple[Any, Any]:
    """The function, and the type of its integers, which depends on how SciPy was built."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    module = cython_blas if name.endswith(("mm", "sm")) else cython_lapack
    found = LowLevelCallable.from_cython(module, name)
    address_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    function = ctypes.CFUNCTYPE(None)(address_in(found.function, found.signature.encode()))
    return function, ctypes.c_int if ", int *" in found.signature else ctypes.c_int64
