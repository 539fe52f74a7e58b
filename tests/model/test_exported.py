"""`load` and ``predict`` on an ONNX file."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from problems import QUICK, mixed_frame, mixed_sets, quick, quick_fit

from setwise import SetClassifier, SetRegressor, Sets, load
from setwise._model.export.inputs import MOST_PAIRED_ROWS, feeds
from setwise.errors import FormatError, InputError, LimitError, SetwiseWarning

pytestmark = pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    model, path = quick_fit(mixed_sets(), "pairwise").model_, tmp_path_factory.mktemp("exported") / "model.onnx"
    model.export(path)
    return model, path


def test_a_graph_reads_a_raw_table_and_gives_the_columns_and_scores_of_its_model(pair):
    (model, path), frame = pair, mixed_frame(seed=1).select(pl.all().reverse()).drop("total")
    graph = load(path)
    expected, got = model.predict_table(frame, threshold=0.3), graph.predict_table(frame, threshold=0.3)
    assert list(got) == list(expected) and got["set_id"].tolist() == expected["set_id"].tolist()
    np.testing.assert_allclose(graph.predict_proba(frame), model.predict_proba(frame), atol=1e-4)
    assert got["prediction"].tolist() == expected["prediction"].tolist()
    for name, scores in model.evaluate(frame).scores.items():
        assert graph.evaluate(frame).scores[name]["log_loss"].value == pytest.approx(scores["log_loss"].value, abs=1e-4)
    with pytest.warns(SetwiseWarning, match="'mass'.* far outside the range"):
        graph.predict(frame.with_columns(pl.col("mass") * 1000), force=True)


def test_dates_text_cutoffs_and_tables_are_read_without_torch_or_numba(tmp_path):
    stored = json.loads((STORED / "format2-shop.json").read_text())
    pl.DataFrame(stored["log"]).write_csv(tmp_path / "log.csv")
    pl.DataFrame(stored["people"]).write_csv(tmp_path / "people.csv")
    arguments = ["predict", str(STORED / "format2-shop.onnx"), "log.csv", "--table", "people.csv", "-o", "out.csv"]
    script = (
        "import atexit, sys; from setwise._cli import main; "
        "atexit.register(lambda: print(sorted({'torch', 'numba', 'sklearn', 'onnx'} & set(sys.modules)))); "
        f"main({[*arguments, '--cutoff', '2024-03-01']})"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0 and run.stdout.endswith("[]\n"), run
    np.testing.assert_allclose(pl.read_csv(tmp_path / "out.csv")["prediction"], stored["prediction"], atol=1e-4)


def test_a_graph_reads_the_rows_of_an_embedding(tmp_path):
    random = np.random.default_rng(0)
    sets, y = [random.normal(k % 2 / 4, 1, (3, 80)) for k in range(60)], np.arange(60) % 2
    model = SetClassifier("peaks", **QUICK).fit(sets, y).model_
    model.export(tmp_path / "wide.onnx")
    np.testing.assert_allclose(load(tmp_path / "wide.onnx").predict_proba(sets), model.predict_proba(sets), atol=1e-4)


def test_weights_that_sum_to_about_one_export_exactly(tmp_path):
    random, owner = np.random.default_rng(0), np.repeat(np.arange(300), 3)
    shares, kinds = random.dirichlet(np.ones(3), 300).round(6).ravel(), random.choice(list("abcd"), 900)
    target = np.bincount(owner, shares * (kinds == "a"))[owner]
    frame = pl.DataFrame({"set_id": owner, "kind": kinds, "share": shares, "target": target**2})
    model = SetRegressor("deepsets", weight="share", **QUICK).fit(frame).model_
    model.export(tmp_path / "shares.onnx")
    np.testing.assert_allclose(load(tmp_path / "shares.onnx").predict(frame), model.predict(frame), atol=1e-5)


def test_times_that_single_precision_would_tie_are_refused_even_where_trial_sets_barely_move(tmp_path):
    random, owner = np.random.default_rng(0), np.repeat(np.arange(200), 12)
    seconds = 1_700_000_000 + random.integers(10**7, size=len(owner))
    seconds[1::2] = seconds[::2] + random.integers(1, 60, len(owner) // 2)
    frame = pl.DataFrame({"set_id": owner, "at": seconds, "x": random.normal(owner % 2), "target": owner % 2})
    frame = frame.with_columns(at=pl.from_epoch("at"))
    model = SetClassifier(time="at", **quick("linear")).fit(frame).model_
    with pytest.raises(InputError, match=r"Rounding 'at' to float32.*--precision double"):
        model.export(tmp_path / "times.onnx")
    model.export(tmp_path / "times.onnx", precision="double")
    got = load(tmp_path / "times.onnx").predict_proba(frame)
    np.testing.assert_allclose(got, model.predict_proba(frame), atol=1e-6)


def test_a_graph_predicts_each_row_in_the_order_of_the_input(tmp_path):
    frame = mixed_frame().select("set_id", "mass", "y", target=pl.col("y") > 0).sample(fraction=1, shuffle=True, seed=0)
    model = SetClassifier(per_element=True, **quick("linear")).fit(frame).model_
    model.export(tmp_path / "rows.onnx", precision="double")
    np.testing.assert_allclose(load(tmp_path / "rows.onnx").predict_proba(frame), model.predict_proba(frame), atol=1e-6)


def test_a_graph_of_the_first_release_predicts_once_the_set_column_is_named():
    model, graph = load(STORED / "version1-weights.setwise"), load(STORED / "version1-weights.onnx")
    expected, got = (each.predict_table(STORED / "shop.csv", set=model.roles.set) for each in (model, graph))
    assert list(got) == list(expected)
    np.testing.assert_allclose(list(got.values())[-1], list(expected.values())[-1], rtol=1e-4, atol=1e-4)


def test_a_graph_of_pairs_refuses_a_set_that_is_too_large(pair):
    (model, path), sets = pair, mixed_sets()
    rows = np.resize(sets.values, (MOST_PAIRED_ROWS + 1, len(sets.columns)))
    large = Sets(rows, np.array([0, len(rows)]), columns=sets.columns)
    with pytest.raises(LimitError, match="3,001 rows.*model file"):
        load(path).predict(large)
    with pytest.raises(Exception, match="too many for a graph that lists their pairs"):
        onnxruntime.InferenceSession(path).run(None, feeds(large, model._preprocessing))


def test_what_a_graph_cannot_do_names_the_model_file(pair):
    graph, frame = load(pair[1]), mixed_frame()
    for call in (graph.explain, graph.transform, graph.export, lambda x: graph.predict_table(x, embeddings=True)):
        with pytest.raises(InputError, match="the model file that fit wrote"):
            call(frame)


def test_a_damaged_foreign_or_newer_graph_is_one_error(pair, tmp_path):
    path, proto = tmp_path / "other.onnx", onnx.load(pair[1])
    path.write_bytes(pair[1].read_bytes()[:2000])
    with pytest.raises(FormatError, match="cannot open"):
        load(path)
    entries = {entry.key: entry.value for entry in proto.metadata_props}
    cases = {
        "not a graph": {},
        "Upgrade": entries | {"format_version": "9"},
        "not a whole": entries | {"setwise": '"ab"'},
    }
    for message, changed in cases.items():
        onnx.helper.set_model_props(proto, changed)
        onnx.save(proto, path)
        with pytest.raises(FormatError, match=message):
            load(path)
    pair[0].save(path)
    assert load(path).summary.model == pair[0].summary.model
