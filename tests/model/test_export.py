import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from problems import mixed_frame, mixed_sets, quick_fit

from setwise import Sets, load, read_sets
from setwise._arrays.graph import Tensor
from setwise._model.export.inputs import feeds
from setwise.datasets import planted
from setwise.errors import InputError, SetwiseError
from setwise.quantized import Grid, equal, shrink

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
STORED = Path(__file__).parent / "stored"


def session_of(model, path, threads=1, precision="single"):
    model.export(path, precision=precision)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(str(path), options)


def agree(model, session, sets):
    """Run with the rows shuffled across sets, and compare with `predict` on the same float32 numbers."""
    sets = replace(sets, values=sets.values.astype(np.float32))
    is_double = session.get_outputs()[0].type == "tensor(double)"
    given = feeds(sets, model._preprocessing, np.float64 if is_double else np.float32)
    order = np.random.default_rng(0).permutation(len(sets.values))
    (got,) = session.run(None, {name: array if name == "sizes" else array[order] for name, array in given.items()})
    expected = model.predict_proba(sets) if len(model.classes_) else model.predict(sets)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize(
    ("name", "target", "positions", "options"),
    [
        ("auto", "third", None, {"members": 2}),
        ("trees", "total,third", "x,y", {"members": 2}),
        ("linear", "label", "x,y", {"members": 2}),
        ("deepsets", "total", None, {"pooling": "mean"}),
        ("deepsets", "label", None, {"bits": 2}),
        ("pairwise", "total", None, {"bits": 8}),
        ("pairwise", "total", "x,y", {}),
        ("pairwise", "total", "x,y", {"bits": 4}),
        ("attention", "label", None, {}),
        ("measure", "total", None, {"bits": 6}),
    ],
)
def test_every_model_runs_on_any_number_and_size_of_sets(name, target, positions, options, tmp_path):
    sets = mixed_sets(target, positions=positions)
    model = quick_fit(sets, name, **options).model_
    # The positions lie thousands of deviations from zero, where single precision can cross a tree's threshold.
    session = session_of(model, tmp_path / "model.onnx", precision="double" if name == "trees" else "single")
    lumped = Sets(
        sets.values, [0, 0, 2, 2, len(sets.values), len(sets.values)], weights=sets.weights, columns=sets.columns
    )
    for each in (sets, sets[[7]], lumped, lumped[[0]], sets[:0]):
        agree(model, session, each)


@pytest.mark.parametrize("columns", [["word"], ["t"], ["word", "t"]])
def test_tables_of_only_categories_or_only_set_level_columns(columns, tmp_path):
    random, owner = np.random.default_rng(0), np.repeat(np.arange(150), np.arange(150) % 5 + 1)
    frame = pl.DataFrame({"word": random.integers(50, size=len(owner)).astype(str), "t": np.sin(owner)}).select(columns)
    sets = read_sets(
        frame.with_columns(set_id=owner, target=np.cos(owner)), categorical=(set(columns) & {"word"} and "word") or None
    )
    model = quick_fit(sets, "deepsets").model_
    agree(model, session_of(model, tmp_path / "model.onnx"), sets)


def test_pooling_loses_no_row_on_several_threads(tmp_path):
    model = quick_fit(planted("mean", 100), "deepsets", pooling="mean").model_
    session = session_of(model, tmp_path / "model.onnx", threads=4)
    assert "ScatterND" not in {node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node}
    agree(model, session, planted("mean", 2, sizes=(30_000, 30_000)))


def test_pairs_stay_inside_sets(tmp_path):
    """All pairs of these 30,000 rows would take 230 GB."""
    model = quick_fit(planted("quadratic", 100), "pairwise").model_
    agree(model, session_of(model, tmp_path / "model.onnx"), planted("quadratic", 10_000, sizes=(3, 3)))


