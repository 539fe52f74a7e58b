"""Deciding what each column holds: by a flag, by what its file declares, or by asking each kind about its cells."""

import re
from dataclasses import replace

import polars as pl

from setwise._build.cells import SERIALS, CellReader, sample_of
from setwise._build.scan import Scan
from setwise._build.selection import UNDECIDED, Selection
from setwise._columns.kind import ColumnKind, Evidence
from setwise._columns.registry import KINDS
from setwise._infer.codes import code_among
from setwise._infer.markers import far_markers
from setwise._schema.columns import Column
from setwise._sources import limits
from setwise._sources.names import is_unnamed
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import MISSING_CATEGORIES, as_text, is_text, looks_numeric, number_text

# The kinds by the flag that names their columns. A kind that leaves the type of its cells open comes first.
FLAGGED_KINDS = {kind.flag: kind for kind in sorted(KINDS, key=lambda kind: bool(kind.holds)) if kind.flag}


def declared_columns(part: Selection) -> dict[str, Column]:
    """Return the columns whose kind the format or, overruling it, a flag gives."""
    declared = {name: Column(name, "categorical") for name in part.table.categorical}
    declared |= {name: Column(name, "date") for name in part.table.dates}
    for flag, kind in FLAGGED_KINDS.items():
        declared |= {name: _column(name, kind) for name in part.lists[flag]}
    return declared


def infer_kinds(scan: Scan) -> None:
    """Complete the features of a scanned table, and drop those that are only debris."""
    features = scan.selection.features
    for name, (series, counts) in scan.cells.items():
        if name not in features:
            continue
        if _is_debris(series, scan.reader):
            del features[name]
        else:
            is_time = name == scan.selection.roles.time
            features[name] = infer_column(series, scan.reader, features[name], counts=counts, is_time=is_time)
            if name not in scan.selection.lists["keep"]:
                features[name] = _with_markers(features[name], scan.outlines.get(name, series), scan.reader)
    for target in scan.labels.get("target", ()):
        _refuse_marker(target, scan)
    for name in features.keys() - scan.cells.keys():  # The plain numbers of one array a set.
        features[name] = replace(features[name], kind="numeric")


def infer_column(
    series: pl.Series,
    reader: CellReader,
    declared: Column | None = None,
    *,
    counts: pl.Series | None = None,
    is_time: bool = False,
) -> Column:
    """Return the schema's column for cells that ``reader`` has surveyed, or for distinct cells and their ``counts``."""
    column = declared or Column(series.name, UNDECIDED)
    if column.kind == UNDECIDED:
        column = _time(series, reader) if is_time else _recognised(series, counts, reader)
    if column.kind == "numeric" and (currency := reader.numbers.currency(series)):
        reader.reading.findings.add("currency", series.name, currency=currency)
        return replace(column, currency=currency)
    if column.kind == "categorical" and series.name in reader.table.categorical and is_text(series.dtype):
        column = _with_meaning(column, series)
    if column.kind == "date":
        spelling = reader.spelling(series, column)
        return replace(column, date_format=spelling.format, day_first=spelling.day_first)
    if column.kind == "categorical" and series.drop_nulls().n_unique() > limits.MAX_CATEGORIES:
        reader.reading.findings.add("hashed", series.name, most=limits.MAX_CATEGORIES)
        return replace(column, hashed=True)
    if column.kind == "categorical" and series.name in reader.table.categorical:
        return replace(column, categories=MISSING_CATEGORIES)  # A declared value such as None is not missing.
    return column


def _with_markers(column: Column, series: pl.Series, reader: CellReader) -> Column:
    if column.kind not in ("numeric", "date") or series.dtype in (pl.Duration, pl.Time, pl.Boolean, pl.Null):
        return column
    if not (found := far_markers(reader.readable(series, column), column.kind)):
        return column
    spell = dates.moment_text if column.kind == "date" else number_text
    reader.reading.findings.add("markers", series.name, markers=[spell(each) for each in found])
    return replace(column, markers=found)


def _refuse_marker(target: pl.Series, scan: Scan) -> None:
    """Among a few classes, 99 is one more."""
    if target.dtype.is_numeric() and target.name not in scan.selection.lists.get("keep", ()):
        found = far_markers(target.cast(pl.Float64), "numeric")
        if found and target.n_unique() > 10:
            scan.reader.reading.findings.add("marker_in_target", target.name, marker=number_text(found[0]))


