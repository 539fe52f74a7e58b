"""The files that the second release wrote, each against what that release gave."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from setwise import SetRegressor, load, read_sets
from setwise._compat import folds
from setwise._estimators import fit
from setwise._model.export.compiler import find_compiler, run_compiled
from setwise._search.checkpoint import load_checkpoint
from setwise._search.ledger import Checkpoint
from setwise._search.search import search
from setwise._training import problem
from setwise.errors import SetwiseWarning
from setwise.quantized import equal

STORED = Path(__file__).parent / "stored"
SHOP = Path(__file__).parents[1] / "model" / "stored" / "shop.csv"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", ["format2.setwise", "format2.onnx", "stamped1.onnx"])
def test_models_and_graphs_predict_as_they_did(name):
    model = load(STORED / name)
    got = model.predict_proba(SHOP) if len(model.classes_) else model.predict(SHOP)
    np.testing.assert_allclose(got, EXPECTED[name], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["format2.setwise", "format2.onnx", "stamped1.onnx"])
def test_loading_imports_every_record_that_it_needs(name):
    subprocess.run([sys.executable, "-c", "import setwise, sys; setwise.load(sys.argv[1])", STORED / name], check=True)


def test_a_model_that_is_saved_again_predicts_the_same(tmp_path):
    load(STORED / "format2.setwise").save(tmp_path / "again")
    np.testing.assert_allclose(load(tmp_path / "again").predict(SHOP), EXPECTED["format2.setwise"], rtol=1e-5)


def test_an_integer_model_gives_its_integers_and_its_qonnx_graph(tmp_path):
    model = load(STORED / "integer.setwise")
    sets = read_sets(STORED / "integer.csv", like=model)
    assert model.test_vectors(sets, max_size=12)["integers"].tolist() == EXPECTED["integer"]
    model.export(tmp_path / "now.onnx", max_size=12)
    assert equal(STORED / "integer.onnx", tmp_path / "now.onnx").verdict == "equal"
    assert {each.key: each.value for each in onnx.load(STORED / "integer.onnx").metadata_props}["format_version"] == "1"


@pytest.mark.skipif(not find_compiler(), reason="no C compiler")
def test_the_c_file_gives_those_integers():
    model = load(STORED / "integer.setwise")
    sets = model._preprocessing.main.align(read_sets(STORED / "integer.csv", like=model))
    results = run_compiled(find_compiler(), (STORED / "integer.c").read_bytes(), sets)
    assert results[:, 1 : 1 + len(EXPECTED["integer"][0])].tolist() == EXPECTED["integer"]


def resumed(split, path, monkeypatch, **limits):
    """Return the finished model, and the sets that each fold trained on and held out."""
    found = []
    monkeypatch.setattr(fit, "search", lambda *given: found.append(search(*given)) or found[0])
    options = {"target": "spend", "ignore": "label,visits,item,note", "time": "day", "split": split}
    estimator = SetRegressor("deepsets", members=2, width=4, epochs=3, threads=1, verbose=False, **options, **limits)
    model = estimator.fit(SHOP, checkpoint=path).model_
    return model, [[each.train.tolist(), each.held_out.tolist()] for each in found[0].splits]


@pytest.mark.parametrize("split", ["random", "time"])
def test_a_checkpoint_resumes_on_its_folds(split, tmp_path, monkeypatch):
    path = shutil.copy(STORED / f"format2-{split}.checkpoint", tmp_path)
    done, begun = (result for job, result in load_checkpoint(path).entries if job.candidate.name == "deepsets")
    assert done.complete and begun.progress.step == 1
    model, splits = resumed(split, path, monkeypatch)
    assert model.summary.complete and splits == EXPECTED[Path(path).name]["splits"][:2]
    if split == "random":  # Forward in time, the model is trained anew on every set.
        first = model._parts[0].members[0]
        assert any(all(np.array_equal(first.state[key], old.state[key]) for key in old.state) for old in done.stages)


def dealt_otherwise(truth, n_folds, seed):
    return np.arange(len(truth.y)) % n_folds


@pytest.mark.filterwarnings("ignore:The fit reached its time limit")
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_release_that_deals_folds_otherwise_resumes_on_the_stored_ones(saved_again, tmp_path, monkeypatch):
    path = shutil.copy(STORED / "format2-random.checkpoint", tmp_path)
    if saved_again:
        assert not resumed("random", path, monkeypatch, time_limit=0)[0].summary.complete
        assert type(load_checkpoint(path)) is Checkpoint
    monkeypatch.setattr(problem, "assign_folds", dealt_otherwise)
    assert resumed("random", path, monkeypatch)[1] == EXPECTED[Path(path).name]["splits"][:2]


def test_members_whose_folds_cannot_be_recovered_are_trained_again(tmp_path, monkeypatch):
    path = shutil.copy(STORED / "format2-random.checkpoint", tmp_path)
    done = next(result for job, result in load_checkpoint(path).entries if job.candidate.name == "deepsets")
    real = folds._dealt
    monkeypatch.setattr(folds, "_dealt", lambda truth, groups, count, seed: real(truth, groups, count, 7))
    monkeypatch.setattr(problem, "assign_folds", dealt_otherwise)  # Or training again would give the same member.
    with pytest.warns(SetwiseWarning, match="trained again"):
        first = resumed("random", path, monkeypatch)[0]._parts[0].members[0]
    assert not any(all(np.array_equal(first.state[key], old.state[key]) for key in old.state) for old in done.stages)
