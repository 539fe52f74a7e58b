"""What other libraries expect of the estimators, and what happens where one of them cannot be loaded."""

import builtins

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from setwise import SetRegressor
from setwise.errors import SetwiseError


@pytest.fixture
def table():
    x = np.random.default_rng(0).normal(size=120)
    return pd.DataFrame({"set_id": np.arange(120) // 3, "x": x, "target": x.reshape(-1, 3).max(1).repeat(3)})


def test_a_pipeline_gives_a_frame_with_a_row_for_each_set(table):
    pipeline = make_pipeline(SetRegressor("linear", members=1, verbose=False), StandardScaler())
    pipeline = clone(pipeline.set_output(transform="pandas"))
    vectors = pipeline.fit_transform(table)
    assert len(vectors) == 40 and vectors.columns[0] == "embedding_0"
    assert pipeline.feature_names_in_.tolist() == ["x"]
    framed = pipeline[0].transform(table)
    np.testing.assert_array_equal(framed, array := pipeline[0].set_output(transform="default").transform(table))
    assert isinstance(array, np.ndarray)


def test_lightgbm_without_openmp_is_explained(table, monkeypatch):
    real = builtins.__import__

    def without_openmp(name, *rest, **more):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *rest, **more)

    monkeypatch.setattr(builtins, "__import__", without_openmp)
    with pytest.raises(SetwiseError, match="install libgomp1"):
        SetRegressor("trees", members=1, threads=1, verbose=False).fit(table)
