"""Padded arrays, XYZ, ARFF, lists, workbooks and graphs."""

import io
import zipfile

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from setwise._reading.read import read_sets
from setwise._sources.arrays import as_sets
from setwise.errors import InputError, LimitError, SetwiseWarning

SIZES = np.array([2, 0, 4, 1])
MASK = np.arange(4) < SIZES[:, None]
FULL = np.random.default_rng(0).normal(size=(4, 4, 3))


def padded(value):
    return np.where(MASK[..., None], FULL, value)


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    "arrays",
    [{"X": padded(value)} for value in (0, -999, np.nan, -1)]
    + [{"X": FULL, "mask": MASK}, {"X": FULL, "padding_mask": ~MASK}, {"X": FULL.astype(">f8"), "lengths": SIZES}],
)
def test_padded_arrays(arrays, write):
    for source in (arrays | {"y": [0, 1, 1, 0]}, write(npz(y=[0, 1, 1, 0], **arrays), "sets.npz")):
        sets = read_sets(source)
        assert (sets.sizes.tolist(), sets.target.tolist()) == (SIZES.tolist(), [0, 1, 1, 0])
        np.testing.assert_array_equal(sets.values, FULL[MASK])


def test_padding_in_front_and_other_values(tmp_path):
    np.save(tmp_path / "front.npy", padded(0)[:, ::-1])
    assert read_sets(tmp_path / "front.npy").sizes.tolist() == SIZES.tolist()
    with pytest.raises(InputError, match="--padding 7"):
        read_sets(padded(7))
    assert read_sets(padded(7), padding=7).sizes.tolist() == SIZES.tolist()
    assert read_sets(padded(0), padding=np.nan).sizes.tolist() == [4] * 4
    assert read_sets(padded(0)[..., 0], padding=0).values.ravel().tolist() == FULL[MASK][:, 0].tolist()


def test_an_element_at_the_origin_is_no_padding():
    array = padded(0)
    array[2, 1] = 0
    with pytest.warns(SetwiseWarning, match="1 such rows elsewhere"):
        assert read_sets(array).sizes.tolist() == SIZES.tolist()


def test_a_mask_that_keeps_only_padding_is_turned_round():
    with pytest.warns(SetwiseWarning, match="other way round"):
        assert read_sets({"X": padded(0), "mask": ~MASK}).sizes.tolist() == SIZES.tolist()


def test_named_arrays():
    arrays = {
        "X": padded(0),
        "w": MASK * 2,
        "ids": list("abcd"),
        "columns": list("xyz"),
        "y": np.eye(4)[:, :2],
        "fold": SIZES,
    }
    sets = read_sets(arrays, weight="w")
    assert ([column.name for column in sets.columns], sets.ids.tolist()) == (list("xyz"), list("abcd"))
    assert (sets.weights.tolist(), sets.target.shape) == ([2] * 7, (4, 2))


def test_loading_an_npz_runs_no_code(write, tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    with pytest.raises(InputError, match="pickled"):
        read_sets(write(npz(X=np.array([Toucher()])), "sets.npz"))
    assert not (tmp_path / "touched").exists()


def test_an_array_header_is_not_believed(write):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6, 4)})
    with pytest.raises(InputError, match="cut short"):
        read_sets(write(file.getvalue(), "sets.npy"))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"X": FULL, "sizes": SIZES + 1}, "from 0 to 4"),
        ({"X": FULL, "mask": MASK[:2]}, "must have shape"),
        ({"X": FULL, "mask": MASK, "sizes": SIZES[::-1]}, "disagree"),
        ({"X": FULL * 1j}, "not real numbers"),
        ({"X": FULL[None]}, r"holds 'X' \(1, 4, 4, 3\)"),
    ],
)
def test_wrong_arrays(arrays, message):
    with pytest.raises(InputError, match=message):
        read_sets(arrays)


