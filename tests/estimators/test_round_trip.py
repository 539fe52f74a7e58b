"""Ids and labels come back as they were given, and no cell costs more than its size."""

import datetime as dt
import tracemalloc

import numpy as np
import polars as pl
import pytest

from setwise import SetClassifier, read_sets
from setwise._build.write import write_predictions
from setwise._columns.words import terms_of
from setwise.errors import LimitError

SETS = np.arange(90) // 3


@pytest.mark.parametrize(
    ("ids", "labels"),
    [
        (pl.Series(SETS, dtype=pl.Int32), pl.Series(["1", "2"])),
        (pl.Series(SETS, dtype=pl.Float64), pl.Series([False, True])),
        (pl.Series([dt.date(2024, 1, 1 + k) for k in SETS]), pl.Series([1.0, 2.0])),
        (pl.Series([f"{k:03}" for k in SETS]), pl.Series(["01", "02"])),
    ],
)
def test_ids_and_labels_keep_their_types(ids, labels, tmp_path):
    x = SETS % 2 + np.random.default_rng(0).normal(0, 0.5, 90)
    pl.DataFrame({"set_id": ids, "x": x, "target": labels.gather(SETS % 2)}).write_parquet(path := tmp_path / "t.pq")
    model = SetClassifier("linear", members=1, verbose=False).fit(path).model_
    write_predictions(tmp_path / "p.pq", model.predict_table(path))
    for found in (pl.read_parquet(tmp_path / "p.pq"), model.predict_frame(path)):
        assert found["set_id"].equals(ids.unique(maintain_order=True), check_dtypes=True)
        assert found["prediction"].unique().sort().equals(labels, check_dtypes=True)


def test_the_pieces_of_a_word_are_all_its_runs_of_four_up_to_the_limit():
    found = terms_of(["Añoranza a", "ab" * 2_500_000], "pieces")
    padded = " añoranza "
    assert set(found.filter(text=0)["term"]) == {padded[k : k + 4] for k in range(7)}
    assert found.filter(text=1)["count"].sum() == 100_000 - 1


def test_one_long_id_does_not_widen_the_others():
    ids = ["x" * 200_000, "x" * 200_000 + "y", *map(str, range(200))]
    table = pl.DataFrame({"set_id": ids, "x": np.random.default_rng(0).normal(size=202), "target": ["a", "b"] * 101})
    estimator = SetClassifier("linear", members=1, verbose=False)
    estimator.fit(table[2:])  # Imports and compiles.
    tracemalloc.start()
    found = estimator.fit(table).predict_frame(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found["set_id"].to_list() == ids and peak < 202 * 200_000 * 4 / 2


def test_a_cell_of_many_words_is_one_cell_and_huge_names_are_refused(tmp_path):
    (path := tmp_path / "t.csv").write_text("set_id,note\n1,fine\n2," + "so " * 30_000 + "\n")
    assert len(read_sets(path)) == 2
    for text in (f"set_id,{'x' * 2000}\n1,2\n", f"set_id,x,target\n1,2,{'x' * 2000}\n"):
        path.write_text(text)
        with pytest.raises(LimitError, match="2,000 characters"):
            read_sets(path)
