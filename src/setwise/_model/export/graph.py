"""A small builder of ONNX graphs, in which tensors take Python's arithmetic."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 21
F32, F64, I64 = np.float32, np.float64, np.int64


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Collects nodes and constants."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._small: dict[tuple[str, tuple[int, ...], bytes], Value] = {}

    def input(self, name: str, dtype: Any, shape: Sequence[str | int]) -> "Value":
        self.inputs.append(helper.make_tensor_value_info(name, element_type(dtype), shape))
        return Value(self, name, dtype)

    def constant(self, array: Any, dtype: Any) -> "Value":
        """Store an array. Single numbers are shared."""
        array = np.asarray(array).astype(dtype)
        key = array.dtype.str, array.shape, array.tobytes()
        if key in self._small:
            return self._small[key]
        value = Value(self, f"c{len(self._constants)}", dtype)
        self._constants.append(numpy_helper.from_array(array, value.name))
        if array.size == 1:
            self._small[key] = value
        return value

    def node(self, kind: str, inputs: Sequence["Value"], dtype: Any, *, take: int = 0, **attributes: Any) -> "Value":
        """Add a node, and return its output number ``take``."""
        outputs = [f"t{len(self._nodes)}" + "_" * extra for extra in range(take + 1)]
        self._nodes.append(helper.make_node(kind, [value.name for value in inputs], outputs, **attributes))
        return Value(self, outputs[take], dtype)

    def finish(
        self, result: "Value", name: str, shape: Sequence[str | int], metadata: dict[str, str]
    ) -> onnx.ModelProto:
        """Return the model that computes ``result``, without the nodes and constants that it does not need."""
        needed, nodes = {result.name}, [helper.make_node("Identity", [result.name], [name])]
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        output = helper.make_tensor_value_info(name, element_type(result.dtype), shape)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "setwise", self.inputs, [output], constants)
        model = helper.make_model(
            graph, producer_name="setwise", opset_imports=[helper.make_opsetid("", OPSET)], ir_version=10
        )
        helper.set_model_props(model, metadata)
        return model


def _binary(kind: str, *, swap: bool = False, dtype: Any = None) -> Any:
    def method(self: "Value", other: Any) -> "Value":
        operands = [self, self.like(other)]
        return self.graph.node(kind, operands[::-1] if swap else operands, dtype or self.dtype)

    return method


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a `Graph`. Plain numbers and arrays beside it become constants of its type."""

    graph: Graph
    name: str
    dtype: Any

    __array_ufunc__ = None
    __add__, __sub__, __rsub__ = _binary("Add"), _binary("Sub"), _binary("Sub", swap=True)
    __mul__, __truediv__, __matmul__ = _binary("Mul"), _binary("Div"), _binary("MatMul")
    __gt__, __lt__, equals = (_binary(kind, dtype=bool) for kind in ("Greater", "Less", "Equal"))

    def like(self, other: Any) -> "Value":
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """Apply an operator to this tensor and ``others``."""
        return self.graph.node(kind, [self, *map(self.like, others)], dtype or self.dtype, **attributes)

    def indices(self, numbers: Any) -> "Value":
        return numbers if isinstance(numbers, Value) else self.graph.constant(numbers, I64)

    def cast(self, dtype: Any) -> "Value":
        return self.op("Cast", dtype=dtype, to=element_type(dtype))

    def where(self, condition: "Value", otherwise: Any) -> "Value":
        """This tensor where the condition holds, and ``otherwise`` elsewhere."""
        return self.graph.node("Where", [condition, self, self.like(otherwise)], self.dtype)

    def unless(self, condition: "Value", instead: Any) -> "Value":
        return self.like(instead).where(condition, self)

    def is_nan(self) -> "Value":
        return self.op("IsNaN", dtype=bool)

    def or_zero(self) -> "Value":
        return self.unless(self.is_nan(), 0)

    def clip(self, low: float, high: float) -> "Value":
        """Clip, keeping NaN."""
        return self.unless(self < low, low).unless(self > high, high)

    def rows(self, chosen: Any) -> "Value":
        return self.op("Gather", self.indices(chosen), axis=0)

    def columns(self, chosen: Any) -> "Value":
        return self.op("Gather", self.indices(chosen), axis=1)

    def unsqueeze(self, axis: int) -> "Value":
        return self.op("Unsqueeze", self.indices([axis]))

    def reshape(self, *shape: int) -> "Value":
        """Reshape, keeping the first axis."""
        return self.op("Reshape", concat([self.length(), self.indices(shape)], 0), allowzero=1)

    def total(self, axis: int, *, keep: bool = False) -> "Value":
        return self.op("ReduceSum", self.indices([axis]), keepdims=int(keep))

    def length(self) -> "Value":
        """The size of the first axis, with shape (1,)."""
        return self.op("Shape", dtype=I64, end=1)

    def filled(self, value: float, dtype: Any) -> "Value":
        """A tensor whose shape is this one."""
        return self.op("ConstantOfShape", dtype=dtype, value=numpy_helper.from_array(np.array([value], dtype)))


def concat(parts: Sequence[Value], axis: int = 1) -> Value:
    return parts[0] if len(parts) == 1 else parts[0].op("Concat", *parts[1:], axis=axis)


@dataclass(frozen=True)
class Segments:
    """Rows grouped by ``index`` into ``count`` segments."""

    index: Value
    count: Value

    def reduce(self, rows: Value, width: int, how: str = "add", start: float = 0.0) -> Value:
        """Reduce each segment's rows.

        ScatterND would be the natural operator, but ONNX Runtime runs its updates on several threads without locks, and
        loses some of them. ScatterElements is safe.
        """
        blank = concat([self.count, self.count.indices([width])], 0).filled(start, rows.dtype)
        places = self.index.unsqueeze(1).op("Expand", rows.op("Shape", dtype=I64))
        return blank.op("ScatterElements", places, rows, axis=0, reduction=how)

    def spread(self, per_segment: Value) -> Value:
        """Give each row its segment's value."""
        return per_segment.rows(self.index)
