"""A 64-byte vector type for Numba, so that kernels can keep their running sums in registers.

Numba's loop vectoriser does not block several rows together, which is where the pair kernels get their speed. LLVM
splits these vectors into narrower ones on processors without AVX-512. Nothing here checks bounds.

Cached kernels do not notice edits to this file. Add operations, but never change what one of them means.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

VECTOR_BYTES = 64

# Numba supplies an intrinsic's first argument itself, which a type checker cannot know.
intrinsic: Callable[[Any], Any] = numba_intrinsic


class Vector(types.Type):
    """As many numbers of one type as fill `VECTOR_BYTES`."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[k], signature.args[k], types.intp) for k in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kind, array, indices)
    return builder.bitcast(pointer, context.get_value_type(Vector(kind.dtype)).as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The vector that starts at ``array[row, column]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(address, align=array.dtype.bitwidth // 8, typ=context.get_value_type(Vector(array.dtype)))

    return Vector(array.dtype)(array, row, column), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from ``array[row, column]`` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, row, column, Vector(array.dtype)), generate


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Any:
    """A vector of the array's type with ``value`` in every lane."""
    kind = Vector(array.dtype)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        scalar = context.cast(builder, arguments[1], signature.args[1], kind.dtype)
        empty = ir.Constant(context.get_value_type(kind), ir.Undefined)
        first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), kind.lanes), None))

    return kind(array, value), generate


def _lanewise(operation: Callable[..., Any], *kinds: Vector) -> Any:
    return kinds[0](*kinds), lambda _context, builder, _signature, arguments: operation(builder, *arguments)


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]), a, b)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _lanewise(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]), a, b)


@intrinsic
def negate(_: Any, a: Any) -> Any:
    return _lanewise(lambda builder, a: builder.fneg(a), a)


@intrinsic
def relu(_: Any, a: Any) -> Any:
    """max(a, 0), keeping NaN."""

    def operation(builder: Any, a: Any) -> Any:
        zero = ir.Constant(a.type, None)
        return builder.select(builder.fcmp_ordered(">", zero, a), zero, a)

    return _lanewise(operation, a)


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where a > b, and ``otherwise`` in the rest."""
    return _lanewise(
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y), a, b, then, otherwise
    )


@intrinsic
def ordered(_: Any, a: Any, b: Any) -> Any:
    """The lane-wise minimum and maximum of two integer vectors."""
    pair = types.UniTuple(a, 2)

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        x, y = arguments
        low = builder.select(builder.icmp_signed("<", x, y), x, y)
        high = builder.select(builder.icmp_signed(">", x, y), x, y)
        return context.make_tuple(builder, pair, [low, high])

    return pair(a, b), generate
