"""Dates, times of day and durations, written by the standard library and read back."""

import datetime as dt
import random
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from setwise._build.align import align_columns
from setwise._reading.read import read_sets
from setwise._sets import Column
from setwise.errors import InputError

DAYS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d.%m.%y", "%m/%d/%y"),
    *("{month}/{day}/%Y", "{day}.{month}.%Y", "%d %b %Y", "{day} %B %Y", "%d-%b-%y", "%d%b%Y", "%b {day}, %Y"),
    *("%A, %B {day}th, %Y", "%a, %d %b %Y", "%Y年{month}月{day}日"),
]
CLOCKS = {"": 86400, " %H:%M": 60, " %H:%M:%S": 1, "T%H:%M:%S.%f": 0.125, " %I:%M %p": 60, ", %I:%M:%S%p": 1}
ZONES = {"": 0, "Z": 0, " UTC": 0, "+05:30": 5.5, " -0800": -8, "+01": 1, " EST": -5, " GMT+2": 2}


def table(cells):
    return pl.DataFrame({"set_id": ["a"] * len(cells), "when": cells})


def seconds(*parts):
    return dt.datetime(*parts, tzinfo=dt.UTC).timestamp()


@pytest.mark.parametrize("day", DAYS)
def test_every_spelling_reads_back(day, write):
    rng = random.Random(day)
    for clock, step in CLOCKS.items():
        zone = rng.choice(list(ZONES)) if clock else ""
        truth = [seconds(2024, 1, 20), *(rng.randrange(10**8, 2 * 10**9) / 1.3 // step * step for _ in range(12))]
        local = [dt.datetime.fromtimestamp(each + ZONES[zone] * 3600, dt.UTC) for each in truth]
        cells = [each.strftime(day + clock).format(day=each.day, month=each.month) + zone for each in local]
        sets = read_sets(write(table([*cells, None, "NA"]).write_csv()))
        assert sets.columns[0].kind == "date", cells
        np.testing.assert_array_equal(sets.values[:, 0], [*truth, np.nan, np.nan], err_msg=str(cells))


def test_typed_dates_agree_in_every_format(tmp_path):
    moments = [dt.datetime(1969, 7, 20, 20, 17, 40), dt.datetime(2024, 2, 29, 12, 0, 1)]
    clocks, spans = [dt.time(0, 0, 30), dt.time(14, 5)], [dt.timedelta(seconds=90), dt.timedelta(days=70, hours=2)]
    frame = table(moments).with_columns(day=pl.col("when").dt.date(), clock=pl.Series(clocks), span=pl.Series(spans))
    frame.write_parquet(tmp_path / "parquet")
    frame.write_ndjson(tmp_path / "jsonl")
    frame.to_pandas().to_csv(tmp_path / "csv")
    with xlsxwriter.Workbook(tmp_path / "xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, frame.columns)
        formats = [book.add_format({"num_format": each}) for each in ("@", "d/m/y h:mm", "d/m/y", "h:mm", "[h]:mm")]
        for row, cells in enumerate(frame.rows(), 1):
            for column, cell in enumerate(cells):
                sheet.write(row, column, 70 + 1 / 12 if cell == spans[1] else cell, formats[column])
    zoned = frame.with_columns(pl.col("when").dt.cast_time_unit("ns").dt.convert_time_zone("Asia/Tokyo"))
    mixed = pd.Series(
        [m.replace(tzinfo=dt.UTC).astimezone(ZoneInfo(z)) for m, z in zip(moments, ["CET", "Japan"], strict=True)]
    )
    frames = [
        frame,
        frame.to_pandas(),
        frame.to_dicts(),
        zoned,
        zoned.to_pandas(),
        frame.to_pandas().assign(when=mixed),
    ]
    for source in (*frames, *tmp_path.iterdir()):
        sets = read_sets(source)
        assert [column.kind for column in sets.columns] == ["date", "date", "numeric", "numeric"], source
        assert sets.values.tolist() == [
            [seconds(1969, 7, 20, 20, 17, 40), seconds(1969, 7, 20), 30, 90],
            [seconds(2024, 2, 29, 12, 0, 1), seconds(2024, 2, 29), 50700, 70 * 86400 + 7200],
        ], source


def test_day_and_month_are_never_guessed():
    unsure, february = table(["01/02/2024", "03/03/2024"]), seconds(2024, 2, 1)
    with pytest.raises(InputError, match="'01/02/2024'.*--date-format"):
        read_sets(unsure)
    assert read_sets(unsure, date_format="%d/%m/%Y").values[0, 0] == february
    assert read_sets(unsure.with_columns(other=pl.lit("13/02/2024"))).values[0, 0] == february
    model = read_sets(table(["31.01.2024"]))
    assert read_sets(unsure, like=model).values[0, 0] == february
    assert read_sets(unsure, like=read_sets(table(["01/31/2024"]))).values[0, 0] == seconds(2024, 1, 2)
    with pytest.raises(InputError, match="--date-format"):
        read_sets(unsure, like=read_sets(table(["2024-01-31"])))
    with pytest.raises(InputError, match="row 3.*got '01/13/2024'"):
        read_sets(table(["13/01/2024", "14/01/2024", "01/13/2024"]))


def test_a_file_spelt_against_the_models_format_needs_its_own():
    model = read_sets(table(["01/02/2024"]), date_format="%d/%m/%Y")
    other = table(["02/01/2024", "02/13/2024"])
    with pytest.raises(InputError, match="02/13/2024.*--date-format"):
        read_sets(other, like=model)
    assert read_sets(other, like=model, date_format="%m/%d/%Y").values[0, 0] == seconds(2024, 2, 1)


def test_one_late_cell_settles_a_streamed_column(tmp_path, stream, monkeypatch):
    monkeypatch.setattr("setwise._sources.limits.MAX_CATEGORIES", 5)
    table([f"01/02/2024 {row // 60}:{row % 60:02}" for row in range(400)] + ["01/13/2024"]).write_parquet(
        tmp_path / "t"
    )
    assert stream(tmp_path / "t").values[0, 0] == seconds(2024, 1, 2)


def test_numbers_are_dates_only_when_asked():
    assert read_sets(table([20240131])).columns[0].kind == "numeric"
    assert read_sets(table(["1.2.10", "2.0.11"])).columns[0].kind == "categorical"
    assert read_sets(table([20240131]), dates="when").values[0, 0] == seconds(2024, 1, 31)
    assert read_sets(table([45322.5]), dates="when").values[0, 0] == seconds(2024, 1, 31, 12)
    assert read_sets(table([1700000000]), time="when", date_format="%s").columns[0].kind == "date"
    assert read_sets(table(["2024 day 032"]), date_format="%Y day %j").values[0, 0] == seconds(2024, 2, 1)
    with pytest.raises(InputError, match="date format"):
        read_sets(table(["2024-01-31"]), date_format="%Y %H")
    with pytest.raises(InputError, match="row 10.*expected a date, got '2023-02-30'"):
        read_sets(table(["2023-02-28"] * 9 + ["2023-02-30"]))


def test_a_model_that_took_dates_for_categories_still_gets_them():
    frame = table(["31 Jan 2024", "2024-02-01"]).with_columns(clock=pl.lit("10:30"))
    old = read_sets(frame, categorical="when,clock")
    dated = Column("when", "categorical", ("2024-02-01", "31 Jan 2024"))
    assert old.columns == read_sets(frame, like=old).columns == (dated, Column("clock", "categorical", ("10:30",)))
    assert align_columns(read_sets(frame), old.columns).values.tolist() == old.values.tolist() == [[1, 0], [0, 0]]
    assert align_columns(old, read_sets(frame).columns).values.tolist() == read_sets(frame).values.tolist()


@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        *(("%a %b %e %H:%M:%S %Y", 0), ("%a %b %d %H:%M:%S CET %Y", 1), ("%a %b %d %H:%M:%S %z %Y", -8)),
        *(("%d/%b/%Y:%H:%M:%S %z", 5.5), ("%d%b%Y:%H:%M:%S", 0), ("%Y%m%dT%H%M%SZ", 0), ("%Y%m%dT%H%M%S%z", 2)),
        *(("%Y-%m-%d %H:%M:%S %z CET", 1), ("%a %b %d %Y %H:%M:%S GMT%z (Japan Standard Time)", 9)),
        *(("%Y/%m/%d %I %p", 0), ("%b %d, %Y, %I%p", 0)),
    ],
)
def test_the_spellings_of_logs_read_back(spelling, hours):
    step = 1 if "%S" in spelling else 3600
    truth = [each // step * step for each in random.Random(spelling).sample(range(10**8, 2 * 10**9), 30)]
    zone = dt.timezone(dt.timedelta(hours=hours))
    cells = [dt.datetime.fromtimestamp(each, zone).strftime(spelling) for each in truth]
    assert read_sets(table(cells)).values[:, 0].tolist() == truth


@pytest.mark.parametrize(
    "cells",
    [["2024-01-31 14:05 IST"], ["31.01.2024 14.05"], ["31. März 2024"], ["2024-W05-3"], ["2024-01-31", "never"]],
)
def test_dates_in_an_unknown_spelling_are_refused(cells):
    with pytest.raises(InputError, match="'when' .* is not read as dates.*--date-format"):
        read_sets(table(cells))
    assert read_sets(table(cells), categorical="when").columns[0].kind == "categorical"
