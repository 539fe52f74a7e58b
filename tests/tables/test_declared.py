"""What a file declares is believed, what is retyped is said, and ordinary files are read."""

import io
import multiprocessing
import os
import sys
import threading
import uuid
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from setwise._build.align import align_columns
from setwise._reading.read import read_sets
from setwise._sources import limits
from setwise._sources.arrays import as_sets
from setwise.errors import InputError, LimitError, SetwiseWarning

nan = np.nan


def column(cells, name="x"):
    return pl.DataFrame({"set_id": range(len(cells)), name: cells})


@pytest.mark.parametrize("form", ["{} kg", "{}kg", "{}.5%", "({}.5%)", "{}.50 CR", "{} mg/dL", "{} °C", "{} руб."])
@pytest.mark.parametrize("name", ["x", "target"])
def test_numbers_with_units_never_become_words(form, name):
    frame = column([form.format(number) for number in range(10, 20)], name)
    with pytest.raises(InputError, match="row 1: expected a number.*--categorical"):
        read_sets(frame)
    assert len(read_sets(frame, categorical=name)) == 10


def test_what_may_be_units_or_codes_serves_as_categories():
    assert read_sets(column(["36 months", "60 months"])).columns[0].kind == "categorical"
    for words in (["1st", "2nd", "3rd", "4th"], ["12A", "7B", "3C", "9D"]):
        assert read_sets(column(words)).columns[0].kind == "categorical"
    assert read_sets(column(["<=50K", ">50K"], "target")).target.tolist() == ["<=50K", ">50K"]


@pytest.mark.parametrize("before", [0, 5000])
def test_a_zero_in_front_makes_categories(before, write):
    path = write("set_id,zip\n" + "a,94110\n" * before + "b,02139\n")
    assert read_sets(path, numeric="zip").values[-1, 0] == 2139
    assert read_sets(path).columns[0].categories[0] == "02139"


def test_a_label_that_looks_missing_can_be_kept(write):
    path = write("set_id,x,label\na,1,EU\nb,2,NA\n")
    with pytest.raises(InputError, match="'NA' is read as missing: pass --target 'label' --categorical 'label'"):
        read_sets(path)
    sets = read_sets(path, target="label", categorical="label")
    assert sets.target.tolist() == read_sets(path, like=sets, target="label").target.tolist() == ["EU", "NA"]


def test_pandas_categories_survive_parquet(tmp_path):
    frame = pd.DataFrame({"set_id": range(4), "code": [211, 11, 11, 22], "word": ["None", "x", None, "x"]})
    frame = frame.assign(target=[5, 6, 7, 8]).astype(dict.fromkeys(["code", "word", "target"], "category"))
    frame.to_parquet(tmp_path / "data")
    for source in (frame, tmp_path / "data"):
        sets = read_sets(source)
        assert [each.categories for each in sets.columns] == [("11", "211", "22"), ("None", "x")]
        assert sets.target.tolist() == list("5678")


def test_arrow_types_that_polars_does_not_show_as_numbers_or_text(tmp_path):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    columns = {
        "set_id": pa.array([each.bytes for each in ids], pa.uuid()),
        "word": pa.array(["é".encode(), b"b"]),
        "v": pa.array([1.5, 2.5], pa.float16()),
        "huge": pa.array([2**64 - 1, 5], pa.uint64()),
        "wait": pa.array([1500, 0], pa.duration("ms")),
    }
    pq.write_table(pa.table(columns), tmp_path / "data")
    sets = read_sets(tmp_path / "data", target="huge,wait")
    assert (sets.ids.tolist(), sets.columns[0].categories) == ([each.hex for each in ids], ("b", "é"))
    assert (sets.target.tolist(), sets.values[:, 1].tolist()) == ([[2.0**64, 1.5], [5, 0]], [1.5, 2.5])


def test_several_targets_of_true_and_false_are_indicators():
    frame = pl.DataFrame({"set_id": [1, 2], "x": 0.5, "a": [True, False], "b": ["no", "yes"]})
    assert read_sets(frame, target="a,b").target.tolist() == [[1, 0], [0, 1]]


def test_vectors_that_start_late(tmp_path, stream):
    column([[]] * 900 + [[[1.0, 2.0]]]).write_parquet(tmp_path / "data")
    assert read_sets(tmp_path / "data").values.tolist() == stream(tmp_path / "data").values.tolist() == [[1, 2]]


def test_a_date_is_one_id_with_and_without_its_midnight(tmp_path, write):
    frame = column([1.5, 2.5]).with_columns(pl.col("set_id").cast(pl.Date).cast(pl.Datetime))
    frame.write_excel(tmp_path / "book.xlsx")
    targets = write("set_id,y\n1970-01-02,8\n1970-01-01,9\n")
    for source in (frame, tmp_path / "book.xlsx"):
        assert read_sets(source, targets=targets).target.tolist() == [9, 8]


HEADER = "@relation r\n@attribute bag {a,b}\n@attribute x numeric\n@attribute k {u,'v w'}\n@attribute c {0,1}\n@data\n"


@pytest.mark.parametrize(
    "rows",
    [
        "a\t0\tu\t0\nb\t2.5\t'v w'\t1",
        'a 0 u 0 % note\nb  2.5  "v w" 1',
        "a,0,u,0,\nb,2.5,v w,1",
        "{}\n{0 b, 1 2.5, 2 'v w', 3 1}",
    ],
)
def test_arff_rows_as_weka_reads_them(rows, write, assert_same):
    assert_same(read_sets(write(HEADER + rows)), read_sets(write(HEADER + "a,0,u,0\nb,2.5,'v w',1")))


