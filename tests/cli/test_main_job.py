import errno
import os
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from problems import mixed_frame

from setwise import _files

QUICK = ["--members", "1", "--epochs", "3"]
LABEL = ["--target", "label", "--ignore", "total,third", "--weight", "count"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mixed_frame().write_csv("data.csv")
    return tmp_path


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from setwise._cli import main\n"
        "try: main(['--help'])\n"
        "except SystemExit: print(sorted({'torch', 'numpy', 'polars', 'rich'} & set(sys.modules)))"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "predict" in out and out.endswith("[]\n")


def test_example_fit_predict_evaluate_and_report(cli, folder):
    assert cli("example", "digits", "-o", "digits.csv.gz", "--sets", "300").status == 0
    fit = cli("fit", "digits.csv.gz", "--weight", "ink", "-o", "model", "--report", "report.html", *QUICK)
    assert fit.status == 0 and "Fitting" in fit.err
    assert all(word in fit.out for word in ("constant", "linear", "trees", "±", "The model is"))
    assert cli("predict", "model", "digits.csv.gz", "-o", "out.parquet").status == 0
    predicted = pl.read_parquet("out.parquet")
    assert predicted.columns == ["set_id", "prediction", *(f"probability_{digit}" for digit in range(10))]
    truth = pl.read_csv("digits.csv.gz").unique("set_id", maintain_order=True)["target"]
    scores = cli("evaluate", "model", "digits.csv.gz", "--json").json["scores"]
    assert scores["model"]["accuracy"]["value"] == pytest.approx((predicted["prediction"] == truth).mean())
    assert scores["model"]["accuracy"]["value"] > 0.8 > 0.2 > scores["constant"]["accuracy"]["value"]
    page = (folder / "report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", page) == [
        "Errors on held-out data",
        "Errors by size",
        "Which columns mattered",
        "Learners",
        "What else was noticed",
    ]
    assert page.count('src="data:image/png') == page.count("src=") == 5


def test_several_targets_two_id_columns_and_a_validation_file(cli):
    frame = mixed_frame().with_columns(run=pl.col("set_id") % 2, half=pl.col("total") / 2).drop("label", "third")
    frame.filter(pl.col("set_id") < 1_000_041).write_csv("train.csv")
    frame.filter(pl.col("set_id") >= 1_000_041).write_csv("valid.csv", separator=";", decimal_comma=True)
    flags = ["--set", "run,set_id", "--target", "total,half", "--validation", "valid.csv", "--report", "report.html"]
    result = cli("fit", "train.csv", *flags, "-o", "model", "--json", *QUICK).json
    assert (result["task"], result["sets"]) == ("regression", 20)
    assert {"model", "constant", "linear", "trees"} <= set(result["scores"])
    assert cli("predict", "model", "valid.csv", "-o", "out.csv").status == 0
    assert pl.read_csv("out.csv").columns == ["run", "set_id", "prediction_total", "prediction_half"]


def test_targets_in_a_second_file_with_an_empty_set(cli):
    frame = mixed_frame()
    frame.drop("label", "total", "third").write_csv("rows.csv")
    labels = frame.unique("set_id", maintain_order=True).select("set_id", "label")
    pl.concat([labels, pl.DataFrame({"set_id": [7], "label": ["low"]})]).write_csv("labels.csv")
    assert cli("fit", "rows.csv", "--targets", "labels.csv", "-o", "model", *QUICK).status == 0
    assert cli("evaluate", "model", "rows.csv", "--targets", "labels.csv", "--json").json["sets"] == 61
    assert cli("predict", "model", "rows.csv", "--targets", "labels.csv", "-o", "out.csv", "--json").json["sets"] == 61


def test_a_file_saved_another_way_gives_the_same_predictions(cli, folder):
    cli("fit", "data.csv", *LABEL, "-o", "model", *QUICK)
    frame = mixed_frame().rename(lambda name: f" {name.upper()}")
    text = frame.select(frame.columns[::-1]).write_csv(separator=";", decimal_comma=True, line_terminator="\r\n")
    (folder / "other.csv").write_bytes(("Results\r\n\r\n" + text).encode("utf-16"))
    for name in ("data", "other"):
        assert cli("predict", "model", f"{name}.csv", "-o", f"{name}.out.csv").status == 0
    assert (folder / "data.out.csv").read_bytes() == (folder / "other.out.csv").read_bytes()


def test_text_stays_text(cli, folder):
    hostile = "<script>$\\x$[bold]\x1b[2J"
    frame = mixed_frame().drop("total", "third").rename({"mass": hostile, "label": f"[red]{hostile}"})
    frame = frame.with_columns(
        pl.format("=<b>{}", "set_id").alias("set_id"),
        pl.col(f"[red]{hostile}").replace({"low": hostile, "high": "=1+1"}),
    )
    frame.write_parquet("data.parquet")
    fit = cli("fit", "data.parquet", "--target", f"[red]{hostile}", "-o", "model", "--report", "report.html", *QUICK)
    page = (folder / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    assert "[red]<script>$\\x$[bold]\\x1b[2J" in fit.err and "\x1b" not in fit.err + fit.out
    assert "--no-escape-formulas" in cli("predict", "model", "data.parquet", "-o", "out.csv").err
    assert pl.read_csv("out.csv")["set_id"][0] == "'=<b>1000001"
    cli("predict", "model", "data.parquet", "-o", "out.csv", "--no-escape-formulas")
    assert pl.read_csv("out.csv")["set_id"][0] == "=<b>1000001"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--target", "lable", "-o", "model"], "label"),
        (["--target", "mass", "-o", "model"], "mass"),
        ([*LABEL, "-o", "data.csv"], "another input"),
        ([*LABEL, "-o", "model", "--report", "model"], "another input"),
        ([*LABEL, "-o", "nowhere/model"], "does not exist"),
        ([*LABEL, "-o", "."], "is a folder"),
        ([*LABEL, "-o", "model", "--task", "regression"], "needs numbers"),
        ([*LABEL, "-o", "model", "--model", "tree"], "Did you mean 'trees'"),
    ],
)
def test_bad_requests_get_one_message_before_any_training(arguments, words, cli, folder):
    before = (folder / "data.csv").read_bytes()
    result = cli("fit", "data.csv", *arguments)
    assert (result.status, result.out, result.err.count("Error:")) == (2, "", 1)
    assert words in result.err and "round 1" not in result.err
    assert [path.read_bytes() for path in folder.iterdir()] == [before]


def test_a_full_disk_leaves_the_earlier_files_whole(cli, folder, monkeypatch):
    commands = [
        ["fit", "data.csv", *LABEL, "-o", "model", "--model", "linear", "--members", "1"],
        ["predict", "model", "data.csv", "-o", "out.csv"],
    ]
    assert [cli(*command).status for command in commands] == [0, 0]
    before = {path.name: path.read_bytes() for path in folder.iterdir()}

    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    mixed_frame(seed=1).write_csv("data.csv")
    assert all("No space left" in cli(*command).err for command in commands)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} | {"data.csv": before["data.csv"]} == before


def test_archives_keep_transposed_arrays():
    array = np.arange(6.0).reshape(2, 3).T
    _files.save_archive("file", "thing", 1, {"a": 1}, {"x": array})
    assert np.array_equal(_files.load_archive("file", "thing", 1)[2]["x"], array)
