"""Eight float32 numbers in one register, for products whose short loops LLVM vectorizes badly."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from wellposed.kernels.compiler import intrinsic

LANES = 8
_VECTOR, _INDICES = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, values[1:3])
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(typing_context: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + LANES]`, of a row-major float32 matrix."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _lanes(matrix, types.intp, types.intp), generate


@intrinsic
def store(typing_context: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, _lanes), generate


@intrinsic
def repeated(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INDICES(None))

    return _lanes(types.float32), generate


@intrinsic
def add_product(typing_context: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + a * b`, in this order."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(*values[1:], flags=["contract"])
        return builder.fadd(values[0], product, flags=["contract"])

    return _lanes(_lanes, _lanes, _lanes), generate


@intrinsic
def four_totals(typing_context: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each one's lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def neighbours(left: Any, right: Any) -> Any:  # x86's `haddps`
            evens = [0, 2, 8, 10, 4, 6, 12, 14]
            sides = (_INDICES([lane + odd for lane in evens]) for odd in (0, 1))
            halves = [builder.shuffle_vector(left, right, side) for side in sides]
            return builder.fadd(*halves, flags=["nsz"])

        sums = neighbours(neighbours(*values[:2]), neighbours(*values[2:]))
        swapped = builder.shuffle_vector(sums, sums, _INDICES([4, 5, 6, 7, 0, 1, 2, 3]))
        sums = builder.fadd(sums, swapped, flags=["nsz"])
        totals = [builder.extract_element(sums, ir.IntType(32)(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.float32, 4)(_lanes, _lanes, _lanes, _lanes), generate
