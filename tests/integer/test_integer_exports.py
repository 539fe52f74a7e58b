import ctypes
import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from integer_twin import HOSTILE, POSED, fitted, integers, network_of
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from problems import quick_fit

from setwise import load, read_sets
from setwise._model.export import c, fixed
from setwise._model.export.compiler import find_compiler
from setwise._model.export.shipped import Shipped
from setwise.errors import FormatError, InputError, LimitError, SetwiseError
from setwise.quantized import equal, shrink

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
needs_compiler = pytest.mark.skipif(not find_compiler(), reason="no C compiler")

STORED = Path(__file__).parent / "stored"
SIZE = 12


class Quant(OpRun):
    """QONNX's quantizer, from its specification."""

    op_domain = "qonnx.custom_op.general"

    def _run(self, x, scale, zero, bits, signed=None, narrow=None, rounding_mode=None):
        assert rounding_mode == "FLOOR" and zero == 0
        low, high = (narrow - 2 ** (bits - 1), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1 - narrow)
        return (np.floor(np.clip(x / scale, low, high)) * scale,)


def run_graph(graph, vectors):
    """What stands in the padding must not matter."""
    evaluator, inputs = ReferenceEvaluator(graph, new_ops=[Quant]), np.where(vectors["mask"], vectors["inputs"], 2)
    feeds = ({"inputs": x[None], "mask": mask[None]} for x, mask in zip(inputs, vectors["mask"], strict=True))
    return np.vstack([evaluator.run(None, feed)[0] for feed in feeds])


def compiled(path):
    """Return a caller of the file's functions. It is linked with no library, not even C's own."""
    flags = "-std=c99 -pedantic -Wall -Wextra -Werror -O2 -ffreestanding -fno-stack-protector -nostdlib -shared -fPIC"
    subprocess.run([*find_compiler(), *flags.split(), path, "-o", path.with_suffix(".so")], check=True)
    library = ctypes.CDLL(str(path.with_suffix(".so")))

    def call(name, values, outputs, rows=None):
        values = np.ascontiguousarray(values)
        return getattr(library, name)(values.ctypes, len(values) if rows is None else rows, outputs.ctypes)

    return call


@needs_compiler
@pytest.mark.parametrize("name", POSED)
def test_c_gives_the_twins_integers_and_the_predictions(name, tmp_path):
    model, path = fitted(name)[0], tmp_path / "model.c"
    assert model.export(path, max_size=SIZE).checked_with
    call, sets = compiled(path), Shipped.of(model._fitted, SIZE).trials()[::5]
    expected = (model.predict_proba if len(model.classes_) else model.predict)(sets).reshape(len(sets), -1)
    for k, whole in enumerate(integers(network_of(model), sets)):
        values, got, outputs = sets[[k]].values, np.zeros(len(whole), np.int32), np.zeros(expected.shape[1])
        assert call("setwise_integers", values, got) == call("setwise_predict", values, outputs) == 0
        assert got.tolist() == whole and outputs == pytest.approx(expected[k], rel=1e-9, abs=1e-12)


@needs_compiler
def test_c_refuses_too_many_rows_saturates_at_infinity_and_keeps_names_as_text(tmp_path):
    fitted()[0].export(path := tmp_path / "model.c", max_size=SIZE)
    call, outputs, far = compiled(path), np.full(2, -1.0), np.zeros(2)
    assert [call("setwise_predict", np.ones((SIZE + 1, 3)), outputs, rows) for rows in (SIZE + 1, -1)] == [1, 2]
    assert outputs.tolist() == [-1, -1]
    call("setwise_predict", [[np.inf, -np.inf, 0]], outputs), call("setwise_predict", [[1e9, -1e9, 0]], far)
    assert outputs.tolist() == far.tolist() and far.sum() == pytest.approx(1)
    (line,) = (line for line in path.read_text("ascii").splitlines() if "mass" in line)
    assert json.loads(line[line.index('"') :]) == HOSTILE


@needs_compiler
def test_c_does_not_compile_where_missing_values_would_be_assumed_away(tmp_path):
    fitted()[0].export(path := tmp_path / "model.c", max_size=SIZE)
    done = subprocess.run([*find_compiler(), "-ffast-math", "-fsyntax-only", path], capture_output=True, text=True)
    assert done.returncode and "-fno-finite-math-only" in done.stderr


@needs_compiler
@pytest.mark.parametrize(("old", "new"), [("sum = bias[j]", "sum = bias[j] + 1"), ("sum = bias[j]", "sum = INT32_MAX")])
def test_a_c_file_that_differs_or_overflows_is_not_written(old, new, tmp_path, monkeypatch):
    monkeypatch.setattr(c, "c_source", lambda shipped, source=c.c_source: source(shipped).replace(old, new))
    with pytest.raises(SetwiseError, match="failed under" if "MAX" in new else "differs from predict"):
        fitted()[0].export(tmp_path / "model.c")
    assert not list(tmp_path.iterdir())


