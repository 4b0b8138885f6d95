"""SciPy's BLAS and LAPACK, callable in place from cached kernels.

`np.dot` and `np.linalg` in Numba copy sub-matrices and are slow to compile. All matrices here
are row-major with contiguous rows, which Fortran sees transposed.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from wellposed.kernels.compiler import intrinsic, jit

_PLAIN, _TRANSPOSED, _UPPER, _LEFT = b"NTUL"


def _routine(library: str, name: str) -> Any:
    """A Fortran routine, which takes a tuple of arguments and passes each by reference."""
    # Linking by name, not by address, is what lets the caller be cached.
    symbol = f"wellposed_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0])):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                if isinstance(kind, types.Integer):  # a little-endian int also serves as a char
                    value = context.cast(builder, value, kind, types.int32)
                pointer = cgutils.alloca_once_value(builder, value)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), pointers)
        return context.get_dummy_value()

    @intrinsic
    def call(typing_context: Any, arguments: Any) -> Any:
        return types.void(arguments), generate

    return call


_gemm = _routine("blas", "dgemm")
_syrk = _routine("blas", "dsyrk")
_trsm = _routine("blas", "dtrsm")
_potrf = _routine("lapack", "dpotrf")


@jit
def dot(a: np.ndarray, b: np.ndarray, size: int) -> float:
    total = 0.0
    for i in range(size):
        total += a[i] * b[i]
    return total


@jit
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, size: int) -> None:
    for i in range(size):
        target[i] += factor * source[i]


@jit
def inner_products(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """`A @ B.T` for contiguous matrices."""
    rows, depth, columns = len(A), A.shape[1], len(B)
    out = np.empty((rows, columns))
    if rows == 1:  # gemm would spend longer packing B than multiplying
        for j in range(columns):
            out[0, j] = dot(A[0], B[j], depth)
    elif out.size:
        lead = max(depth, 1)
        _gemm((_TRANSPOSED, _PLAIN, columns, rows, depth, 1.0, B, lead, A, lead, 0.0, out, columns))
    return out


@jit
def combine_rows(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """`A @ B` for contiguous matrices."""
    rows, depth, columns = len(A), len(B), B.shape[1]
    out = np.zeros((rows, columns))
    if rows == 1:
        for j in range(depth):
            if A[0, j] != 0:
                add_multiple(out[0], A[0, j], B[j], columns)
    elif out.size and depth:
        _gemm((_PLAIN, _PLAIN, columns, rows, depth, 1.0, B, columns, A, depth, 0.0, out, columns))
    return out


@jit
def add_gram(target: np.ndarray, factor: float, A: np.ndarray, of_rows: bool) -> None:
    """Add `factor * A @ A.T` (of rows) or `factor * A.T @ A` to the lower triangle of target."""
    rows, width = A.shape
    if A.size:
        form, size, depth = (_TRANSPOSED, rows, width) if of_rows else (_PLAIN, width, rows)
        _syrk((_UPPER, form, size, depth, factor, A, width, 1.0, target, target.shape[1]))


@jit
def divide_rows(L: np.ndarray, rows: np.ndarray) -> None:
    """Overwrite each row with `inv(L) @ row`, for a lower triangle with as many rows."""
    count, size = rows.shape
    if rows.size:
        _trsm((_LEFT, _UPPER, _TRANSPOSED, _PLAIN, size, count, 1.0, L, L.shape[1], rows, size))


@jit
def factor_rows(L: np.ndarray, start: int, stop: int) -> bool:
    """Continue a Cholesky factor in place: rows before `start` are factored already.

    Returns whether the matrix was positive definite.
    """
    lead, count = L.shape[1], stop - start
    if count == 0:
        return True
    new, corner = L[start], L[start, start:]
    if start:
        _trsm((_LEFT, _UPPER, _TRANSPOSED, _PLAIN, start, count, 1.0, L, lead, new, lead))
        _syrk((_UPPER, _TRANSPOSED, count, start, -1.0, new, lead, 1.0, corner, lead))
    failure = np.zeros(1, np.int32)
    _potrf((_UPPER, count, corner, lead, failure))
    return failure[0] == 0
