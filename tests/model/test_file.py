import json
from pathlib import Path

import numpy as np
import pytest
from problems import mixed_sets, quick_fit

from setwise import load, read_sets
from setwise._files import load_archive, save_archive
from setwise.errors import FormatError, InputError

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model"
    quick_fit(mixed_sets(), "linear").save(path)
    return path.read_bytes()


@pytest.mark.parametrize("name", sorted(json.loads((STORED / "expected.json").read_text())))
def test_files_of_each_released_format_predict_as_they_did(name):
    model = load(STORED / name)
    sets = read_sets(STORED / "sets.csv", like=model)
    got = model.predict_proba(sets) if len(model.classes_) else model.predict(sets)
    np.testing.assert_allclose(got, json.loads((STORED / "expected.json").read_text())[name], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", sorted(json.loads((STORED / "shop.json").read_text())))
def test_the_first_releases_models_predict_export_and_save_as_they_did(name, tmp_path):
    expected = json.loads((STORED / "shop.json").read_text())[name]
    load(STORED / name).save(tmp_path / "again")
    for model in (load(STORED / name), load(tmp_path / "again")):
        got = (model.predict_proba if len(model.classes_) else model.predict)(STORED / "shop.csv")
        np.testing.assert_allclose(got, expected["predicted"], rtol=1e-5, atol=1e-5)
        export = model.export(tmp_path / "model.onnx")
        assert (list(export.inputs), export.output) == (expected["inputs"], expected["output"])


@pytest.mark.parametrize("name", sorted(json.loads((STORED / "expected.json").read_text())))
def test_files_of_each_released_format_export(name, tmp_path):
    assert load(STORED / name).export(tmp_path / "model.onnx").inputs[:3] == ("values", "set_index", "sizes")


def test_a_mutated_file_is_refused_by_name_or_means_the_same(content, tmp_path):
    random, path, sets, refused = np.random.default_rng(0), tmp_path / "mutant.setwise", mixed_sets(), 0
    path.write_bytes(content)
    expected = load(path).predict_proba(sets)
    for trial in range(400):
        data, place = bytearray(content), int(random.integers(len(content)))
        if trial % 4 == 0:
            del data[place:]
        elif trial % 4 == 1:
            data[place:place] = random.bytes(3)
        else:
            data[place if trial % 4 == 2 else place % 16] ^= 1 << random.integers(8)
        path.write_bytes(data)
        try:
            assert np.array_equal(load(path).predict_proba(sets), expected)
        except FormatError as error:
            assert "mutant.setwise" in str(error)
            refused += 1
    assert refused > 380


@pytest.mark.parametrize(
    ("kind", "version", "change", "words"),
    [
        ("model", 99, {}, "version 99.*Upgrade"),
        ("checkpoint", 1, {}, "holds a checkpoint, not a model"),
        ("model", 3, {"type": "os.system"}, "not a whole"),
        ("model", 3, {"fields": {}}, "not a whole"),
        ("model", 2, {"type": "os.system"}, "not a whole"),
        ("model", 2, {"fields": {}}, "not a whole"),
        ("model", 1, {"type": "os.system"}, "not a whole"),
        ("model", 1, {"fields": {}}, "not a whole"),
    ],
)
def test_newer_and_foreign_files_are_refused(content, tmp_path, kind, version, change, words):
    path = tmp_path / "model"
    path.write_bytes(content)
    _, header, arrays = load_archive(path, "model", 3)
    save_archive(path, kind, version, header | change, arrays)
    with pytest.raises(FormatError, match=words):
        load(path)


def test_a_pickle_is_not_run_and_a_missing_file_is_named(tmp_path):
    marker = tmp_path / "ran"
    (tmp_path / "model").write_bytes(f"cos\nmkdir\n(S'{marker}'\ntR.".encode())
    with pytest.raises(FormatError):
        load(tmp_path / "model")
    assert not marker.exists()
    with pytest.raises(InputError, match="no model file"):
        load(tmp_path / "absent")