def test_without_a_compiler_the_file_is_written_and_said_to_be_unchecked(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", str(tmp_path / "absent"))
    outcome = cli("export", STORED / "integer.setwise", "-o", tmp_path / "model.c", "--max-size", 4)
    assert "No working C compiler" in outcome.out and "which this file refuses" in outcome.out
    assert "#define SETWISE_MAX_SIZE 4\n" in (tmp_path / "model.c").read_text()


@pytest.mark.parametrize("name", ["two", "amounts"])
def test_qonnx_gives_the_twins_integers_in_operators_that_hls4ml_parses(name, tmp_path):
    model, path = fitted(name)[0], tmp_path / "model.onnx"
    last = model.export(path, max_size=SIZE).layers[-1]["accumulator"]
    graph, sets = onnx.load(path), Shipped.of(model._fitted, SIZE).trials()[::9]
    assert {node.op_type for node in graph.graph.node} == {"Quant", "Conv", "Relu", "Mul", "Flatten", "MatMul", "Add"}
    assert all(dim.dim_value for value in graph.graph.input for dim in value.type.tensor_type.shape.dim)
    bits, whole = map(int, last.removeprefix("fixed<").removesuffix(">").split(","))
    got = run_graph(graph, model.test_vectors(sets, max_size=SIZE))
    assert (got * 2.0 ** (bits - whole)).tolist() == integers(network_of(model), sets)
    link = json.loads(next(entry.value for entry in graph.metadata_props if entry.key == "link"))
    linked = got * np.array(link["gain"]) + link["offset"]
    if link["function"] == "softmax":
        assert np.exp(linked) / np.exp(linked).sum(1, keepdims=True) == pytest.approx(model.predict_proba(sets))
    else:
        assert np.where(link["never_negative"], np.maximum(linked, 0), linked) == pytest.approx(model.predict(sets))
    with pytest.raises(FormatError, match="QONNX, for FPGA tools"):
        load(path)


def test_a_graph_that_differs_is_not_written(tmp_path, monkeypatch):
    def off(shipped, build=fixed.fixed_graph):
        last = shipped.stages[-1]
        wrong = replace(last, layer=replace(last.layer, bias=last.layer.bias + 1))
        return build(replace(shipped, stages=[*shipped.stages[:-1], wrong]))

    monkeypatch.setattr(fixed, "fixed_graph", off)
    with pytest.raises(SetwiseError, match="differs from predict"):
        fitted()[0].export(tmp_path / "model.onnx", max_size=SIZE)
    assert not list(tmp_path.iterdir())


def test_no_set_is_cut_short_and_float_models_are_refused(tmp_path):
    model, sets = fitted()
    with pytest.raises(LimitError, match="12 rows, and max_size is 11"):
        model.test_vectors(sets, max_size=11)
    with pytest.raises(InputError, match="max_size"):
        model.export(tmp_path / "model.c", max_size=0)
    with pytest.raises(InputError, match="Fit with --integer"):
        quick_fit(sets, "linear").model_.export(tmp_path / "model.c")


def with_weights(model, part, index, change):
    network = network_of(model)
    layers = list(getattr(network, part))
    weight, bias = layers[index].weight.copy(), layers[index].bias.copy()
    change(weight, bias)
    layers[index] = replace(layers[index], weight=weight, bias=bias)
    return replace(model, _parts=(replace(model._parts[0], members=(replace(network, **{part: tuple(layers)}),)),))


def test_shrink_removes_planted_neurons_and_the_graph_still_gives_the_integers(tmp_path):
    def dead(weight, bias):
        weight[0], bias[0] = 0, -1

    model, sets = fitted()
    for place in (("rows", 0), ("rows", 1), ("head", 0)):
        model = with_weights(model, *place, dead)
    model.export(path := tmp_path / "model.onnx", max_size=SIZE)
    result, vectors = shrink(path, output=tmp_path / "small.onnx"), model.test_vectors(sets[:30], max_size=SIZE)
    assert result.neurons_after <= result.neurons_before - 3
    onnx.checker.check_model(small := onnx.load(tmp_path / "small.onnx"), full_check=True)
    assert np.array_equal(run_graph(small, vectors), vectors["outputs"])
    assert equal(path, tmp_path / "small.onnx", certificate=result.certificate).verdict == "equal"
    assert equal(path, tmp_path / "small.onnx").verdict == "equal"


def test_neurons_that_cannot_be_merged_across_the_rounded_sum_are_kept(tmp_path):
    def constants(weight, bias):
        weight[:2], bias[:2] = 0, np.array([3, 7]) << network_of(fitted()[0]).rows[1].shift

    model = with_weights(fitted()[0], "rows", 1, constants)
    model.export(tmp_path / "model.onnx", max_size=SIZE)
    vectors = model.test_vectors(fitted()[1][:30], max_size=SIZE)
    assert np.array_equal(run_graph(shrink(tmp_path / "model.onnx").model, vectors), vectors["outputs"])


def test_equal_gives_an_input_on_which_two_graphs_differ(tmp_path):
    paths = tmp_path / "a.onnx", tmp_path / "b.onnx"
    fitted()[0].export(paths[0], max_size=SIZE)
    with_weights(fitted()[0], "rows", 1, lambda weight, _: np.negative(weight, weight)).export(paths[1], max_size=SIZE)
    answer = equal(*paths)
    feed = {name: np.array(value, np.float32) for name, value in answer.counterexample.items()}
    first, second = (ReferenceEvaluator(onnx.load(path), new_ops=[Quant]).run(None, feed)[0] for path in paths)
    assert answer.verdict == "different" and first != second


def test_shrink_names_the_export_that_it_can_read(tmp_path):
    for name in ("model.onnx", "model.c"):
        fitted()[0].export(tmp_path / name)
        with pytest.raises(InputError, match="--max-size"):
            shrink(tmp_path / name)


def test_stored_files_give_the_integers_that_they_gave():
    model, expected = load(STORED / "integer.setwise"), json.loads((STORED / "integers.json").read_text())
    vectors = model.test_vectors(read_sets(STORED / "sets.csv", like=model), max_size=SIZE)
    assert vectors["integers"].tolist() == expected
    assert np.array_equal(run_graph(shrink(STORED / "integer.onnx").model, vectors), vectors["outputs"])
