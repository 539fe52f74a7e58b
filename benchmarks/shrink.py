"""Shrink other people's networks, beside onnxslim: python benchmarks/shrink.py FOLDER.

Each ONNX file in the folder is read, shrunk and proven equal. What setwise reads from a file, and the shrunk file, are
compared with ONNX Runtime, or with QONNX's own executor. A file that `CASES` does not name is shrunk without a box.
"""

import argparse
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import onnxslim
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

from setwise._render.terminal import print_table
from setwise.quantized import equal, shrink
from setwise.quantized._shrink.graph import Graph
from setwise.quantized._shrink.net import exact
from setwise.quantized._shrink.reader import read_net

ACAS_FULL = "-0.32842288:0.67985777,-0.50000006:0.50000006,-0.50000006:0.50000006,-0.5:0.5,-0.5:0.5"
ACAS_PROPERTY_3 = "-0.303531156:-0.298552812,-0.009549297:0.009549297,0.493380324:0.5,0.3:0.5,0.3:0.5"
CASES = {  # The box's name, the box, and the least number of neurons to remove.
    "acasxu_1_1": [("full", ACAS_FULL, 1), ("property 3", ACAS_PROPERTY_3, 129)],
    "hls4ml_three_layer_keras": [("-3:3", "-3:3", 0)],
    "marabou_fc1": [("-10:10", "-10:10", 0)],
    "mnist2x10": [("0:1", "0:1", 0)],
    "qkeras_jettagging": [("none", None, 2)],
    "unsw_nb15_w2a2": [("-1:1", "-1:1", 127)],
}
SECONDS, TOLERANCE = 60, 1e-4


def execute(path, rows):
    """Return the outputs for each row, and the values that the last dense layer passes to its own operators."""
    model = onnx.load(path)
    graph, net = Graph(model), read_net(model)
    name, output = graph.inputs[0].name, graph.outputs[0]
    inner = net.layers[net.exits[0]].terms[0].place.tensor
    feeds = [{name: row.reshape([size or 1 for size in graph.shape(name)])} for row in rows]
    if any(node.domain for node in model.graph.node):
        wrapped = ModelWrapper(model, fix_missing_initializer_valueinfo=True)
        for node in wrapped.graph.node:  # QONNX knows its operators by their present domain only.
            node.domain = node.domain and "qonnx.custom_op.general"
        wrapped.model.opset_import.add(domain="qonnx.custom_op.general", version=1)
        wrapped = wrapped.transform(InferShapes())
        found = [execute_onnx(wrapped, feed, return_full_exec_context=True) for feed in feeds]
        results = [(each[output], each[inner]) for each in found]
    else:
        model.graph.output.add(name=inner)
        session = onnxruntime.InferenceSession(model.SerializeToString())
        results = [session.run([output, inner], feed) for feed in feeds]
    return [np.array([result[k].ravel() for result in results]) for k in (0, 1)]


def evaluate(path, rows):
    """Return the outputs of the network as setwise reads it."""
    net = read_net(onnx.load(path))
    values = net.enclose({0: exact(rows)})[net.exits[0]][0].astype(float)
    if net.softmax:
        values = np.exp(values - values.max(axis=1, keepdims=True))
        values /= values.sum(axis=1, keepdims=True)
    return values


def distance(a, b):
    return float(abs(a - b).max() / max(1, abs(a).max()))


def neurons(model):
    net = read_net(model)
    return sum(net.layers[index].width for index in net.hidden())


def measure(path, box, target, samples, folder):
    small, proof = folder / "small.onnx", folder / "proof"
    start = time.perf_counter()
    result = shrink(path, output=small, box=box, certificate=proof)
    seconds = time.perf_counter() - start
    verdict = equal(path, small, certificate=proof)
    width = read_net(onnx.load(path)).layers[0].width
    low, high = np.array(result.box or [[-3, 3]] * width).T
    rows = np.random.default_rng(0).uniform(low, high, (samples, width)).astype(np.float32)
    if ModelWrapper(str(path)).get_tensor_datatype(onnx.load(path).graph.input[0].name).name == "BIPOLAR":
        rows = np.sign(rows)  # QONNX's executor refuses other values there.
    before, after = execute(path, rows), execute(small, rows)
    read = max(distance(before[0], evaluate(path, rows)), distance(after[0], evaluate(small, rows)))
    kept = max(map(distance, before, after))
    slimmed = result.neurons_before - neurons(onnxslim.slim(onnx.load(path)))
    removed = result.neurons_before - result.neurons_after
    met = bool(verdict) and removed >= target and seconds < SECONDS and max(read, kept) < TOLERANCE
    figures = [result.neurons_before, removed, result.removed.get("folded", 0), target, slimmed, f"{seconds:.1f}"]
    sizes = [f"{result.bytes_before:,}", f"{result.bytes_after:,}"]
    return [verdict.verdict, *figures, *sizes, f"{read:.0e}", f"{kept:.0e}", "yes" if met else "NO"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A folder of ONNX networks.")
    parser.add_argument("--quick", action="store_true", help="Compare on 4 inputs, not 32.")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.onnx"))
    if not paths:
        parser.error(f"There is no ONNX file in '{options.folder}'.")
    warnings.filterwarnings("ignore", module="qonnx")
    onnxruntime.set_default_logger_severity(3)
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            [path.stem, name, *measure(path, box, target, 4 if options.quick else 32, Path(folder))]
            for path in paths
            for name, box, target in CASES.get(path.stem, [("none", None, 0)])
        ]
    header = ["network", "box", "verdict", "neurons", "removed", "by folding", "target", "onnxslim", f"s (< {SECONDS})"]
    print_table([*header, "bytes", "after", "read", "kept", "met"], rows, left=3)
    print("read: exact evaluation against the runtime, on both files. kept: the runtime, before against after.")
    print(f"Both are relative, and must be below {TOLERANCE:g}.")
    sys.exit(any(row[-1] == "NO" for row in rows))


if __name__ == "__main__":
    main()
