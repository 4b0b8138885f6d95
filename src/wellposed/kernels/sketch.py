"""A 16-bit copy of X, for correlating every column with a batch of residuals.

Columns and residuals are scaled to length `UNIT` and rounded. By Cauchy-Schwarz no partial sum
of their products overflows 32 bits, and rounding moves a cosine by at most `cosine_error(n)`.
The copy is a quarter of a float64 X, and a processor multiplies sixteen of its entries at once.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from wellposed.kernels.blas import dot
from wellposed.kernels.compiler import difference, intrinsic, jit

UNIT = 32700.0
PANEL = 16  # columns stored side by side
_BLOCK = 4  # residuals multiplied at once


def cosine_error(n: int) -> float:
    """Bound on the error of `cosines` with n samples: every entry is off by at most a half."""
    rounding = 0.5 * n**0.5 / UNIT
    return 2 * rounding + rounding**2 + 1e-6


@jit
def _pack(even: float, odd: float) -> np.int32:
    """Two samples' values in one word."""
    return np.int32((np.int32(np.rint(even)) & 0xFFFF) | (np.int32(np.rint(odd)) << 16))


@jit
def fill_sketch(
    X: np.ndarray,
    means: np.ndarray,
    factors: np.ndarray,
    by_rows: bool,
    sketch: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Round `(X - means) * factors` into `sketch[panel, pair of samples, column in panel]`."""
    (n, p), pairs = X.shape, sketch.shape[1]
    if by_rows:
        for top in range(0, pairs, 4):  # eight rows at a time stream well
            for panel in range(first, last):
                start = np.uint64(panel * PANEL)
                for pair in range(top, min(top + 4, pairs)):
                    even, odd = np.uint64(2 * pair), np.uint64(min(2 * pair + 1, n - 1))
                    words = sketch[panel, pair]
                    for k in range(min(PANEL, p - panel * PANEL)):
                        j = start + np.uint64(k)
                        a, b = difference(X[even, j], means[j]), difference(X[odd, j], means[j])
                        words[k] = _pack(a * factors[j], b * factors[j])
        return
    packed = np.zeros((PANEL, pairs), np.int32)
    halves = packed.view(np.int16)
    for panel in range(first, last):
        for k in range(min(PANEL, p - panel * PANEL)):
            j = np.uint64(panel * PANEL + k)
            for i in range(n):
                halves[k, i] = np.int32(np.rint(difference(X[i, j], means[j]) * factors[j]))
        for pair in range(pairs):
            for k in range(PANEL):
                sketch[panel, pair, k] = packed[k, pair]


@intrinsic
def _multiply_panel(
    typing_context: Any, sketch: Any, panel: Any, packed: Any, block: Any, out: Any
) -> Any:
    """Write the cosines of one block of residuals with one panel of columns.

    Spelled in portable vector IR because LLVM does not find this instruction (x86's `pmaddwd`)
    in the plain loop, which runs several times slower.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sketch, packed, out = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args[::2], values[::2])
        )
        panel, block = values[1::2]
        int32, size = ir.IntType(32), panel.type
        words, floats = ir.VectorType(int32, PANEL), ir.VectorType(ir.FloatType(), PANEL)
        panels, pairs = (builder.extract_value(sketch.shape, axis) for axis in (0, 1))

        def at(array: Any, kind: Any, row: Any, width: Any, place: Any) -> Any:
            index = builder.add(builder.mul(row, width), place)
            return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [index])

        def widen(packed: Any) -> Any:
            halves = builder.bitcast(packed, ir.VectorType(ir.IntType(16), 2 * PANEL))
            return builder.sext(halves, ir.VectorType(int32, 2 * PANEL))

        def pick(vector: Any, lanes: Any) -> Any:
            return builder.shuffle_vector(vector, vector, words(list(lanes)))

        sums = [cgutils.alloca_once_value(builder, words(None)) for _ in range(_BLOCK)]
        with cgutils.for_range(builder, pairs) as loop:
            columns = widen(builder.load(at(sketch, words, panel, pairs, loop.index), align=4))
            row = at(packed, ir.ArrayType(int32, _BLOCK), block, pairs, loop.index)
            for t, total in enumerate(sums):
                word = builder.load(builder.gep(row, [int32(0), int32(t)]))
                repeated = pick(builder.insert_element(words(None), word, int32(0)), [0] * PANEL)
                products = builder.mul(columns, widen(repeated))
                even, odd = (pick(products, range(k, 2 * PANEL, 2)) for k in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        for t, total in enumerate(sums):
            scaled = builder.fmul(
                builder.sitofp(builder.load(total), floats), floats([UNIT**-2] * PANEL)
            )
            row = builder.add(builder.mul(block, size(_BLOCK)), size(t))
            builder.store(scaled, at(out, floats, row, panels, panel), align=4)
        return context.get_dummy_value()

    return types.void(sketch, types.int64, packed, types.int64, out), generate


@jit
def pack_residuals(
    pairs: int, rows: np.ndarray, root_weights: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each `root_weights * residual`, rounded like a column, and its length."""
    count = len(residuals)
    blocks = (count + _BLOCK - 1) // _BLOCK
    packed, lengths = np.zeros((blocks, pairs, _BLOCK), np.int32), np.empty(count)
    spread = np.zeros(2 * pairs)
    for t in range(count):
        for i in range(len(rows)):
            spread[rows[i]] = root_weights[i] * residuals[t, i]
        lengths[t] = np.sqrt(dot(spread, spread, 2 * pairs))
        factor = UNIT / lengths[t] if lengths[t] > 0 else 0.0
        for i in range(pairs):
            packed[t // _BLOCK, i, t % _BLOCK] = _pack(
                spread[2 * i] * factor, spread[2 * i + 1] * factor
            )
    return packed, lengths


@jit
def cosines(sketch: np.ndarray, packed: np.ndarray, out: np.ndarray, first: int, last: int) -> None:
    """Fill these panels' columns of `out`, which has a row for every place in `packed`."""
    for panel in range(first, last):
        for block in range(len(packed)):
            _multiply_panel(sketch, panel, packed, block, out)
