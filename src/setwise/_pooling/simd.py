"""A 64-byte vector type for Numba, so that kernels can keep their running sums in registers.

Numba's loop vectoriser does not block several rows together, which is where the pair kernels get their speed. LLVM
splits these vectors into narrower ones on processors without AVX-512. Nothing here checks bounds.

Cached kernels do not notice edits to this file. Add operations, but never change what one of them means.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import models, register_model

VECTOR_BYTES = 64

# Numba supplies an intrinsic's first argument itself, which a type checker cannot know.
intrinsic: Callable[[Any], Any] = numba_intrinsic


class Vector(types.Type):
    """As many numbers of one type as fill `VECTOR_BYTES`, or a multiple of that."""

    def __init__(self, dtype: Any, multiple: int = 1) -> None:
        self.dtype = dtype
        self.lanes = multiple * VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(name=f"Vector({dtype}, {self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes))


def _address(context: Any, builder: Any, kinds: Any, arguments: Any, vector: Vector) -> Any:
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[k], kinds[k], types.intp) for k in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, indices)
    return builder.bitcast(pointer, context.get_value_type(vector).as_pointer())


def _generate_load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.return_type
    address = _address(context, builder, signature.args[-3:], arguments[-3:], kind)
    return builder.load(address, align=kind.dtype.bitwidth // 8, typ=context.get_value_type(kind))


def _generate_splat(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.return_type
    scalar = context.cast(builder, arguments[1], signature.args[1], kind.dtype)
    empty = ir.Constant(context.get_value_type(kind), ir.Undefined)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(ir.IntType(32), kind.lanes), None))


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """The vector that starts at ``array[row, column]``."""
    return Vector(array.dtype)(array, row, column), _generate_load


@intrinsic
def load_like(_: Any, vector: Any, array: Any, row: Any, column: Any) -> Any:
    """As `load`, with as many lanes as ``vector``."""
    return vector(vector, array, row, column), _generate_load


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write a vector from ``array[row, column]`` on."""
    if vector.dtype != array.dtype:
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature.args, arguments, vector)
        builder.store(arguments[3], address, align=array.dtype.bitwidth // 8)
        return context.get_dummy_value()

    return types.none(array, row, column, vector), generate


@intrinsic
def splat(_: Any, array: Any, value: Any) -> Any:
    """A vector of the array's type with ``value`` in every lane."""
    return Vector(array.dtype)(array, value), _generate_splat


@intrinsic
def splat_like(_: Any, vector: Any, value: Any) -> Any:
    """As `splat`, with as many lanes as ``vector``."""
    return vector(vector, value), _generate_splat


@intrinsic
def widest_zero(_: Any) -> Any:
    """A float32 zero and its number of lanes: the widest vector of which seven fit in the processor's registers."""
    asked = vars(config)["CPU_FEATURES"]
    features = get_host_cpu_features() if asked is None else asked
    kind = Vector(types.float32, 4 if "+avx512f" in features else 1)
    pair = types.Tuple([kind, types.intp])

    def generate(context: Any, builder: Any, _signature: Any, _arguments: Any) -> Any:
        zero = ir.Constant(context.get_value_type(kind), None)
        return context.make_tuple(builder, pair, [zero, context.get_constant(types.intp, kind.lanes)])

    return pair(), generate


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
