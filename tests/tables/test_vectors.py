"""Lists that are one element's vector, against the arrays that they were made from."""

import numpy as np
import polars as pl
import pytest

from setwise._reading.read import read_sets
from setwise.errors import InputError

VALUES = np.random.default_rng(0).normal(size=(90, 5))


def frame():
    return pl.DataFrame({"doc": np.arange(90) // 3, "text": VALUES[:, :2].tolist(), "image": VALUES[:, 2:].tolist()})


def test_vectors_may_differ_in_width_and_be_picked_from():
    np.testing.assert_array_equal(read_sets(frame(), set="doc").values, VALUES)
    np.testing.assert_array_equal(read_sets(frame(), set="doc", features="text_1,image").values, VALUES[:, 1:])


def test_a_vector_that_the_first_rows_lack(tmp_path):
    frame().with_columns(pl.when(pl.col("doc") >= 25).then("text")).write_parquet(tmp_path / "late.parquet")
    expected = VALUES.copy()
    expected[:75, :2] = np.nan
    np.testing.assert_array_equal(read_sets(tmp_path / "late.parquet", set="doc").values, expected)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Null])
def test_a_vector_that_no_row_gives_at_prediction(dtype):
    sets = read_sets(frame(), set="doc")
    lacking = frame()[:1].with_columns(text=pl.lit(None, dtype))
    np.testing.assert_array_equal(read_sets(lacking, like=sets).values, [[np.nan, np.nan, *VALUES[0, 2:]]])
    assert read_sets(lacking.clear(), like=sets, targets=pl.DataFrame({"doc": 99})).sizes.tolist() == [0]


def test_a_table_with_a_vector_for_each_set_describes_it():
    log, tables = pl.DataFrame({"doc": np.arange(30), "x": 1.5}), {"about": frame()[::3].drop("text")}
    sets = read_sets(log, set="doc", tables=tables)
    for each in (sets, read_sets(log, tables=tables, like=sets)):
        np.testing.assert_array_equal(each.tables["about"].values, VALUES[::3, 2:])


def test_a_parquet_file_of_vectors_for_each_set(tmp_path):
    for name, rows in (("a", slice(4)), ("b", slice(4, 5))):
        frame()[rows].drop("doc").write_parquet(tmp_path / f"{name}.parquet")
    sets = read_sets(tmp_path, set="slide", targets=pl.DataFrame({"slide": ["b", "a"], "y": [0, 1]}))
    assert sets.target.tolist() == [1, 0]
    for each in (sets, read_sets(tmp_path, like=sets)):
        assert (each.ids.tolist(), each.sizes.tolist()) == (["a", "b"], [4, 1])
        np.testing.assert_array_equal(each.values, VALUES[:5])


def test_lists_that_differ_in_length_only_later_are_elements(tmp_path):
    pl.DataFrame({"doc": np.arange(100), "z": [[1.5, 2.5]] * 99 + [[3.5]]}).write_parquet(tmp_path / "more.parquet")
    sets = read_sets(pl.DataFrame({"doc": [0, 99], "x": 1.5}), set="doc", tables=tmp_path / "more.parquet")
    assert sets.tables["more"].sizes.tolist() == [2, 1]


def test_a_vector_that_is_wider_than_the_models_is_refused():
    sets = read_sets(frame(), set="doc", features="text")
    with pytest.raises(InputError, match="'text' .* have 3 values, and the model takes 2"):
        read_sets(frame().with_columns(text="image"), like=sets)
