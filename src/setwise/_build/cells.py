"""The one column typing: whether a column holds numbers, categories, dates or text, and its cells as float64."""

from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from setwise._sets import Column
from setwise._sources.spelling import dates
from setwise._sources import limits
from setwise._sources.spelling.dates import Spelling
from setwise._sources.spelling.numbers import MISSING_CATEGORIES, as_text, blank_missing, canonical, is_text, looks_numeric
from setwise._sources.spelling.numeric import NumberReader
from setwise._schema.quoting import shown
from setwise._sources.table import Place, Reading, Table
from setwise._build.words import bucket, hashed_column, is_free_text
from setwise.errors import InputError

_SAMPLE_CELLS = 200
_SERIALS, _SERIAL_OF_1970 = (30_000, 70_000), 25_569  # The day numbers of spreadsheets, from 1982 to 2091.
_SHARE_OF_DATES = 0.8  # Above this, the other cells of a column are mistakes.


@dataclass(frozen=True)
class Feature:
    """What is known of a column before its cells are read.

    Attributes:
        kind: A kind of `Column`; "time" for a date or a number; or None where the cells decide.
        known: The model's column that this one stands for.
    """

    kind: str | None = None
    known: Column | None = None


@dataclass(frozen=True)
class Conversion:
    """How to turn one column's cells into float64.

    Attributes:
        codes: Each distinct cell and its code, where all are known beforehand.
        absent: The words that mean missing among categories.
        seen: The strings of a text column and their codes, which grow with each batch.
    """

    column: Column
    decimal_comma: bool = False
    codes: tuple[pl.Series, pl.Series] | None = None
    spelling: Spelling | None = None
    absent: tuple[str, ...] = MISSING_CATEGORIES
    seen: dict[str, int] = field(default_factory=dict)


