"""An integer model as a QONNX graph of fixed shapes, made of operators that hls4ml reads.

hls4ml's ONNX parser takes `MatMul` only on a vector, has no reduction, and does not broadcast a mask. So a layer on
rows is a convolution of width 1, the mask is spread over the neurons by another, and the sum is a depthwise
convolution with ones. Rows lie in an image of one column, since qonnx's conversion to channels last never ends on a
product of two tensors with three axes. Every constant and every input passes a `Quant`, from which hls4ml infers types.
"""

import json
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from setwise._learners.integer.formats import Fixed, Stage
from setwise._learners.integer.inputs import FRACTION, LARGEST
from setwise._model.export.shipped import Shipped
from setwise._sets import Sets
from setwise._shrink.graph import QONNX_DOMAINS
from setwise._shrink.standard import without_qonnx
from setwise.errors import SetwiseError

FORMAT_VERSION = 1
_BIT = Fixed(1, 0, signed=False)


def fixed_graph(shipped: Shipped) -> onnx.ModelProto:
    shipped.check_reach(24, "QONNX's float32")
    graph, size, pooled = _Graph(), shipped.max_size, False
    inputs = [_described("inputs", (1, len(shipped.network.inputs), size, 1)), _described("mask", (1, 1, size, 1))]
    x = graph.quantized("inputs", "levels", shipped.stages[0].reads, (1, len(shipped.network.inputs), size, 1))
    for stage in shipped.stages:
        name, shape = stage.name.replace(" ", "_"), (1, stage.width) if pooled else (1, stage.width, size, 1)
        if stage.layer is None:
            x, shape, pooled = graph.masked_sum(x, stage.width, size), (1, stage.width), True
        else:
            x = graph.layer(x, name, stage, shape)
        if stage.gives:
            x = x if stage.layer is None else graph.node("Relu", [x], f"{name}_relu", shape)
            x = graph.quantized(x, f"{name}_activations", stage.gives, shape)
    output = graph.shapes.pop()
    output.name = graph.nodes[-1].output[0] = "outputs"
    whole = helper.make_graph(graph.nodes, "setwise", inputs, [output], graph.constants, value_info=graph.shapes)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid(QONNX_DOMAINS[0], 1)]
    model = helper.make_model(whole, producer_name="setwise", opset_imports=opsets, ir_version=8)
    helper.set_model_props(model, {key: json.dumps(value) for key, value in _metadata(shipped).items()})
    onnx.checker.check_model(model)
    return model


def check_graph(shipped: Shipped, model: onnx.ModelProto, trials: Sets) -> None:
    """Refuse a graph that does not give the integers of `predict`, with each `Quant` spelled in standard operators."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(without_qonnx(model).SerializeToString(), options)
    vectors = shipped.test_vectors(trials)
    for inputs, mask, expected in zip(vectors["inputs"], vectors["mask"], vectors["outputs"], strict=True):
        # What stands in the padding must not matter.
        (got,) = session.run(None, {"inputs": np.where(mask, inputs, np.float32(3))[None], "mask": mask[None]})
        if (got[0] != expected).any():
            raise SetwiseError(
                "The exported graph differs from predict, so nothing was written. "
                f"Try another version of onnxruntime than {onnxruntime.__version__}, and report this as a fault."
            )


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.shapes: list[onnx.ValueInfoProto] = []

    def node(self, kind: str, inputs: list[str], name: str, shape: tuple[int, ...], **settings: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [name], f"{kind}_{name}", **settings))
        self.shapes.append(_described(name, shape))
        return name

    def stored(self, name: str, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.array(array, np.float32, order="C"), name))
        self.shapes.append(_described(name, np.shape(array)))
        return name

    def quantized(self, x: str, name: str, form: Fixed, shape: tuple[int, ...], *, narrow: bool = True) -> str:
        """hls4ml needs a copy of the three settings for every node."""
        given = {"scale": 2.0**-form.fraction, "zero": 0, "bits": form.bits}
        inputs = [x, *(self.stored(f"{name}_{key}", value) for key, value in given.items())]
        settings = {"signed": int(form.signed), "narrow": int(form.signed and narrow), "rounding_mode": "FLOOR"}
        return self.node("Quant", inputs, name, shape, domain=QONNX_DOMAINS[0], **settings)

    def constant(self, name: str, integers: np.ndarray, form: Fixed, *, narrow: bool = True) -> str:
        stored = self.stored(f"{name}_stored", integers * 2.0**-form.fraction)
        return self.quantized(stored, name, form, integers.shape, narrow=narrow)

    def convolution(self, inputs: list[str], name: str, shape: tuple[int, ...], width: int = 1, group: int = 1) -> str:
        settings = {"kernel_shape": [width, 1], "strides": [1, 1], "pads": [0] * 4, "dilations": [1, 1], "group": group}
        return self.node("Conv", inputs, name, shape, **settings)

    def layer(self, x: str, name: str, stage: Stage, shape: tuple[int, ...]) -> str:
        assert stage.layer is not None and stage.weights is not None
        on_rows, matrix = len(shape) == 4, stage.layer.weight
        weight = self.constant(f"{name}_weight", matrix[:, :, None, None] if on_rows else matrix.T, stage.weights)
        bias = self.constant(f"{name}_bias", stage.layer.bias, stage.accumulator, narrow=False)
        if on_rows:
            return self.convolution([x, weight, bias], f"{name}_sums", shape)
        return self.node(
            "Add", [self.node("MatMul", [x, weight], f"{name}_products", shape), bias], f"{name}_sums", shape
        )

    def masked_sum(self, x: str, width: int, size: int) -> str:
        shape, mask = (1, width, size, 1), self.quantized("mask", "mask_bits", _BIT, (1, 1, size, 1))
        spread = self.convolution([mask, self.constant("mask_ones", np.ones((width, 1, 1, 1)), _BIT)], "masks", shape)
        masked = self.node("Mul", [x, spread], "masked", shape)
        ones = self.constant("sum_ones", np.ones((width, 1, size, 1)), _BIT)
        return self.node(
            "Flatten", [self.convolution([masked, ones], "sums", (1, width, 1, 1), size, width)], "sum", shape[:2]
        )


def _described(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def _metadata(shipped: Shipped) -> dict[str, Any]:
    model, link, inputs = shipped.model, shipped.link, []
    for each in shipped.network.inputs:
        column, how = model.preprocessing.main.columns[each.column], each.describe()
        inputs.append(
            {"column": column.name, **how} | ({"category": column.categories[how["code"]]} if "code" in how else {})
        )
    gain = link.gain * 2.0 ** shipped.stages[-1].accumulator.fraction
    return {
        "kind": "integer network",
        "format_version": FORMAT_VERSION,
        "max_size": shipped.max_size,
        "inputs": inputs,
        "input_step": 2.0**-FRACTION,
        "largest_level": LARGEST,
        "link": {
            "gain": gain.tolist(),
            "offset": link.offset.tolist(),
            "function": shipped.function,
            "never_negative": shipped.model.task.never_negative,
        },
        "task": model.task.name,
        "targets": model.roles.target,
        "classes": model.task.labels,
    }
