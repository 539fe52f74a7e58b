"""Cells as people save them give the sets of a clean table."""

import datetime as dt
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from setwise import read_sets
from setwise.errors import InputError, SetwiseWarning

ROWS = range(40)


def column(cells, name="x"):
    return pl.DataFrame({"set_id": np.arange(len(cells)) // 2, name: cells})


def utc(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize(
    "cells",
    [
        [*(str(536000 + k % 9) for k in ROWS), "C536379"],
        [*(str(85100 + k % 9) for k in ROWS), "85123A", "84406B", "POST"],
        [*(str(k % 9 * 37) for k in ROWS), "R17", "R230", "r41"],
        [*(str(94100 + k % 9) for k in ROWS), "02139", "K1A 0B1"],
    ],
)
def test_codes_among_digits_are_categories(cells):
    assert set(read_sets(column(cells)).columns[0].categories) == set(cells)


@pytest.mark.parametrize(
    "typos", [["52O00"], ["52000x"], ["O2000"], ["ten"], ["52000W", "53000W"], ["12kg", "9kg", "30kg"]]
)
def test_a_typo_in_a_quantity_is_refused(typos):
    with pytest.raises(InputError, match="row 41: expected a number"):
        read_sets(column([*(str(50000 + 311 * k) for k in ROWS), *typos]))


@pytest.mark.parametrize("markers", [[-999.0], [9999.0], [-99.0], [-9999.0, 999.0], [float(np.float32(-999.9))]])
def test_markers_are_missing_in_training_and_in_a_batch_of_one(markers, tmp_path, stream):
    table = column([*(18.0 + k % 5 for k in range(1500)), *markers])
    table.write_parquet(tmp_path / "t.parquet")
    with pytest.warns(SetwiseWarning, match="read as missing"):
        sets, streamed = read_sets(table), stream(tmp_path / "t.parquet")
    assert np.isnan(sets.values).sum() == np.isnan(streamed.values).sum() == len(markers)
    assert np.isnan(read_sets(column(markers), like=sets).values).all()
    assert read_sets(table, keep="x").values[-1, 0] == markers[-1]


@pytest.mark.parametrize("cells", [[5, 480, 999], [-999, -700, 300], [9.99, 19.99, 149.99, 999], [0, 40, 99]])
def test_values_that_only_look_like_markers_stay(cells):
    sets = read_sets(column(np.array(cells, float)))
    assert sets.values.ravel().tolist() == cells
    assert read_sets(column([1.0, 2.0, cells[-1]]), like=sets).values[-1, 0] == cells[-1]


@pytest.mark.parametrize("marker", ["9999-12-31 23:59:59", "1900-01-01", "0001-01-01", "2999-12-31", "1/1/1753"])
def test_the_ends_of_calendars_are_missing(marker):
    with pytest.warns(SetwiseWarning, match="read as missing"):
        sets = read_sets(column(["1931-05-02", "2004-01-31", marker]))
    np.testing.assert_array_equal(sets.values.ravel(), [utc(1931, 5, 2), utc(2004, 1, 31), np.nan])
    assert np.isnan(read_sets(column([marker]), like=sets).values).all()


def test_a_marker_in_a_target_is_refused():
    table = pl.DataFrame({"set_id": ROWS, "x": 1.0, "target": [-999, *range(39)]})
    with pytest.raises(InputError, match="--missing=-999"):
        read_sets(table)


@pytest.mark.parametrize(
    "last",
    [
        "Total,780,80",
        "Grand total:,780,",
        ",780,80",
        "Gesamtsumme,780,80",
        "合计,780,80",
        "Yhteensä,780,80",
        "Average,19.5,2",
    ],
)
def test_a_line_of_totals_is_left_out(last, write, assert_same):
    rows = "set_id,x,y\n" + "".join(f"s{k},{k * 7 % 40},2\n" for k in ROWS)
    assert_same(read_sets(write(rows + last), keep="x"), read_sets(write(rows), keep="x"))


def test_subtotals_are_left_out_and_a_company_called_total_is_not(write):
    assert read_sets(write("set_id,x\na,1\na,2\na Total,3\nb,4\nb,5\nb Total,9\nGrand Total,12\n")).sizes.tolist() == [
        2,
        2,
    ]
    assert read_sets(write("set_id,x\nBP,10\nShell,25\nTotal,19\n")).ids[-1] == "Total"
    assert read_sets(write("set_id,x\nBP,1\nBP,1\nTotal,2\nBP,5\nBP,3\nTotal,4\n")).sizes.tolist() == [4, 2]
    with pytest.raises(InputError, match="id is missing"):
        read_sets(write("set_id,x\na,10\nb,25\n,19\n"))


def test_ids_are_one_in_any_unicode_form_and_as_floats_and_keep_their_spelling():
    apart = unicodedata.normalize("NFD", "Zoë")
    rows = pl.DataFrame({"set_id": [apart, "Zoë", "7.0", "7", "007"], "x": 1.5})
    sets = read_sets(rows, targets=pl.DataFrame({"set_id": ["007", "7", "Zoë"], "target": [1, 2, 3]}))
    assert (sets.ids.tolist(), sets.sizes.tolist()) == ([apart, "7.0", "007"], [2, 2, 1])
    assert sets.target.tolist() == [3, 2, 1]


@pytest.mark.parametrize("ids", [["1.23457E+14"], [1.2345678901234567e17]])
def test_rounded_ids_are_refused(ids):
    with pytest.raises(InputError, match="lost to rounding"):
        read_sets(pl.DataFrame({"set_id": ids, "x": 1.5}))


def test_ids_that_are_alike_by_chance_are_not_refused():
    rows = pl.DataFrame({"set_id": ["k", "aB", "x1", "x2", "x3"], "x": 1.5})
    people = pl.DataFrame({"set_id": ["k", "Ab", "y1", "y2", "y3"], "age": 30})
    with pytest.warns(SetwiseWarning, match="name no set"):
        assert read_sets(rows, target="x", tables={"people": people}).tables["people"].sizes.sum() == 1


@pytest.mark.parametrize(
    "form", ["[{}, {}]", "[ {}  {}]", "{{{},{}}}", "({}, {})", "{};{}", "[np.float64({}), np.float64({})]"]
)
def test_a_vector_in_one_cell_is_a_vector(form, tmp_path, assert_same):
    vectors = np.random.default_rng(0).normal(size=(8, 2)).tolist()
    column([form.format(*each) for each in vectors]).write_csv(path := tmp_path / "t.csv")
    assert_same(read_sets(path), clean := read_sets(column(vectors)))
    assert_same(read_sets(path, like=clean), clean)
    assert read_sets(path, categorical="x").columns[0].kind == "categorical"


@pytest.mark.parametrize("lists", [[[1.5], [], [2.5, 3.5]], [["milk", "it's"], ["tea"]], [[[1, 2], [3, 4]], [[5, 6]]]])
def test_a_list_in_one_cell_is_a_set(lists, assert_same):
    clean = pl.DataFrame({"set_id": range(len(lists)), "x": lists})
    written = clean.with_columns(x=pl.Series(map(str, lists)))
    assert_same(sets := read_sets(written), read_sets(clean))
    assert read_sets(written[:1], like=sets).sizes.tolist() == [len(lists[0])]


def test_tags_of_elements_stay_words_and_a_shortened_vector_is_refused():
    tags = column(["['a', 'b']", "['a']"])
    assert read_sets(tags[:1], like=read_sets(tags)).columns[0].categories == ("['a', 'b']",)
    with pytest.raises(InputError, match="row 1: expected a whole list"):
        read_sets(column([str(np.arange(2000.0))] * 2))


@pytest.mark.parametrize("form", ["$({})", "(${})", "$ ({})", "({})", "{}-", "-€{}", "({} €)", "USD -{}"])
def test_amounts_in_accounting_style(form):
    assert read_sets(column([form.format("1,203.25"), "7.50"])).values.ravel().tolist() == [-1203.25, 7.5]


def test_another_currency_than_in_training_is_refused():
    with pytest.raises(InputError, match="is in €"):
        read_sets(column(["€5"]), like=read_sets(column(["$5", "$ -"])))


def test_dates_in_an_index_are_a_column(tmp_path):
    frame = pd.DataFrame({"set_id": [1, 1], "x": [0.5, 1.5]}, pd.date_range("2024-01-30", periods=2))
    frame.to_csv(tmp_path / "t.csv")
    for source in (frame, frame.to_period("D"), tmp_path / "t.csv"):
        assert read_sets(source).values[:, 0].tolist() == [utc(2024, 1, 30), utc(2024, 1, 31)]


def test_a_spreadsheets_day_numbers_and_errors(write):
    sets = read_sets(write("set_id,Order date,pay,x\na,45322,45322,#DIV/0!\nb,45323,45323,1.5\n"))
    np.testing.assert_array_equal(sets.values[0], [utc(2024, 1, 31), 45322, np.nan])


def test_a_zone_that_is_an_offset(tmp_path):
    moment = pd.Timestamp("2024-01-31 12:00+05:45")
    pd.DataFrame({"set_id": [1], "at": [moment]}).to_parquet(tmp_path / "t.parquet")
    assert read_sets(tmp_path / "t.parquet").values[0, 0] == utc(2024, 1, 31, 6, 15)


@pytest.mark.parametrize(
    ("cell", "format"),
    [
        ("1706709909250", "%s"),
        ("1706709909250000", "%s"),
        ("2024-01-31 14:05:09,25", "%Y-%m-%d %H:%M:%S,%f"),
        ("EST 2024-01-31 09:05:09.250", "%Z %Y-%m-%d %H:%M:%S.%f"),
        ("24/01/31 14:05:09.25", "%y/%m/%d %H:%M:%S.%f"),
    ],
)
def test_date_formats_mean_what_they_do_in_strftime(cell, format):
    assert read_sets(column([cell]), dates="x", date_format=format).values[0, 0] == utc(2024, 1, 31, 14, 5, 9, 250000)


def test_an_unknown_zone_and_a_year_that_may_be_first_are_refused():
    with pytest.raises(InputError, match="expected a date"):
        read_sets(column(["2024-01-31 14:05 IST"]), dates="x", date_format="%Y-%m-%d %H:%M %Z")
    with pytest.raises(InputError, match="--date-format '%y/%m/%d'"):
        read_sets(column(["24/03/01", "24/03/02", "24/04/17"]))