def test_xyz(write):
    text = (
        "2\nname=007 energy=-1.5 gap=3\nC 0 0 1.5*^-1\nNa 1 0 2D0\n\n0\nname=07 energy=0\n1\n"
        "energy = 2 name='a b'\nH 1 2 3"
    )
    sets = read_sets(write(text, "frames.xyz"))
    assert (sets.ids.tolist(), sets.sizes.tolist(), sets.target.tolist()) == (
        ["007", "07", "a b"],
        [2, 0, 1],
        [-1.5, 0, 2],
    )
    assert sets.values.tolist() == [[0, 0, 0, 0.15], [2, 1, 0, 2], [1, 1, 2, 3]]
    assert (sets.columns[0].categories, sets.roles.positions) == (("C", "H", "Na"), ("x", "y", "z"))
    bare = read_sets(write("1\n-7.5\n6 0 0 0\n1\n-8\n1 0 0 1\n", "frames.xyz"))
    assert (bare.ids.tolist(), bare.target.tolist(), bare.columns[0].categories) == (["0", "1"], [-7.5, -8], ("1", "6"))


def test_extended_xyz(write):
    frame = '1\nLattice="1 0 0 0 1 0 0 0 1" Properties=pos:R:3:species:S:1:fixed:L:1 name=same gap=2.5\n1 2 3 O T\n'
    sets = read_sets(write(frame * 2, "frames.extxyz"), target="gap")
    assert [column.name for column in sets.columns] == ["x", "y", "z", "element", "fixed", *sets.roles.cell]
    assert (sets.ids.tolist(), sets.values[0].tolist(), sets.target.tolist()) == (
        ["0", "1"],
        [1, 2, 3, 0, 1, *np.eye(3).ravel()],
        [2.5] * 2,
    )


ARFF = (
    "@relation r\n@attribute id {a,b}\n@attribute bag relational\n@attribute x real\n@end bag\n"
    "@attribute c {0,1}\n@data\n"
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\n\nC 0 0 0\nH 0 0 1", "ends before"),
        ("1\n\nC 0 0 0\nH 0 0 1\n", "line 4: expected a frame's number"),
        ("2\n\nC 0 0 0\n1\n\nH 0 0 1\n", "line 4: expected an atom"),
        (ARFF + 'a,"1\\n2,3",0', "line 8, an element: expected 1 values, got 2"),
        (ARFF + 'a,"1\\n2', "line 8: a quote is not closed"),
        (ARFF + 'a,"1",0\na,"2",0', r"id 'a' stands at row 1 \(line 8\) and at row 2"),
        (ARFF + 'a,"1\\n2",0\nb,"x",1', r"row 2 \(line 9\): expected a number"),
        ('{"x": [1, 2], "y": [1]}', "'x' lists 2 values and 'y' lists 1"),
        ('{"x": [[1, 2], [3]]}', "different lengths"),
        ('{"x": [1]}\n{"x": 1}', "mixes lists"),
        ('{"x": 1}\n{"x": 1, "x": 2}', "line 2.*'x' occurs twice"),
        ('{"x": 1}\n{"x": ', "line 2: this is not valid JSON"),
    ],
)
def test_damaged_files_name_their_line(text, message, write):
    with pytest.raises(InputError, match=message):
        read_sets(write(text, "data"))


def test_flat_arff(write):
    text = "@relation r\n@attribute bag {1,2}\n@attribute k {1,2}\n@attribute c {n,p}\n@data\n1,2,p % note\n2,?,n\n"
    sets = read_sets(write(text, "flat.arff"))
    assert (sets.columns[0].categories, sets.target.tolist()) == (("2",), ["p", "n"])


@pytest.mark.parametrize("form", ["parquet", "ndjson"])
def test_lists_of_vectors_with_empty_sets(form, tmp_path):
    points = [[[1.0, 2.0], [3.0, None]], [], None, [[5.0, 6.0]], []]
    frame = pl.DataFrame({"p": points, "tags": [["a"]] * 5, "scale": [9, 8, 7, 6, 5], "label": [0, 1, 0, 1, 0]})
    getattr(frame, f"write_{form}")(tmp_path / "data")
    sets = read_sets(tmp_path / "data", ignore="tags")
    assert (sets.sizes.tolist(), sets.target.tolist()) == ([2, 0, 0, 1, 0], [0, 1, 0, 1, 0])
    assert [column.name for column in sets.columns] == ["p_0", "p_1"]
    np.testing.assert_array_equal(sets.values, [[1, 2], [3, np.nan], [5, 6]])
    assert sets.tables["events"].values.ravel().tolist() == [9, 8, 7, 6, 5]


