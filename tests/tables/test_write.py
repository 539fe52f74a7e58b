import csv

import numpy as np
import polars as pl
import pytest

from setwise._build.write import check_table_path, write_predictions
from setwise._reading.read import read_sets
from setwise.errors import OutputError, SetwiseWarning

RISKY = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "-inf"]
SAFE = ["-1", "-1.5e-3", "+7", "007", "a=b", "-", "Müller, A"]


def cells(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_only_formulas_are_escaped(tmp_path):
    columns = {"=id": np.array(RISKY + SAFE), "prediction": np.full(14, -0.5)}
    with pytest.warns(SetwiseWarning, match="8 of the cells.*--no-escape-formulas"):
        write_predictions(tmp_path / "out.csv", columns)
    expected = [["'=id", "prediction"], *([f"'{cell}", "-0.5"] for cell in RISKY), *([cell, "-0.5"] for cell in SAFE)]
    assert cells(tmp_path / "out.csv") == expected
    write_predictions(tmp_path / "out.csv", columns, escape_formulas=False)
    write_predictions(tmp_path / "out.parquet", columns)
    assert [row[0] for row in cells(tmp_path / "out.csv")] == ["=id", *RISKY, *SAFE]
    assert pl.read_parquet(tmp_path / "out.parquet")["=id"].to_list() == RISKY + SAFE


@pytest.mark.parametrize("name", ["out.csv", "OUT.TSV", "out.csv.gz", "out.parquet"])
def test_what_is_written_reads_back(name, tmp_path):
    x = np.random.default_rng(0).normal(size=len(SAFE))
    write_predictions(tmp_path / name, {"set_id": np.array(SAFE), "x": x})
    sets = read_sets(tmp_path / name)
    assert (sets.ids.tolist(), sets.values.ravel().tolist()) == (SAFE, x.tolist())


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    def fill_the_disk(frame, path):
        path.write_bytes(b"PAR1")
        raise pl.exceptions.ComputeError("No space left on device")

    path = tmp_path / "out.parquet"
    path.write_text("earlier")
    monkeypatch.setattr(pl.DataFrame, "write_parquet", fill_the_disk)
    with pytest.raises(OutputError, match="No space left"):
        write_predictions(path, {"x": np.ones(2)})
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])


def test_an_unknown_ending_is_refused():
    with pytest.raises(OutputError, match=r"\.csv"):
        check_table_path("out.xlsx")
