"""From one table's cells to float64, for columns whose kinds are decided: numbers, categories, dates or text."""

from dataclasses import dataclass, field, replace

import polars as pl

from setwise._build.buckets import bucket, bucket_names
from setwise._build.selection import UNDECIDED
from setwise._schema.quoting import shown
from setwise._sets import Column
from setwise._sources.spelling import dates, markers
from setwise._sources.spelling.dates import Spelling
from setwise._sources.spelling.numbers import (
    MISSING_CATEGORIES,
    as_text,
    blank_missing,
    canonical,
    is_text,
    looks_numeric,
)
from setwise._sources.spelling.numeric import NumberReader
from setwise._sources.table import Place, Reading, Table
from setwise.errors import InputError

_SAMPLE_CELLS = 200
SERIALS, _SERIAL_OF_1970 = (30_000, 70_000), 25_569  # The day numbers of spreadsheets, from 1982 to 2091.
_SHARE_OF_DATES = 0.8  # Above this, the other cells of a column are mistakes.


@dataclass(frozen=True)
class Conversion:
    """How to turn one column's cells into float64.

    Attributes:
        codes: Each distinct cell and its code, where all are known beforehand.
        seen: The strings of a text column and their codes, which grow with each batch.
    """

    column: Column
    decimal_comma: bool = False
    codes: tuple[pl.Series, pl.Series] | None = None
    spelling: Spelling | None = None
    seen: dict[str, int] = field(default_factory=dict)


