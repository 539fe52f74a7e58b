"""Folders, workbooks and foreign files: all rows are read once, or the reader stops."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from deltalake import write_deltalake

from setwise import read_sets
from setwise.errors import InputError

TABLE = pl.DataFrame({"set_id": np.arange(12) // 2, "x": np.arange(12) / 4})


def test_a_folder_of_several_formats_is_one_table_without_its_copies(tmp_path, assert_same):
    TABLE[:4].write_parquet(tmp_path / "a.parquet")
    TABLE[:4].write_csv(tmp_path / "a.csv")
    TABLE[4:8].write_csv(tmp_path / "b.csv", separator=";")
    TABLE[8:].write_ndjson(tmp_path / "c.jsonl")
    pl.DataFrame({"set_id": [0], "fold": [1]}).write_csv(tmp_path / "folds.csv")
    assert_same(read_sets(tmp_path), read_sets(TABLE))


def test_a_folder_of_two_kinds_of_array(tmp_path):
    np.savez(tmp_path / "ann.npz", features=np.ones((2, 3)))
    np.save(tmp_path / "bob.npy", np.ones((4, 3)))
    assert read_sets(tmp_path).sizes.tolist() == [2, 4]


def test_a_delta_table_has_only_its_current_rows(tmp_path, assert_same):
    write_deltalake(tmp_path / "d", TABLE[:5].to_arrow())
    write_deltalake(tmp_path / "d", TABLE.to_arrow(), mode="overwrite")
    assert_same(read_sets(tmp_path / "d"), read_sets(TABLE))
    with pytest.raises(InputError, match="Delta table"):
        read_sets(tmp_path, set="set_id")


@pytest.mark.parametrize("stored", [0, "", 3.0])
def test_formulas_need_their_values(stored, tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet()
        sheet.write_row(1, 2, ["set_id", "x", "twice"])
        for row in (2, 3):
            sheet.write_row(row, 2, ["a", 1.5])
            sheet.write_formula(row, 4, f"=D{row + 1}*2", None, stored)
        sheet.write_row(4, 2, ["Total", "=SUM(D3:D4)"])
    assert read_sets(path, ignore="twice").values.tolist() == [[1.5], [1.5]]
    if stored:
        assert read_sets(path).values[:, 1].tolist() == [3, 3]
    else:
        with pytest.raises(InputError, match="'twice' .* never computed, first in E3"):
            read_sets(path)


def test_sheets_with_the_same_columns_need_a_choice(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "t.xlsx") as book:
        TABLE[:4].write_excel(book, "May")
        TABLE[4:].write_excel(book, "June")
    with pytest.raises(InputError, match="same columns.*--sheet"):
        read_sets(path)
    assert len(read_sets(path, sheet="May")) == 2


@pytest.mark.parametrize(
    ("start", "name"),
    [(bytes(12) + b"\xc2\xea\x81\x60", "SAS"), (b"HEADER RECORD*******LIBRARY", "SAS"), (b"\x72\x02\x01\0", "Stata")],
)
def test_a_foreign_format_is_called_by_its_name(start, name, write):
    with pytest.raises(InputError, match=f"is a {name} file"):
        read_sets(write(start + bytes(100), "data"))