def test_arff_declarations(write):
    text = (
        "@relation r\n@attribute bag string\n@attribute k {None,'?'}\n@attribute s string\n"
        "@attribute d DATE \"MM/dd/yyyy 'at' HH\\'h\\'mm\"\n@attribute c {1,2,3}\n@data\n"
        "a,None,007,'01/02/1970 at 00h01',1,{2.5}\nb,'?',8,?,2\nc,?,8,?,3"
    )
    sets = read_sets(write(text))
    assert [each.categories for each in sets.columns] == [("?", "None"), ("007", "8"), ()]
    np.testing.assert_array_equal(sets.values, [[1, 0, 86460], [0, 1, nan], [nan, 1, nan]])
    assert (sets.target.tolist(), sets.weights.tolist()) == (["1", "2", "3"], [2.5, 1, 1])


def test_arff_labels_after_the_bag(write):
    path = write(
        "@relation r\n@attribute id {a}\n@attribute bag relational\n@attribute x real\n@end bag\n"
        "@attribute sea {0,1}\n@attribute sun {0,1}\n@data\na,'1\\n2',0,1,{3}"
    )
    with pytest.warns(SetwiseWarning, match="'sea' .*--target sea,sun"):
        read_sets(path)
    sets = read_sets(path, target="sea,sun")
    assert (sets.target.tolist(), sets.sample_weights.tolist(), sets.values.tolist()) == ([[0, 1]], [3], [[1], [2]])


@pytest.mark.parametrize("value", ["[1.5, 2, -3D0]", '"1.5 2 -3"', "{1.5 2 -3}", "[[1.5], [2], [-3]]"])
def test_xyz_arrays_and_quoted_keys(value, write):
    path = write(f'1\n"a dipole" = {value} energy=-1.1D+02\nH 0 0 0\n', "frames.xyz")
    assert read_sets(path, target="a dipole").target.tolist() == [[1.5, 2, -3]]
    assert read_sets(path).target.tolist() == [-110]


def test_xyz_results_are_doubted_until_ignored_and_may_be_absent(write):
    head = "1\nenergy=1 Properties=species:S:1:pos:R:3"
    path = write(f"{head}\nH 0 0 0\n{head}:DFT_Forces:R:2\nH 0 0 0 5 6\n", "frames.xyz")
    with pytest.warns(SetwiseWarning, match="--keep 'DFT_Forces_[01]'"):
        np.testing.assert_array_equal(read_sets(path).values[:, 4:], [[nan, nan], [5, 6]])
    assert len(read_sets(path, ignore="DFT_Forces").columns) == 4


def test_qm9(write):
    path = write("1\ngdb 7\t1.5\t2.5\t3.5\t0.25\nC 0 0 0 -0.5\n13.1\t14.1\t15.1\t16.1\nC\tC\nInChI=1S\tInChI=1S\n" * 2)
    with pytest.warns(SetwiseWarning, match="column_5"):
        assert read_sets(path, target="mu").target.tolist() == [0.25, 0.25]


def test_a_box_that_does_not_repeat_is_no_cell(write):
    frame = '1\nLattice="1 0 0 0 1 0 0 0 1" pbc="F F {}" energy=1\nH 0 0 0\n'
    model = read_sets(write(frame.format("F"), "frames.xyz"))
    with pytest.raises(InputError, match="gives a periodic cell"):
        read_sets(write(frame.format("T"), "frames.xyz"), like=model)


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"ply\nformat ascii 1.0\n", "PLY"),
        (b"LASF\0\0\1", "LAS"),
        (b"FCS3.1    58", "FCS"),
        (b"\x80\x04\x95", "pickle"),
    ],
)
def test_other_formats_are_named(start, name, write):
    with pytest.raises(InputError, match=f"{name}.*Parquet or CSV"):
        read_sets(write(start + b"\xff\0" * 9, "data"))


@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_pipes_and_standard_input(form, tmp_path, monkeypatch):
    getattr(column([1.5, 2.5]), f"write_{form}")(file := io.BytesIO())
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(file.getvalue())))
    assert read_sets("-").values.tolist() == [[1.5], [2.5]]
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[file.getvalue()], daemon=True).start()
    assert read_sets(tmp_path / "pipe").values.tolist() == [[1.5], [2.5]]


@pytest.mark.parametrize("file", ["memory.max", "jobs/memory.max", "memory/jobs/one/memory.limit_in_bytes"])
def test_a_containers_memory_is_the_limit(file, tmp_path, write, monkeypatch):
    for name, text in {f"sys/fs/cgroup/{file}": "4000\n", "proc/self/cgroup": "0::/jobs/one\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(text, name)
    monkeypatch.setattr(limits.memory_groups, "__defaults__", (tmp_path,))
    monkeypatch.setattr(limits, "memory_limit", limits.memory_limit.__wrapped__)
    with pytest.raises(LimitError, match="unpacks to more"):
        read_sets(write("set_id,x\n" + "a,1\n" * 300))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_a_message_and_does_not_hang(write):
    read_sets(path := write("set_id,x\na,1\n"))
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(LimitError, match="spawn"):
        pool.apply_async(read_sets, [path]).get(60)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_list_of_frames_is_matched_by_name(frame):
    first, swapped = frame({"a": [1], "b": [2.5]}), frame({"b": [4.5, None], "a": [3, 5]})
    sets = as_sets([first, swapped, frame()])
    np.testing.assert_array_equal(sets.values, [[1, 2.5], [3, 4.5], [5, nan]])
    np.testing.assert_array_equal(align_columns(as_sets([swapped]), sets.columns).values, sets[1])
    with pytest.raises(InputError, match="Set 1 has the columns 'a', 'c'"):
        as_sets([first, frame({"a": [1], "c": [2]})])