def _column(name: str, kind: type[ColumnKind]) -> Column:
    return Column(name, kind.holds, meaning=kind.meaning)


def _time(series: pl.Series, reader: CellReader) -> Column:
    """A time column holds dates or numbers. Only here can --date-format make dates of what look like numbers."""
    format, sample = reader.date_format(series.name), reader.dates_text(sample_of(series)).drop_nulls()
    fits_format = bool(format) and len(sample) > 0 and not dates.parse_format(sample, str(format)).null_count()
    return Column(series.name, "date" if reader.has_dates(series) or fits_format else "numeric")


def _recognised(series: pl.Series, counts: pl.Series | None, reader: CellReader) -> Column:
    evidence = _evidence(series, counts, reader)
    kinds = sorted(KINDS, key=lambda kind: not kind.meaning)  # The particular kinds have the first say.
    kind = next((kind for kind in kinds if kind.recognises(evidence)), None)
    if kind is not None and kind.recognised_as:
        reader.reading.findings.add("recognised", series.name, what=kind.recognised_as)
    return Column(series.name, "categorical") if kind is None else _column(series.name, kind)


def _with_meaning(column: Column, series: pl.Series) -> Column:
    """Categories that the format declares may be of a particular kind, as the symbols in an XYZ file are."""
    evidence = Evidence("categories", series, series.count())
    kinds = (kind for kind in KINDS if kind.holds == column.kind and kind.meaning and kind.recognises(evidence))
    return next((_column(column.name, kind) for kind in kinds), column)


def _evidence(series: pl.Series, counts: pl.Series | None, reader: CellReader) -> Evidence:
    name = series.name
    n_cells = series.count() if counts is None else int(counts.filter(series.is_not_null()).sum())
    if is_text(series.dtype) and series.dtype != pl.String:
        return Evidence("categories", series, n_cells)
    if reader.has_dates(series) or _are_numbered_days(series):
        return Evidence("dates", series, n_cells)
    may_be_numbers = series.dtype == pl.String and name not in reader.table.strings
    if may_be_numbers and (code := _code_in(series, reader)):
        reader.reading.findings.add("codes", name, example=code)
        return Evidence("categories", series, n_cells)
    if series.dtype != pl.String or (may_be_numbers and reader.numbers.holds_numbers(series, counts)):
        return Evidence("numbers", series, n_cells)
    evidence = Evidence("words", series, n_cells)
    if cell := dates.resembling_dates(evidence.sample):
        reader.reading.findings.add("unread_dates", name, example=cell)
    return evidence


def _are_numbered_days(series: pl.Series) -> bool:
    """Whether a column is called a date, and has the day numbers of a spreadsheet that lost its cell format."""
    if not re.search(r"(?i:(?:^|[^a-z])date)$|[a-z]Date$", series.name):
        return False
    cells = as_text(series).drop_nulls()
    return len(cells) > 0 and cells.cast(pl.Float64, strict=False).fill_null(0).is_between(*SERIALS).all()


def _code_in(series: pl.Series, reader: CellReader) -> str | None:
    numeric, words = reader.numbers.numeric_cells(series)
    if not numeric.any() or not (words.any() or series.str.contains(r"^\s*0[0-9]{2}").any()):
        return None
    numbers, others = (as_text(series.filter(mask)).unique(maintain_order=True) for mask in (numeric, words))
    # A number among phrases does not make codes of them.
    return None if len(others) > 4 * len(numbers) else code_among(series.name, numbers, others)


def _is_debris(series: pl.Series, reader: CellReader) -> bool:
    """Whether a column without a name is empty or numbers the rows, as trailing separators and pandas leave them."""
    if not is_unnamed(series.name):
        return False
    text, names = as_text(series).str.strip_suffix(".0"), reader.table.names
    if not text.count():
        return True
    if reader.has_dates(series):  # The index of a time series.
        return False
    if series.name == names[0] or (series.dtype.is_integer() and series.name == names[-1]):
        named_rows = text.n_unique() == len(text) and not looks_numeric(text[0] or "")
        if named_rows or not text.cast(pl.Int64, strict=False).null_count():
            reader.reading.findings.add("row_index", series.name)
            return True
    reader.reading.findings.add("unnamed_column", series.name)
    return False
