"""Small ONNX networks in the forms that exporters write, and ways to run them that share nothing with setwise."""

from itertools import pairwise

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

QONNX = "qonnx.custom_op.general"


class Builder:
    def __init__(self):
        self.nodes, self.tensors = [], []

    def __call__(self, operator, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.tensors.append(numpy_helper.from_array(array, f"c{len(self.tensors)}"))
        return self.tensors[-1].name

    def dense(self, x, weight, bias, style="gemm"):
        weight, bias = np.asarray(weight, float), np.asarray(bias, float)
        if style == "matmul":
            return self("Add", bias, self("MatMul", x, weight.T))
        if style == "scaled":
            return self("Gemm", x, self("Transpose", weight / 2), bias[None] * 4, alpha=2.0, beta=0.25)
        if style == "qdq":
            scales = np.full(len(weight), 0.125)
            weight = self("DequantizeLinear", np.rint(weight * 8).astype(np.int8), scales, axis=0)
        elif style == "fake":
            scale, zero = self.constant(0.125), self.constant(np.uint8(128))
            weight = self("DequantizeLinear", self("QuantizeLinear", weight, scale, zero), scale, zero)
        elif style == "qonnx":
            weight = self.quant(weight, np.full((len(weight), 1), 0.125), 8, signed=1)
        return self("Gemm", x, weight, bias, transB=1)

    def quant(self, x, scale, bits, *, signed=0, mode="ROUND"):
        return self("Quant", x, scale, 0.0, float(bits), domain=QONNX, signed=signed, narrow=0, rounding_mode=mode)

    def model(self, inputs, output, width):
        self.nodes.append(helper.make_node("Identity", [output], ["y"]))
        values = [
            helper.make_tensor_value_info(name, TensorProto.INT64 if len(shape) == 1 else TensorProto.FLOAT, shape)
            for name, shape in inputs.items()
        ]
        result = helper.make_tensor_value_info("y", TensorProto.FLOAT, ["batch", width])
        graph = helper.make_graph(self.nodes, "net", values, [result], self.tensors)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(QONNX, 1)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def mlp(layers, style="gemm", *, activation=lambda build, x: build("Relu", x), last=None):
    build, x = Builder(), "x"
    for number, (weight, bias) in enumerate(layers):
        x = build.dense(activation(build, x) if number else x, weight, bias, style)
    inputs = {"x": ["batch", len(layers[0][0][0])]}
    return build.model(inputs, build(last, x) if last else x, len(layers[-1][1]))


def rounded(build, x):
    scale, zero = build.constant(0.25), build.constant(np.uint8(0))
    return build("DequantizeLinear", build("QuantizeLinear", build("Relu", x), scale, zero), scale, zero)


def random_layers(random, *sizes, dyadic=True):
    def draw(*shape):
        return random.integers(1, 9, shape) * random.choice([-1, 1], shape) / 4 if dyadic else random.normal(size=shape)

    return [[draw(outputs, inputs), draw(outputs)] for inputs, outputs in pairwise(sizes)]


def scatter(build, zeros, column, rows, how):
    return build("ScatterElements", zeros, build("Expand", column, build("Shape", rows)), rows, reduction=how)


def deep_sets(members, style="gemm"):
    """The form that setwise exports. A member is (row layers, head weights, head bias, last layer, skip weights)."""
    build, results = Builder(), []
    x = build("Tanh", build("Where", build("IsNaN", "values"), 0.0, "values"))
    index, weights = build("Unsqueeze", "set_index", [1]), build("Reshape", build("Abs", "weights"), [-1, 1])
    counts = build("Unsqueeze", build("Max", build("Cast", "sizes", to=TensorProto.FLOAT), 1.0), [1])
    for rows, head, bias, last, skip in members:
        h = x
        for layer in rows:
            h = build("Relu", build.dense(h, *layer, style))
        zeros = build("ConstantOfShape", build("Concat", build("Shape", "sizes"), [len(rows[-1][1])], axis=0))
        total = scatter(build, zeros, index, build("Mul", h, weights), "add")
        pooled = [total, build("Div", total, counts), scatter(build, zeros, index, h, "max")]
        z = build.dense(build("Log", counts), np.ones((len(bias), 1)), bias, style)
        for tensor, weight in zip(pooled, head, strict=True):
            z = build("Add", z, build.dense(tensor, weight, 0 * bias, style))
        y = build("Add", build.dense(build("Relu", z), *last, style), build.dense(pooled[1], skip, [0], style))
        results.append(build("Sigmoid", y))
    inputs = {"values": ["rows", 2], "set_index": ["rows"], "sizes": ["batch"], "weights": ["rows", 1]}
    return build.model(inputs, build("Mean", *results), 1)


class Quant(OpRun):
    op_domain = QONNX

    def _run(self, x, scale, zero, bits, signed=None, narrow=None, rounding_mode=None):
        low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
        rule = {"ROUND": np.rint, "FLOOR": np.floor, "CEIL": np.ceil}[rounding_mode]
        return (((rule(np.clip(x / scale + zero, low, high)) - zero) * scale).astype(np.float32),)


def run(model, feed):
    feed = feed if isinstance(feed, dict) else {"x": np.asarray(feed, np.float32)}
    onnx.checker.check_model(model, full_check=True)
    if any(node.domain for node in model.graph.node):
        return ReferenceEvaluator(model, new_ops=[Quant]).run(None, feed)[0]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]
