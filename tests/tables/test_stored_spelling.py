"""A model reads new data as `fit` read the old, and a file that is saved differently is read as it is."""

import numpy as np
import pytest

from setwise import SetRegressor, load, read_sets

CLEAN = "set_id,x\na,1250\na,\nb,3000\n"
SPELLED = [
    ({"missing": "-7,void"}, "set_id,x\na,1250\na,-7\nb,3000\n"),
    ({"decimal_comma": True}, "set_id,x\na,1.250\na,\nb,3.000\n"),
    ({"decimal_comma": False}, "set_id;x\na;1,250\na;\nb;3,000\n"),
    ({"separator": ":"}, "set_id:x\na:1250\na:\nb:3000\n"),
    ({"skip_rows": 2}, "id,y\nc,5\nset_id,x\na,1250\na,\nb,3000\n"),
]


@pytest.mark.parametrize(("flags", "text"), SPELLED)
def test_the_flags_of_training_hold_for_new_data_and_spare_a_clean_file(flags, text, write):
    trained = read_sets(write(text), **flags)
    for new in (text, CLEAN):
        np.testing.assert_array_equal(read_sets(write(new), like=trained).values[:, 0], [1250, np.nan, 3000])


def test_a_stored_encoding_is_the_only_legacy_one_that_is_tried(write):
    text = "set_id,city\na,Łódź\n"
    trained = read_sets(write(text.encode("cp1250")), encoding="cp1250")
    for encoding in ("cp1250", "utf-8", "utf-16"):
        assert read_sets(write(text.encode(encoding)), like=trained).columns[0].categories == ("Łódź",)


def test_a_targets_file_is_saved_in_its_own_way(write):
    data = write("set_id;x\nЖ;1.250\n".encode("koi8-r"))
    targets = write("set_id,target\nЖ,0.5\n", "targets.csv")
    sets = read_sets(data, targets=targets, encoding="koi8-r", decimal_comma=True, separator=";")
    assert (sets.values.tolist(), sets.target.tolist()) == ([[1250]], [0.5])


def test_model_files_and_graphs_remember(write, tmp_path):
    x = np.random.default_rng(0).integers(9, size=(40, 3))
    rows = [f"{k},{cell or -7},{np.sin(x[k]).sum()}" for k in range(40) for cell in x[k]]
    path = write("\n".join(["set_id,x,target", *rows]))
    estimator = SetRegressor("linear", members=1, missing=-7, verbose=False).fit(path)
    expected = estimator.predict(read_sets(path, missing=-7))
    estimator.save(tmp_path / "model")
    estimator.model_.export(tmp_path / "model.onnx")
    for model in (estimator, load(tmp_path / "model"), load(tmp_path / "model.onnx")):
        np.testing.assert_allclose(model.predict(path), expected, atol=1e-4)