class ColumnReader:
    """Types and converts the columns of one table, which share a decimal mark and an order of day and month."""

    def __init__(self, reading: Reading, table: Table) -> None:
        self.reading, self.table, self.numbers = reading, table, NumberReader(reading, table.decimal_comma)
        self._orders: dict[str, bool | None] = {}  # For each column of written dates, whether the day is first.

    def survey(self, series: pl.Series, feature: Feature) -> None:
        """Take a column's evidence on the table's habits. Survey every column before deciding any."""
        if is_text(series.dtype) and not self.reading.version_1 and feature.kind in (None, "time", "date"):
            sample, format = _sample(series), self._format(series.name)
            if (
                dates.may_be_dates(sample, format)
                and dates.share_of_dates(self._dates_text(sample).drop_nulls(), format) >= _SHARE_OF_DATES
            ):
                self._orders[series.name] = dates.day_first(series.cast(pl.String))
        if series.name not in self._orders and feature.kind not in ("date", "text"):
            self.numbers.survey(series)

    def decide(self, series: pl.Series, feature: Feature, counts: pl.Series | None = None) -> Conversion:
        """Type a column from its cells, or from its distinct cells and their ``counts``."""
        name, dtype, kind = series.name, series.dtype, feature.kind
        if kind in (None, "time"):
            kind = self._kind(series, counts, timed=kind == "time")
        if kind == "categorical":
            return self._categories(series, feature.known)
        if kind == "text":
            return Conversion(Column(name, "text"))
        if kind == "date":
            spelling = Spelling() if dates.is_date(dtype) else self.spelling(series, feature.known)
            return Conversion(Column(name, "date", (), spelling.format, spelling.day_first), spelling=spelling)
        if dates.is_date(dtype):
            raise InputError(f"Column {shown(name)} holds dates where numbers are needed. Convert it to numbers.")
        if feature.kind is None:
            self.numbers.doubt_codes(series)
        return Conversion(Column(name), is_text(dtype) and self.numbers.decimal_comma(series))

    def convert(self, series: pl.Series, conversion: Conversion, place: Place, *, cure: str = "") -> pl.Series:
        """Return Float64 cells, null or NaN where missing. A cell that does not fit its column is an error."""
        column = conversion.column
        if conversion.spelling is not None:
            return self.dates(series, conversion.spelling, place, cure)
        if conversion.codes is None and column.kind == "numeric":
            return self.numbers.convert(series, conversion.decimal_comma, place, cure)
        series = _comparable(series)
        if conversion.codes is not None:
            cells, codes = conversion.codes
        else:
            cells, seen = series.unique(maintain_order=True).drop_nulls(), conversion.seen
            if column.hashed:
                found = [label and bucket(label) for label in self._labels(cells, conversion.absent)]
            else:
                text = blank_missing(as_text(cells), self.reading, conversion.absent).str.normalize("NFC")
                text = text.str.replace_all("\u00a0", " ", literal=True)
                found = [cell and seen.setdefault(cell, len(seen)) for cell in text.to_list()]
            codes = pl.Series(found, dtype=pl.Float64)
        return series.replace_strict(cells, codes, default=None, return_dtype=pl.Float64)

    def spelling(self, series: pl.Series, known: Column | None) -> Spelling:
        """Day and month are settled by a format, the column itself, the model, or the table's other columns."""
        name, text = series.name, self._dates_text(series).drop_nulls()
        format = self._format(name)
        if not format and known and known.date_format and not dates.parse_format(text, known.date_format).null_count():
            format = known.date_format
        if (order := dates.order_of(format)) is None:
            order = self._orders[name] if name in self._orders else dates.day_first(text)
        if format and not dates.parse_format(text, format).count():
            format = None
        rest = text.filter(dates.parse_format(text, format).is_null()) if format else text
        if order is None and (cell := dates.first_ambiguous(rest)) is not None:
            others = set(self._orders.values()) - {None}
            if known is not None and known.day_first is not None:
                order = known.day_first
            elif len(others) == 1:
                order = others.pop()
            else:
                mark = next(letter for letter in cell if letter in "-/.")
                raise InputError(
                    f"Column {shown(name)}: {shown(cell)} could have the day or the month first, and no cell shows "
                    f"which. Pass --date-format '%d{mark}%m{mark}%Y' or --date-format '%m{mark}%d{mark}%Y'."
                )
        if order is not None and not self._format(name):
            first = "day" if order else "month"
            self.reading.guess(f"Dates in column {shown(name)} have the {first} first (--date-format overrules this).")
        return Spelling(format, order)

    def dates(self, series: pl.Series, spelling: Spelling, place: Place, cure: str = "") -> pl.Series:
        if dates.is_date(series.dtype):
            return dates.seconds(series)
        text = self._dates_text(series)
        found = dates.parse_dates(text, spelling)
        if not found.count() and (days := text.cast(pl.Float64, strict=False)).is_between(*_SERIALS).all():
            if days.count():
                self.reading.guess(
                    f"Column {shown(series.name)} counts days as spreadsheets do, from 30 December 1899."
                )
            found = ((days - _SERIAL_OF_1970) * 86400).round(3)
        if len(stray := (found.is_null() & text.is_not_null()).arg_true()):
            cell, more = shown(text[stray[0]]), f" (and {len(stray) - 1:,} more cells)" if len(stray) > 1 else ""
            raise InputError(
                f"Column {shown(series.name)}, {place(stray[0])}: expected a date, got {cell}{more}. Correct it, or "
                f"pass --date-format with its spelling (%s for seconds since 1970), or --missing {cell}{cure}."
            )
        return found

    def _format(self, name: str) -> str | None:
        return self.table.dates.get(name) or self.reading.date_format

    def _dates_text(self, series: pl.Series) -> pl.Series:
        return blank_missing(as_text(series), self.reading, (*MISSING_CATEGORIES, *dates.MISSING_DATES, "-", "--"))

    def _kind(self, series: pl.Series, counts: pl.Series | None, *, timed: bool) -> str:
        name, dtype = series.name, series.dtype
        if dates.is_date(dtype) or (name in self._orders and (timed or dtype == pl.String)):
            return "date"
        if timed:
            format, sample = self._format(name), self._dates_text(_sample(series)).drop_nulls()
            return (
                "date" if format and len(sample) and not dates.parse_format(sample, format).null_count() else "numeric"
            )
        if dtype != pl.String:
            return "categorical" if is_text(dtype) else "numeric"
        if name not in self.table.strings and self.numbers.holds_numbers(series, counts):
            return "numeric"
        cells = series.drop_nulls().unique(maintain_order=True)
        if not self.reading.version_1 and (cell := dates.resembling_dates(_sample(cells))):
            self.reading.doubt(
                f"Column {shown(name)} has cells such as {shown(cell)}, and is not read as dates. If it holds dates, "
                f"pass --dates {shown(name)}, with --date-format or --missing; if not, --categorical or --text."
            )
        n_cells = series.count() if counts is None else int(counts.filter(series.is_not_null()).sum())
        if not self.reading.version_1 and is_free_text(_sample(cells), len(cells), n_cells):
            self.reading.guess(f"Column {shown(name)} holds free text (--categorical overrules this).")
            return "text"
        return "categorical"

    def _categories(self, series: pl.Series, known: Column | None) -> Conversion:
        name, cells = series.name, _comparable(series).unique().drop_nulls()
        # A word such as None is a category if the file declares it one, or the model has it.
        declared = name in self.table.categorical and not self.reading.version_1
        kept: Collection[str] = set(known.categories) if known else MISSING_CATEGORIES if declared else ()
        absent = tuple(word for word in MISSING_CATEGORIES if word not in kept)
        if known.hashed if known else len(cells) > limits.MAX_CATEGORIES:
            if not known:
                self.reading.guess(
                    f"Column {shown(name)} has more than {limits.MAX_CATEGORIES:,} categories, which are hashed."
                )
            return Conversion(hashed_column(name))
        labels = self._labels(cells, absent)
        categories = sorted({label for label in labels if label is not None})
        code: dict[str | None, float] = {label: float(index) for index, label in enumerate(categories)}
        codes = pl.Series([code.get(label) for label in labels], dtype=pl.Float64)
        return Conversion(Column(name, "categorical", tuple(categories)), codes=(cells, codes))

    def _labels(self, cells: pl.Series, absent: tuple[str, ...]) -> list[str | None]:
        raw = as_text(cells)
        text = blank_missing(raw, self.reading, absent)
        self.numbers.note_missing(raw, text)
        labels = text.to_list()
        if self.numbers.has_decimal_commas:
            labels = [cell.replace(",", ".") if cell and looks_numeric(cell) else cell for cell in labels]
        return [cell and canonical(cell) for cell in labels]


def _comparable(series: pl.Series) -> pl.Series:
    return series.cast(pl.String) if is_text(series.dtype) or series.dtype == pl.Null else series


def _sample(series: pl.Series) -> pl.Series:
    """Some cells from all over the column."""
    given = series.drop_nulls()
    return given.gather_every(max(len(given) // _SAMPLE_CELLS, 1))
