"""A table's cells in the types that its schema gives them, in an order that does not depend on the source's."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from setwise._build.cells import CellReader
from setwise._schema.columns import MISSING_CATEGORIES, Column
from setwise._schema.findings import Finding, Refusal
from setwise._schema.quoting import shown
from setwise._sources.databases.catalogue import Listed
from setwise._sources.names import Finder
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import as_text, blank_missing, is_text
from setwise._sources.table import ROW, Reading, Table

_WHOLE = r"^(?:0|-?[1-9][0-9]*)(?:\.0*)?$"
_NO_ID = ("", "NULL", "null", "\\N", "NaN", "nan")
_EXACT: dict[type, int] = {pl.Float32: 2**24, pl.Float64: 2**53}


@dataclass(frozen=True, eq=False)
class Cells:
    """Some columns of a table as its source has them."""

    name: str
    table: Table
    frame: pl.DataFrame
    reader: CellReader

    @classmethod
    def load(cls, name: str, listed: Listed, columns: Sequence[str], ids: Collection[str], reading: Reading) -> Self:
        """Fetch only these columns. Those in ``ids`` keep their spelling."""
        finder = Finder(listed.names, f"Table {shown(name)}")
        theirs = [finder.find(column, "which the model needs") for column in columns]
        table = listed.open(theirs)
        cleaned = Finder(table.names, table.source)
        theirs = [cleaned.find(column.strip(), "which it lists") for column in theirs]
        text = [their for their, column in zip(theirs, columns, strict=True) if column in ids]
        whole = pl.concat(list(table.load(theirs, text)), how="vertical_relaxed")
        frame = pl.DataFrame([whole[their].alias(column) for their, column in zip(theirs, columns, strict=True)])
        return cls(name, table, frame, CellReader(reading, table))

    def ids(self, column: str) -> pl.Series:
        """Return a column of ids, as integers if all are plain whole numbers, and else as text."""
        cells = self.frame[column]
        if cells.dtype.base_type() in _EXACT and (cells.fill_nan(None).abs() > _EXACT[cells.dtype.base_type()]).any():
            raise Refusal(Finding("ids_as_floats", f"{self.name}.{column}"))
        return _plainest(cells, _NO_ID, self.reader.reading)

    def typed(self, columns: Sequence[Column], ids: Collection[str], key: Sequence[str] = ()) -> pl.DataFrame:
        """Return these columns and ids, which ``reader`` has surveyed, sorted by ``key`` or else by all of them."""
        cells = {column.name: self.converted(column) for column in columns}
        cells |= {name: self.ids(name) for name in ids if name not in cells}
        frame = pl.DataFrame([cells[name] for name in self.frame.columns if name in cells])
        order = [frame[name] for name in key or frame.columns]
        return frame.with_row_index(ROW).with_columns(pl.col(ROW).cast(pl.Int64)).sort(order, maintain_order=True)

    def needs_survey(self, columns: Sequence[Column]) -> bool:
        """Whether some of these numbers or dates are text, whose spelling must be worked out."""
        return any(each.kind in ("numeric", "date") and is_text(self.frame[each.name].dtype) for each in columns)

    def survey(self, columns: Sequence[Column]) -> None:
        for column in columns:
            self.reader.survey(self.frame[column.name], column.kind)

    def converted(self, column: Column) -> pl.Series:
        cells, reader = self.frame[column.name], self.reader
        if column.kind in ("categorical", "text"):
            absent = [word for word in MISSING_CATEGORIES if word not in column.categories]
            plain = _plainest(cells, absent, reader.reading)
            return plain.cast(pl.String) if column.kind == "text" else plain
        if cells.dtype == pl.Boolean or (
            cells.dtype.is_integer() and column.kind != "date" and not reader.reading.missing
        ):
            return (
                cells if cells.dtype == pl.Boolean else cells.cast(pl.Int128 if cells.dtype == pl.UInt64 else pl.Int64)
            )

        def place(row: int) -> str:
            return f"{self.table.place(row)} of table {shown(self.name)}"

        numbers = reader.convert(cells, reader.conversion(cells, column), place).fill_nan(None).alias(column.name)
        if column.kind == "date":
            return (numbers * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
        if not is_text(cells.dtype):
            return numbers
        if cells.count() and cells.cast(pl.String).str.to_lowercase().is_in(["true", "false", ""]).all():
            return numbers.cast(pl.Boolean)
        return _whole_if_exact(numbers)


def _plainest(cells: pl.Series, absent: Sequence[str], reading: Reading) -> pl.Series:
    """Return ids or categories in one type for every source: 7, 7.0 and "7" are 7, and "007" stays text."""
    if dates.is_date(cells.dtype):
        return cells.cast(pl.Datetime("us", getattr(cells.dtype, "time_zone", None))).dt.replace_time_zone(None)
    if cells.dtype.is_integer() and not reading.missing:
        narrow = cells.cast(pl.Int64, strict=False)
        return narrow if narrow.count() == cells.count() else cells.cast(pl.String)
    if cells.dtype == pl.Boolean:
        return cells
    if cells.dtype.is_float() and not reading.missing:
        return _whole_if_exact(cells.cast(pl.Float64).fill_nan(None))
    text = blank_missing(as_text(cells), reading, tuple(absent)).alias(cells.name)
    if text.str.contains(_WHOLE).all():
        whole = text.str.replace(r"\.0*$", "").cast(pl.Int64, strict=False)
        if whole.count() == text.count():
            return whole
    return text.str.normalize("NFC")


def _whole_if_exact(numbers: pl.Series) -> pl.Series:
    is_whole = ((numbers == numbers.round()) & (numbers.abs() <= 2**53)).all()
    return numbers.cast(pl.Int64) if is_whole else numbers