class CellReader:
    """Converts the columns of one table, which share a decimal mark and an order of day and month."""

    def __init__(self, reading: Reading, table: Table) -> None:
        self.reading, self.table = table.reading or reading, table
        self.numbers = NumberReader(self.reading, table.decimal_comma)
        self._orders: dict[str, bool | None] = {}  # For each column of written dates, whether the day is first.

    def survey(self, series: pl.Series, kind: str = UNDECIDED) -> None:
        """Take a column's evidence on the table's habits. Survey every column before converting any."""
        if is_text(series.dtype) and kind in (UNDECIDED, "date"):
            sample, format = sample_of(series), self.date_format(series.name)
            if (
                dates.may_be_dates(sample, format)
                and dates.share_of_dates(self.dates_text(sample).drop_nulls(), format) >= _SHARE_OF_DATES
            ):
                self._orders[series.name] = dates.day_first(series.cast(pl.String))
        if series.name not in self._orders and kind not in ("date", "text"):
            self.numbers.survey(series)

    def has_dates(self, series: pl.Series) -> bool:
        """Whether a surveyed column is typed as dates, or is written as such."""
        return dates.is_date(series.dtype) or series.name in self._orders

    def conversion(self, series: pl.Series, column: Column) -> Conversion:
        """Return how to read a column of the schema from these cells, which may be only the distinct ones."""
        if column.kind == "categorical":
            return self._categories(series, column)
        if column.kind == "text":
            return Conversion(column)
        if column.kind == "date":
            return Conversion(column, spelling=self.spelling(series, column))
        if dates.is_date(series.dtype):
            raise InputError(
                f"Column {shown(series.name)} holds dates where numbers are needed. Convert it to numbers."
            )
        given = self.numbers.currency(series)
        if given and column.currency and given != column.currency:
            self.reading.findings.add("other_currency", series.name, given=given, wanted=column.currency)
        return Conversion(column, is_text(series.dtype) and self.numbers.decimal_comma(series))

    def convert(self, series: pl.Series, conversion: Conversion, place: Place, *, cure: str = "") -> pl.Series:
        """Return Float64 cells, null or NaN where missing. A cell that does not fit its column is an error."""
        column = conversion.column
        if conversion.spelling is not None:
            return _without_markers(self.dates(series, conversion.spelling, place, cure), column)
        if conversion.codes is None and column.kind == "numeric":
            return _without_markers(self.numbers.convert(series, conversion.decimal_comma, place, cure), column)
        series = _comparable(series)
        if conversion.codes is not None:
            cells, codes = conversion.codes
        else:
            cells, seen = series.unique(maintain_order=True).drop_nulls(), conversion.seen
            if column.hashed:
                found = [label and bucket(label) for label in self._labels(cells, MISSING_CATEGORIES)]
            else:
                text = blank_missing(as_text(cells), self.reading, MISSING_CATEGORIES).str.normalize("NFC")
                text = text.str.replace_all("\u00a0", " ", literal=True)
                found = [cell and seen.setdefault(cell, len(seen)) for cell in text.to_list()]
            codes = pl.Series(found, dtype=pl.Float64)
        return series.replace_strict(cells, codes, default=None, return_dtype=pl.Float64)

    def readable(self, series: pl.Series, column: Column) -> pl.Series:
        """Return the cells of a column of numbers or dates as Float64, with null where they do not fit."""
        if column.kind == "date" and not dates.is_date(series.dtype):
            return dates.parse_dates(self.dates_text(series).unique(), Spelling(column.date_format, column.day_first))
        return dates.seconds(series) if dates.is_date(series.dtype) else self.numbers.readable(series)

    def spelling(self, series: pl.Series, known: Column) -> Spelling:
        """Day and month are settled by a format, the column itself, the schema, or the table's other columns."""
        if dates.is_date(series.dtype):
            return Spelling()
        name, text = series.name, self.dates_text(series).drop_nulls()
        format = self.date_format(name)
        if not format and known.date_format and not dates.parse_format(text, known.date_format).null_count():
            format = known.date_format
        is_settled = format or known.day_first is not None
        if not is_settled and (cell := dates.maybe_year_first(text)):
            other = f"%d{cell[2]}%m{cell[2]}%y"
            self.reading.findings.add("year_may_be_first", name, example=cell, mark=cell[2], other=other)
        if (order := dates.order_of(format)) is None:
            order = self._orders[name] if name in self._orders else dates.day_first(text)
        if format and not dates.parse_format(text, format).count():
            format = None
        rest = text.filter(dates.parse_format(text, format).is_null()) if format else text
        if order is None and (cell := dates.first_ambiguous(rest)) is not None:
            others = set(self._orders.values()) - {None}
            if known.day_first is not None:
                order = known.day_first
            elif len(others) == 1:
                order = others.pop()
            else:
                mark = next(letter for letter in cell if letter in "-/.")
                raise InputError(
                    f"Column {shown(name)}: {shown(cell)} could have the day or the month first, and no cell shows "
                    f"which. Pass --date-format '%d{mark}%m{mark}%Y' or --date-format '%m{mark}%d{mark}%Y'."
                )
        if order is not None and not self.date_format(name):
            first = "day" if order else "month"
            self.reading.findings.add("day_or_month_first", name, first=first)
        return Spelling(format, order)

    def dates(self, series: pl.Series, spelling: Spelling, place: Place, cure: str = "") -> pl.Series:
        if dates.is_date(series.dtype):
            return dates.seconds(series)
        text = self.dates_text(series)
        found = dates.parse_dates(text, spelling)
        if not found.count() and (days := text.cast(pl.Float64, strict=False)).is_between(*SERIALS).all():
            if days.count():
                self.reading.findings.add("spreadsheet_days", series.name)
            found = ((days - _SERIAL_OF_1970) * 86400).round(3)
        if len(stray := (found.is_null() & text.is_not_null()).arg_true()):
            cell, more = shown(text[stray[0]]), f" (and {len(stray) - 1:,} more cells)" if len(stray) > 1 else ""
            raise InputError(
                f"Column {shown(series.name)}, {place(stray[0])}: expected a date, got {cell}{more}. Correct it, or "
                f"pass --date-format with its spelling (%s for seconds since 1970), or --missing {cell}{cure}."
            )
        return found

    def date_format(self, name: str) -> str | None:
        return self.table.dates.get(name) or self.reading.date_format

    def dates_text(self, series: pl.Series) -> pl.Series:
        return blank_missing(as_text(series), self.reading, (*MISSING_CATEGORIES, *dates.MISSING_DATES, "-", "--"))

    def _categories(self, series: pl.Series, column: Column) -> Conversion:
        if column.hashed:
            return Conversion(replace(column, categories=bucket_names()))
        cells = _comparable(series).unique().drop_nulls()
        labels = self._labels(cells, tuple(word for word in MISSING_CATEGORIES if word not in column.categories))
        categories = sorted({label for label in labels if label is not None})
        code: dict[str | None, float] = {label: float(index) for index, label in enumerate(categories)}
        codes = pl.Series([code.get(label) for label in labels], dtype=pl.Float64)
        return Conversion(replace(column, categories=tuple(categories)), codes=(cells, codes))

    def _labels(self, cells: pl.Series, absent: tuple[str, ...]) -> list[str | None]:
        raw = as_text(cells)
        text = blank_missing(raw, self.reading, absent)
        self.numbers.note_missing(raw, text)
        labels = text.to_list()
        if self.numbers.has_decimal_commas:
            labels = [cell.replace(",", ".") if cell and looks_numeric(cell) else cell for cell in labels]
        return [cell and canonical(cell) for cell in labels]


def _without_markers(cells: pl.Series, column: Column) -> pl.Series:
    for marker in column.markers:
        cells = cells.set(markers.are_at(cells, marker, column.kind).fill_null(False), None)
    return cells


def _comparable(series: pl.Series) -> pl.Series:
    return series.cast(pl.String) if is_text(series.dtype) or series.dtype == pl.Null else series


def sample_of(series: pl.Series) -> pl.Series:
    """Some cells from all over the column."""
    given = series.drop_nulls()
    return given.gather_every(max(len(given) // _SAMPLE_CELLS, 1))
