"""A model, its export, its report and a pickle hold no id, no table, and no word that few ids hold."""

import base64
import json
import pickle
import zlib

import logs
import numpy as np
import onnx
import polars as pl
import pytest

from setwise import SetRegressor, load, read_sets
from setwise.errors import InputError

OWN = pl.col("id").cast(str)
NAMED = {"id": "secretid" + OWN}
BARE = logs.purchases(customers=120)[0]
LOG = BARE.with_columns(
    shop=pl.when(pl.col("id") < 4).then(pl.lit("secretshop")).otherwise(pl.lit("market")),
    note="a parcel was left with secretname" + OWN + " next door",
).with_columns(**NAMED)
PEOPLE = BARE.select("id").unique().with_columns(mail="secretmail" + OWN, age=pl.col("id") % 7).with_columns(**NAMED)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    flags = logs.flags(LOG, tables={"people": PEOPLE}, ignore="mail")
    estimator = SetRegressor("tokens", members=1, verbose=False, **flags).fit(LOG, report=folder / "report.html")
    estimator.save(folder / "model")
    estimator.model_.export(folder / "model.onnx", precision="double")
    (folder / "pickle").write_bytes(pickle.dumps(estimator))
    return estimator, folder


def test_no_file_holds_a_secret(stored):
    contents = {path.name: path.read_bytes() for path in stored[1].iterdir()}
    metadata = {entry.key: entry.value for entry in onnx.load(stored[1] / "model.onnx").metadata_props}
    contents["metadata"] = zlib.decompress(base64.b64decode(json.loads(metadata["setwise"])))
    for name, content in contents.items():
        assert b"secret" not in content and "secret".encode("utf-32-le") not in content, name
    assert b"market" in contents["model"] and b"parcel" in contents["metadata"]


def test_rare_words_and_categories_are_still_recognised(stored):
    estimator, folder = stored
    reading = {"tables": {"people": PEOPLE}, "cutoff": logs.at(600)}
    view = estimator.model_._preprocessing.view(read_sets(LOG, like=estimator.model_, **reading))
    assert set(view.main.cells.values[:, 2]) == {0, 1}
    strangers = LOG.with_columns(pl.col("note").str.replace("secretname", "stranger"))
    for model in (load(folder / "model"), load(folder / "model.onnx")):
        np.testing.assert_allclose(model.predict(LOG, **reading), estimator.predict(LOG, **reading), atol=1e-5)
    views = [model._preprocessing.view(read_sets(log, like=model, **reading)) for log in (LOG, strangers)]
    ours, theirs = (view.main.features.kinds[-1].declared(view.main.cells)["words.note"] for view in views)
    assert len(ours) - len(theirs) > 2.5 * len(LOG)  # The name, and the two pairs of words that hold it.


def test_kept_tables_add_no_forecast_and_a_pickle_asks_for_them(stored):
    estimator, one = stored[0], LOG.filter(id="secretid7")
    again, expected = pickle.loads((stored[1] / "pickle").read_bytes()), estimator.predict(one, cutoff=logs.at(600))
    with pytest.raises(InputError, match="needs the table 'people'"):
        again.predict(one, cutoff=logs.at(600))
    assert len(expected) == 1
    assert again.predict(one, cutoff=logs.at(600), tables={"people": PEOPLE})[0] == pytest.approx(expected[0])
    np.testing.assert_array_equal(again.feature_importances_, estimator.feature_importances_)
