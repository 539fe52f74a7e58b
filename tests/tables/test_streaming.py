"""The streamed path, on small files, against the path in memory."""

import shutil
import tempfile
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from setwise._reading.read import read_sets
from setwise.errors import InputError, LimitError


def table(seed, scattered=True):
    rng = np.random.default_rng(seed)
    owner = rng.integers(60, size=400)
    owner = owner if scattered else np.sort(owner)
    x = rng.normal(size=400)
    return pl.DataFrame(
        {
            "set_id": [f"{index:03}" for index in owner] if seed % 2 else owner,
            "x": pl.Series(np.where(x > 1, np.nan, x).astype(np.float32), nan_to_null=True),
            "kind": [f"k{row // 90}" for row in range(400)],
            "code": rng.integers(3, size=400),
            "written": ["NA" if value > 1 else f"{value:.2f}".replace(".", ",") for value in x],
            "w": rng.random(400),
            "site": owner % 7,
            "target": owner % 2,
        }
    )


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("shape", ["file", "folder", "lists"])
def test_streamed_equals_in_memory(shape, seed, scattered, tmp_path, stream, assert_same):
    frame, path = table(seed, scattered), tmp_path / "data"
    if shape == "folder":
        path.mkdir()
        for index, part in enumerate(frame.iter_slices(35)):
            part.write_parquet(path / f"part-{index}.parquet")
    elif shape == "lists":
        lists = frame.group_by("set_id", "site", "target", maintain_order=True).agg(pl.all())
        lists.write_parquet(path)
    else:
        frame.write_parquet(path, row_group_size=100)
    roles = {"weight": "w", "group": "site", "categorical": "code"}
    if shape == "lists":  # Rows are numbered in the order of the lists.
        frame = lists.explode(pl.exclude("set_id", "site", "target")).select(
            "set_id", "site", "target", *lists.columns[3:]
        )
    expected = read_sets(frame, **roles)
    assert_same(stream(path, **roles), expected)
    assert_same(stream(path, like=expected), read_sets(frame, like=expected))
    first = frame.filter(pl.col("set_id") == frame["set_id"][0])
    np.testing.assert_array_equal(expected[0][:, 0], first["x"].to_numpy())


def test_folders_named_for_a_column_supply_it(tmp_path, stream):
    for name, x in (("007", [1, 2]), ("7", [2.5])):
        (tmp_path / f"set_id={name}").mkdir()
        pl.DataFrame({"x": x}).write_parquet(tmp_path / f"set_id={name}" / "0.parquet")
    for sets in (read_sets(tmp_path), stream(tmp_path)):
        assert (sets.ids.tolist(), sets.values.ravel().tolist()) == (["007", "7"], [1, 2, 2.5])
    pl.DataFrame({"y": [1]}).write_parquet(tmp_path / "set_id=7" / "1.parquet")
    with pytest.raises(InputError, match="differ in the columns 'x', 'y'"):
        read_sets(tmp_path)


@pytest.mark.parametrize(
    ("name", "cell", "message"), [("x", np.inf, "infinite"), ("target", 5, "varies"), ("written", "oops", "oops")]
)
def test_errors_give_the_row_in_the_file(name, cell, message, tmp_path, stream):
    frame = table(0)
    frame[390, name] = cell
    frame.write_parquet(tmp_path / "data")
    with pytest.raises(InputError, match=message) as caught:
        stream(tmp_path / "data")
    assert "row 391" in str(caught.value)


def test_an_unnamed_index_is_left_out(tmp_path, stream):
    table(0).select("set_id", "x").with_row_index("__index_level_0__")[:, [1, 2, 0]].write_parquet(tmp_path / "data")
    assert [column.name for column in stream(tmp_path / "data").columns] == ["x"]


def test_the_temporary_file_has_no_name_and_needs_room(tmp_path, stream, monkeypatch):
    table(0).write_parquet(tmp_path / "data")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    sets = stream(tmp_path / "data")
    assert (len(sets.values), [path.name for path in tmp_path.iterdir()]) == (400, ["data"])
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=100))
    with pytest.raises(LimitError, match="TMPDIR"):
        stream(tmp_path / "data")