def test_pandas_columns_of_every_sort():
    import pandas as pd

    frame = pd.DataFrame({"set_id": [1, 2], "x": [[1, 2.5], (3,)], "v": [np.ones((2, 2)), np.zeros((1, 2))]})
    frame["n"], frame["c"], frame["mixed"] = pd.array([1, None], "Int64"), pd.Categorical([5, 6]), [1, "2.5"]
    sets = read_sets(frame)
    np.testing.assert_array_equal(sets.values, [[1, 1, 1, 1, 0, 1], [2.5, 1, 1, 1, 0, 1], [3, 0, 0, np.nan, 1, 2.5]])
    dated = read_sets(frame.assign(day=pd.to_datetime(["1970-01-01", "1970-01-02"])))
    assert (dated.columns[-1].kind, dated.values[:, -1].tolist()) == ("date", [0, 0, 86400])


def test_workbooks(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "About")
        sheet = book.add_worksheet("Data")
        for index, row in enumerate([["set_id", "x"], ["007", 1.2345678901234e-12], [7, 1 / 3], [7, "oops"]]):
            sheet.write_row(index + 1, 0, row)
    with pytest.warns(SetwiseWarning, match="several sheets"):
        sets = read_sets(path, missing="oops")
    assert (sets.ids.tolist(), sets.values[:2, 0].tolist()) == (["007", "7"], [1.2345678901234e-12, 1 / 3])
    with pytest.raises(InputError, match="row 5 of the sheet"):
        read_sets(path, sheet="data")
    with pytest.raises(InputError, match="no sheet 'Other'"):
        read_sets(path, sheet="Other")


def test_number_cells_have_no_decimal_mark(tmp_path):
    pl.DataFrame({"set_id": ["a"], "number": [1.234], "text": ["0,5"]}).write_excel(tmp_path / "book.xlsx")
    assert read_sets(tmp_path / "book.xlsx").values.tolist() == [[1.234, 0.5]]


def test_a_workbooks_error_cells_and_far_corner(tmp_path):
    def book(row, column):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
            sheet = book.add_worksheet()
            for index, cells in enumerate([["set_id", "x"], ["a", 1], ["b"]]):
                sheet.write_row(index, 0, cells)
            sheet.write_formula(row, column, "=1/0", None, "#DIV/0!")
        return tmp_path / "book.xlsx"

    with pytest.warns(SetwiseWarning, match="first B3"):
        np.testing.assert_array_equal(read_sets(book(2, 1)).values, [[1], [np.nan]])
    with pytest.raises(LimitError, match="unpacks"):
        read_sets(book(1_000_000, 16_000))
    zipfile.ZipFile(tmp_path / "other.xlsx", "w").close()
    with pytest.raises(InputError):
        read_sets(tmp_path / "other.xlsx")


def test_as_sets(assert_same):
    arrays = [rows[:size] for rows, size in zip(FULL, SIZES, strict=True)]
    sets = as_sets(arrays)
    assert as_sets(sets) is sets
    assert as_sets(padded(0)).sizes.tolist() == [4] * 4
    assert_same(as_sets(np.ma.masked_equal(padded(0), 0)), sets)
    np.testing.assert_array_equal(read_sets(arrays, weight=None, ignore="1").values, FULL[MASK][:, [0, 2]])
    for table in (FULL[0], pl.DataFrame({"x": [1]}), "table.csv"):
        with pytest.raises(InputError, match="read_sets"):
            as_sets(table)


def test_torch_geometric():
    import torch
    from torch_geometric.data import Batch, Data

    rows = [torch.tensor(rows[:size]) for rows, size in zip(FULL, [2, 0, 4, 0], strict=True)]
    graphs = [Data(x=x[:, :1], pos=x[:, 1:], y=torch.tensor([index])) for index, x in enumerate(rows)]
    for read in (as_sets, read_sets):
        for source in (graphs, Batch.from_data_list(graphs)):
            sets = read(source)
            assert (sets.sizes.tolist(), sets.target.tolist(), sets.roles.positions) == (
                [2, 0, 4, 0],
                [0, 1, 2, 3],
                ("1", "2"),
            )
            np.testing.assert_array_equal(sets.values, torch.cat(rows))