def test_a_graph_that_disagrees_is_not_written(tmp_path, monkeypatch):
    real = Tensor.op
    monkeypatch.setattr(Tensor, "op", lambda x, kind, *a, **k: real(x, "Abs" if kind == "Relu" else kind, *a, **k))
    with pytest.raises(SetwiseError, match="nothing was written"):
        quick_fit(mixed_sets(), "deepsets").model_.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_quantized_weights_lie_on_their_grids_and_are_stored_as_integers(bits, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed_frame().drop("total", "third").write_csv("data.csv")
    result = cli("fit", "data.csv", "--weight", "count", "-o", "model", "--bits", bits, "--epochs", 25, "--json").json
    assert result["scores"]["model"]["accuracy"]["value"] > 0.8 and "float" in result["scores"]
    assert result["sizes"]["deepsets"]["bytes"] < (bits + 1) / 32 * result["sizes"]["float"]["bytes"]
    (network,) = load("model")._parts[0].members
    assert set(result["sizes"]["deepsets"]["grids"]) == {
        name for name, array in network.state.items() if array.ndim == 2
    }
    for name, text in result["sizes"]["deepsets"]["grids"].items():
        grid = Grid(*map(int, text.removeprefix("Q_").split("^")))
        assert grid.size == 2**bits - 1
        assert all(Fraction(float(value)) in grid for value in np.unique(network.state[name]))
    assert cli("export", "model", "-o", "model.onnx", "--json").json["inputs"] == [
        "values",
        "set_index",
        "sizes",
        "categories",
        "weights",
    ]
    proto = onnx.load("model.onnx")
    floats = [tensor for tensor in proto.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT]
    assert all(len(tensor.dims) < 2 for tensor in floats)
    metadata = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    assert (metadata["classes"], sorted(metadata["categories"]["kind"])) == (["high", "low"], ["a", "b", "c"])
    assert metadata["columns"] == ["mass", "energy", "x", "y", "temperature"]


@pytest.mark.parametrize("bits", [None, 4])
def test_the_penalty_switches_neurons_off_and_shrink_removes_them(bits, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = planted("soft_max", 500)
    fitted = quick_fit(sets, bits=bits, sparsity=0.3, epochs=30)
    on, plain = (fitted.summary_.sizes[name]["neurons"] for name in ("deepsets", "float"))
    assert on < plain / 2 and fitted.score(sets, sets.target) > 0.9
    fitted.model_.export("model.onnx")
    result = cli("shrink", "model.onnx", "-o", "small.onnx", "--certificate", "proof", "--json").json
    assert result["neurons_before"] == 256 and result["neurons_after"] <= on
    agree(fitted.model_, onnxruntime.InferenceSession("small.onnx"), sets)
    assert cli("equal", "model.onnx", "small.onnx", "--certificate", "proof").status == 0


def with_planted_redundancy(network):
    """In the pooled layer and in the head, neuron 0 is dead and neuron 1 repeats neuron 2."""
    state = {name: array.copy() for name, array in network.state.items()}
    for name in (f"elements.{len(network.shape.hidden) - 1}", "head.0"):
        for array in (state[f"{name}.weight"], state[f"{name}.bias"]):
            array[0], array[1] = 0, array[2]
    return replace(network, state=state)


@pytest.mark.parametrize(
    ("target", "options", "blend"),
    [
        ("total", {"members": 2, "bits": 8}, False),
        ("third", {"pooling": "max"}, False),
        ("label", {}, True),
        ("label", {"model": "pairwise"}, False),
    ],
)
def test_shrink_and_equal_take_members_poolings_and_blends(target, options, blend, tmp_path):
    sets, (path, other) = mixed_sets(target), (tmp_path / "model.onnx", tmp_path / "other.onnx")
    model = quick_fit(sets, **{"model": "deepsets", "width": 8} | options).model_
    (part,) = model._parts
    baselines = [quick_fit(sets, name).model_._parts[0] for name in ("trees", "linear") if blend]

    def exported(members, path):
        parts = [replace(part, members=tuple(members)), *baselines]
        changed = replace(model, _parts=tuple(replace(each, share=1 / len(parts)) for each in parts))
        changed.export(path)
        return changed

    planted_model = exported(map(with_planted_redundancy, part.members), path)
    result = shrink(path)
    pooled = result.widths_after[len(part.members[0].shape.hidden) - 1]
    assert pooled <= 7 and result.neurons_before - result.neurons_after >= 2 * len(part.members)
    agree(planted_model, onnxruntime.InferenceSession(result.model.SerializeToString()), sets)
    assert equal(path, result.model, certificate=result.certificate)
    exported(part.members, other)
    assert equal(path, other).verdict == "different"


@pytest.mark.parametrize("name", ["pairwise", "attention", "measure", "trees", "tokens"])
def test_shrink_refuses_other_models_and_says_what_to_fit(name, tmp_path):
    quick_fit(mixed_sets("total", positions="x,y"), name, epochs=1).model_.export(tmp_path / "model.onnx")
    with pytest.raises(InputError, match=rf"The operator [\w.]+ .*{name}.*--model deepsets"):
        shrink(tmp_path / "model.onnx")


def readings(offset, step, seed=0):
    """A target that follows the spread and the maximum of a column with this offset and resolution."""
    cells = np.random.default_rng(seed).integers(40, size=(120, 3))
    target = np.sin(cells.max(1)) + np.ptp(cells, axis=1) / 10
    columns = {"set_id": np.arange(360) // 3, "reading": np.round(offset + step * cells.ravel(), 6)}
    return read_sets(pl.DataFrame(columns | {"other": np.cos(np.arange(360)), "target": np.repeat(target, 3)}))


def gap(model, path, sets, dtype=np.float32):
    (got,) = onnxruntime.InferenceSession(path).run(None, feeds(sets, model._preprocessing, dtype))
    return np.abs(got - (expected := model.predict(sets))).max() / np.ptp(expected)


@pytest.mark.parametrize("name", ["linear", "trees"])
@pytest.mark.parametrize(("offset", "step"), [(11.77, 0.13), (36.1, 0.1), (7.21, 0.01), (1990, 1)])
def test_ordinary_numbers_export_in_single_precision_and_agree_unrounded(name, offset, step, tmp_path):
    model = quick_fit(readings(offset, step), name).model_
    model.export(tmp_path / "model.onnx")
    assert max(gap(model, tmp_path / "model.onnx", readings(offset, step, seed)) for seed in (0, 1)) < 1e-3


@pytest.mark.parametrize(("name", "offset", "step"), [("linear", 1.7e9, 1), ("trees", 5.4e6, 0.01)])
def test_timestamps_and_map_coordinates_need_double_precision(name, offset, step, tmp_path):
    sets, path = readings(offset, step), tmp_path / "model.onnx"
    model = quick_fit(sets, name).model_
    with pytest.raises(InputError, match=r"Rounding 'reading' to float32 .* --precision double"):
        model.export(path)
    assert not path.exists()
    model.export(path, precision="double")
    assert gap(model, path, sets, np.float64) < 1e-6


def test_a_model_of_format_1_is_refused_in_single_precision_and_exact_in_double(tmp_path):
    """That release fitted this file as ``readings(1.7e9, 4)`` with ``--model linear --members 1``."""
    model = load(STORED / "format1-timestamps.setwise")
    with pytest.raises(InputError, match=r"Rounding 'reading' to float32 moves predictions by up to"):
        model.export(tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
    model.export(tmp_path / "model.onnx", precision="double")
    assert gap(model, tmp_path / "model.onnx", readings(1.7e9, 4), np.float64) < 1e-6


def test_a_stored_blend_of_format_2_predicts_and_exports_as_it_did(tmp_path):
    model = load(STORED / "format2-learners.setwise")
    model.export(tmp_path / "model.onnx", precision="double")
    expected = json.loads((STORED / "format2-learners.json").read_text())
    for each in (model, load(tmp_path / "model.onnx")):
        np.testing.assert_allclose(each.predict_proba(STORED / "shop.csv")[:, 1], expected, atol=1e-5)


def test_a_stored_graph_of_format_2_keeps_its_inputs_metadata_and_results(tmp_path):
    """The model beside it has dates, text, a cutoff and a further table, and must still export to the same graph."""
    stored, model = json.loads((STORED / "format2-shop.json").read_text()), load(STORED / "format2-shop.setwise")
    given = {name: np.array(cells, dtype) for name, (dtype, cells) in stored["inputs"].items()}
    sets = read_sets(stored["log"], like=model, tables={"people": stored["people"]}, cutoff="2024-03-01")
    np.testing.assert_equal(feeds(sets, model._preprocessing), given)
    model.export(tmp_path / "model.onnx")
    old, new = (onnxruntime.InferenceSession(path) for path in (STORED / "format2-shop.onnx", tmp_path / "model.onnx"))
    for predicted in (model.predict(sets), old.run(None, given)[0], new.run(None, given)[0]):
        np.testing.assert_allclose(predicted, stored["prediction"], rtol=1e-4, atol=1e-5)
    before, now = (session.get_modelmeta().custom_metadata_map for session in (old, new))
    assert (before.pop("format_version"), now["format_version"]) == ("2", "3")
    del before["setwise"]  # The stored records, which are of that format.
    now["declared"] = now["declared"].replace("the text's first 100000 characters", "the text")  # A stated limit.
    assert before.items() <= now.items()
