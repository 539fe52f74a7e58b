"""A builder of ONNX graphs whose tensors take NumPy's functions, so that running NumPy code on them records it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper, numpy_helper

_OPSETS = {"": 21, "ai.onnx.ml": 4}


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Collects nodes and constants. A node that was added before is not added again."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._known: dict[Any, str] = {}

    def input(self, name: str, dtype: Any, shape: Sequence[Any]) -> "Tensor":
        self.inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), shape))
        return Tensor(self, name, np.zeros((1, *shape[1:]), dtype))

    def constant(self, array: Any, dtype: Any) -> "Tensor":
        """Store an array. Equal ones are shared, except the float32 weights that ``shrink`` may rewrite."""
        array = np.asarray(array).astype(dtype)
        private = array.size > 1 and array.dtype not in (np.float64, np.int64, bool)
        key = len(self._constants) if private else (array.dtype.str, array.shape, array.tobytes())
        if key not in self._known:
            self._known[key] = f"c{len(self._constants)}"
            self._constants.append(numpy_helper.from_array(array, self._known[key]))
        return Tensor(self, self._known[key], array)

    def node(
        self, kind: str, inputs: Sequence["Tensor"], example: Any, *, output: int = 0, **settings: Any
    ) -> "Tensor":
        """Add a node, and return one of its outputs, whose type and shape are those of ``example``."""
        node = helper.make_node(kind, [value.name for value in inputs], [], **settings)
        if (key := (node.SerializeToString(), output)) not in self._known:
            node.output.extend(f"t{len(self._nodes)}" + "_" * extra for extra in range(output + 1))
            self._known[key] = node.output[output]
            self._nodes.append(node)
        return Tensor(self, self._known[key], np.asarray(example))

    def finish(self, result: "Tensor", name: str, shape: Sequence[Any], metadata: dict[str, str]) -> onnx.ModelProto:
        """Return the model that computes ``result``, without the nodes and constants that it does not need."""
        needed, nodes = {result.name}, [helper.make_node("Identity", [result.name], [name])]
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        output = helper.make_tensor_value_info(name, _element_type(result.dtype), shape)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "setwise", self.inputs, [output], constants)
        opsets = [helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted({node.domain for node in nodes})]
        model = helper.make_model(graph, producer_name="setwise", opset_imports=opsets, ir_version=10)
        helper.set_model_props(model, metadata)
        return model


class Tensor(NDArrayOperatorsMixin):
    """A value in a `Graph`. ``example`` has its type and its shape, except that an unknown length is 1."""

    def __init__(self, graph: Graph, name: str, example: np.ndarray) -> None:
        self.graph, self.name, self.example, self.dtype = graph, name, example, example.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """The length of the first axis, as a tensor, and then the others."""
        return self.graph.node("Shape", [self], [0], end=1).op("Squeeze", example=0), *self.example.shape[1:]

    def like(self, other: Any, dtype: Any = None) -> "Tensor":
        """Return ``other`` as a tensor of this graph, by default of this one's type."""
        dtype = self.dtype if dtype is None else dtype
        return other.astype(dtype) if isinstance(other, Tensor) else self.graph.constant(other, dtype)

    def op(self, kind: str, *others: Any, example: Any = None, **settings: Any) -> "Tensor":
        """Apply an ONNX operator. Without an ``example``, the result has this tensor's type and shape."""
        inputs = [self, *(other if isinstance(other, Tensor) else self.like(other) for other in others)]
        return self.graph.node(kind, inputs, self.example if example is None else example, **settings)

    def astype(self, dtype: Any) -> "Tensor":
        same = self.dtype == dtype
        return self if same else self.op("Cast", example=self._blank(dtype=dtype), to=_element_type(dtype))

    def reshape(self, *shape: int) -> "Tensor":
        """Reshape to a ``shape`` that starts with -1."""
        return self.op("Reshape", self.like(shape, np.int64), example=self._blank((1, *shape[1:])))

    def __getitem__(self, key: Any) -> "Tensor":
        """Index one axis: the first by a tensor of indices or a mask, or a later one by anything, None included."""
        shape, (*whole, index) = self.example.shape, key if isinstance(key, tuple) else (key,)
        axis = len(whole)
        if index is None:
            return self.op("Unsqueeze", self.like([axis], np.int64), example=np.expand_dims(self.example, axis))
        if isinstance(index, Tensor) and index.dtype == bool:
            return self.op("Compress", index, axis=0)
        if not isinstance(index, Tensor):
            index = self.like(np.arange(shape[axis])[index] if isinstance(index, slice) else index, np.int64)
        example = self._blank((*shape[:axis], *index.example.shape, *shape[axis + 1 :]))
        return self.op("Gather", index, example=example, axis=axis)

    def __bool__(self) -> bool:
        raise TypeError("Code that is exported may not branch on a value. Use np.where.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> "Tensor":
        examples = [_example(operand) for operand in operands]
        with np.errstate(all="ignore"):
            result = ufunc(*examples)
        dtype = np.result_type(*examples) if result.dtype == bool else result.dtype
        first, *others = (self.like(operand, dtype) for operand in operands)
        form = _UFUNCS[ufunc.__name__]
        return first.op(form, *others, example=result) if isinstance(form, str) else form(first, *others)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Mapping[str, Any]) -> Any:
        return getattr(self, f"_{function.__name__}")(*arguments, **keywords)

    def scatter(self, index: "Tensor", count: "Tensor", how: str, start: float) -> "Tensor":
        """Reduce rows with ScatterElements.

        ScatterND would be the natural operator, but ONNX Runtime runs its updates on several threads without locks, and
        loses some of them.
        """
        shape = count.reshape(-1).op("Concat", self.example.shape[1:], axis=0)
        value = numpy_helper.from_array(np.array([start], self.dtype))
        blank = shape.op("ConstantOfShape", example=self.example, value=value)
        places = index[:, None].op("Expand", self.op("Shape", example=[0]))
        return blank.op("ScatterElements", places, self, axis=0, reduction=how)

    def on_grid(self, weights: np.ndarray, step: float, bits: int) -> "Tensor":
        kind = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4 if bits <= 4 else onnx.TensorProto.INT8)
        whole = self.like(np.round(weights / step), kind)
        return whole.op("DequantizeLinear", self.like(step, np.float32), example=weights.astype(np.float32))

    def arange(self) -> "Tensor":
        return self.like(0).op("Range", self, 1, example=[0])

    def lookup(self, known: np.ndarray) -> "Tensor":
        keys, places = numpy_helper.from_array(known), numpy_helper.from_array(np.arange(len(known)))
        absent = numpy_helper.from_array(np.array([-1]))
        return self.op(
            "LabelEncoder", domain="ai.onnx.ml", keys_tensor=keys, values_tensor=places, default_tensor=absent
        )

    def _blank(self, shape: Any = None, dtype: Any = None) -> np.ndarray:
        return np.zeros(self.example.shape if shape is None else shape, dtype or self.dtype)

    def _where(self, condition: Any, chosen: Any, otherwise: Any) -> "Tensor":
        result = np.where(_example(condition), _example(chosen), _example(otherwise))
        sides = (self.like(side, result.dtype) for side in (chosen, otherwise))
        return self.like(condition, bool).op("Where", *sides, example=result)

    def _concatenate(self, parts: Sequence[Any], axis: int = 0, dtype: Any = None) -> "Tensor":
        """Parts without columns are left out, which spares ONNX Runtime every operator that made them."""
        result = np.concatenate([_example(part) for part in parts], axis, dtype=dtype, casting="unsafe")
        first, *others = [self.like(part, result.dtype) for part in parts if _example(part).size] or [self]
        return first.op("Concat", *others, example=result if axis else result[:1], axis=axis) if others else first

    def _hstack(self, parts: Sequence[Any], dtype: Any = None) -> "Tensor":
        return self._concatenate(parts, 1, dtype)

    def _clip(self, values: Any, low: Any, high: Any) -> "Tensor":
        return self._where(values < low, low, self._where(values > high, high, values))

    def _sum(self, values: "Tensor", axis: int, keepdims: bool = False) -> "Tensor":
        example = values.example.sum(axis, keepdims=keepdims)
        return values.op("ReduceSum", self.like([axis], np.int64), example=example, keepdims=int(keepdims))

    def _max(self, values: "Tensor", axis: int, keepdims: bool = False) -> "Tensor":
        example = values.example.max(axis, keepdims=keepdims)
        return values.op("ReduceMax", self.like([axis], np.int64), example=example, keepdims=int(keepdims))

    def _swapaxes(self, values: "Tensor", first: int, second: int) -> "Tensor":
        order = list(range(values.example.ndim))
        order[first], order[second] = second, first
        return values.op("Transpose", example=values.example.swapaxes(first, second), perm=order)

    def _cumsum(self, values: "Tensor") -> "Tensor":
        return values.op("CumSum", self.like(0, np.int64))

    def _unique(self, values: "Tensor", return_inverse: bool) -> tuple["Tensor", "Tensor"]:
        return values.op("Unique"), self.graph.node("Unique", [values], [0], output=2)


def _example(value: Any) -> Any:
    return value.example if isinstance(value, Tensor) else value


def _floor(x: Tensor) -> Any:
    return np.rint(x) - (np.rint(x) > x)


# An operator's name, or a formula where ONNX Runtime has none in double precision.
_UFUNCS: dict[str, str | Callable[..., Any]] = {
    **{"add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "matmul": "MatMul", "negative": "Neg"},
    **{"greater": "Greater", "less": "Less", "greater_equal": "GreaterOrEqual", "less_equal": "LessOrEqual"},
    **{"equal": "Equal", "isnan": "IsNaN", "invert": "Not", "bitwise_and": "And", "bitwise_or": "Or"},
    **{"absolute": "Abs", "sign": "Sign", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sin": "Sin", "rint": "Round"},
    **{"maximum": "Max", "minimum": "Min", "remainder": "Mod", "floor": _floor},
    "floor_divide": lambda x, y: (x - x % y).op("Div", y),
    "cos": lambda x: np.sin(x + np.pi / 2),
    "log1p": lambda x: np.log(x + 1),
    "arcsinh": lambda x: np.sign(x) * np.log(abs(x) + np.sqrt(x * x + 1)),
}
