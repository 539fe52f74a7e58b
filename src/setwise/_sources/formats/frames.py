"""Typed columns, from data frames and Parquet. With list columns, each row is a set."""

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sources.formats.nested import common_sizes, numbering, spread, uneven_vectors, with_set_column
from setwise._sources.formats.objects import array_series, series_of
from setwise._sources.limits import check_columns
from setwise._sources.names import clean_names
from setwise._sources.spelling.dates import is_date, seconds
from setwise._sources.table import DEFAULT_SET, Place, Table, library_errors, row_place, select
from setwise.errors import InputError

# From a stored column to one of its features: struct fields by name, and positions in an element's vector.
Route = tuple[str | int, ...]
_DATED = ("datetime", "period", "timestamp", "date32")
_LATEST = 3e11  # In seconds from 1970.
Batches = Callable[[Sequence[str]], Iterable[pl.DataFrame]]


def is_frame(source: Any) -> bool:
    return isinstance(source, pl.DataFrame | pl.LazyFrame) or (
        (hasattr(source, "columns") and hasattr(source, "schema")) or hasattr(source, "iloc")
    )


def open_frame(source: Any) -> Table:
    name = "The data frame"
    allow_offsets_as_zones()
    with library_errors("the data frame", "a table"):
        if isinstance(source, pl.LazyFrame):
            source = source.collect()
        frame = _from_pandas(source, name) if hasattr(source, "iloc") else pl.DataFrame(source).clone()
    return frame_table(frame, name)


def allow_offsets_as_zones() -> None:
    """Arrow allows a zone such as +05:30, at which Polars panics without this switch. `plain` makes it UTC."""
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def open_records(records: Sequence[Mapping[Any, Any]]) -> Table:
    source = "The list of records"
    with library_errors("the list of records", "a table"):
        column = series_of("", [dict(record) for record in records], source)
    return frame_table(column.struct.unnest() if column.dtype == pl.Struct else pl.DataFrame(), source)


def frame_table(frame: pl.DataFrame, source: str, place: Place = row_place) -> Table:
    frame.columns = clean_names(frame.columns, source)
    return typed_table(source, frame.get_columns(), lambda stored: [select(frame, stored)], place)


def typed_table(
    source: str, head: Sequence[pl.Series], batches: Batches, place: Place, *, vectors: bool = False
) -> Table:
    """A table whose ``batches`` of stored columns have the types of ``head``.

    A list holds a set's elements, or with ``vectors`` one element's values.
    """
    columns = {
        column.name: plain(
            column if column.dtype.is_nested() or isinstance(column.dtype, pl.BaseExtension) else column.clear()
        )
        for column in head
    }
    routes = [(name, route) for name, column in columns.items() for route in _routes(column, name, source, vectors)]
    routes = [(name, route) for name, route in routes if route[-1:] != (0,)]
    counts = Counter(_short_name(*found) for found in routes)
    labels = [
        short if counts[short := _short_name(stored, route)] == 1 else ".".join(map(str, (stored, *route)))
        for stored, route in routes
    ]
    origin = dict(zip(clean_names(labels, source), routes, strict=True))
    flat = not any(column.dtype.is_nested() for column in columns.values())

    def load(wanted: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        first_row, chosen = 0, {name: origin[name] for name in wanted if name in origin}
        for batch in batches(list(dict.fromkeys(stored for stored, _ in chosen.values())) or list(columns)[:1]):
            if flat:
                frame = pl.DataFrame([plain(column) for column in batch])
            else:
                frame = _unpack(batch, chosen, DEFAULT_SET in {*wanted} - {*origin}, first_row, place, vectors)
            for name in (name for name, dtype in frame.schema.items() if dtype.is_nested()):
                raise InputError(
                    f"Column {shown(name)} holds maps, or lists nested too deeply. Flatten it, or leave it out."
                )
            yield frame
            first_row += len(batch)

    declared = tuple(name for name in origin if name in columns and columns[name].dtype in (pl.Categorical, pl.Enum))
    paths = {
        name: f"{stored}.{_short_name(stored, route)}"
        for name, (stored, route) in origin.items()
        if any(isinstance(step, str) for step in route)
    }
    texts = {column.name: column.head(64).drop_nulls().to_list() for column in head if column.dtype == pl.String}
    table = Table(source, list(origin), load, place, categorical=declared, paths=paths, head=texts, typed=True)
    if flat or vectors or all(_follow(columns[name].clear(), route, False)[1] is None for name, route in routes):
        return table
    listed = [
        name
        for name, (stored, route) in origin.items()
        if _follow(columns[stored].clear(), route, False)[1] is not None
    ]
    table.collections = {name: _collection(*origin[name]) for name in listed}
    lists = [_as_list(column) for column in columns.values() if _is_list(column)]
    n_lengths = max((each.list.len().drop_nulls().n_unique() for each in lists), default=0)
    if n_lengths == 1 and not any(each.dtype.inner.is_nested() for each in lists):  # type: ignore[attr-defined]
        table.as_vectors = partial(typed_table, source, head, batches, place, vectors=True)
    return with_set_column(table)


def lacks_widths(column: pl.Series) -> bool:
    """Whether a column may hold vectors, of which these rows hold none."""
    blank = _is_list(column) and not column.count()
    return blank or any(route[-1:] == (0,) for route in _routes(column, column.name, "The table", False))


def _is_list(series: pl.Series) -> bool:
    return isinstance(series.dtype, pl.List | pl.Array)


def _as_list(series: pl.Series) -> pl.Series:
    return series.arr.to_list() if isinstance(series.dtype, pl.Array) else series


def _items(series: pl.Series) -> pl.Series:
    lists = _as_list(series)
    filled = lists.filter(lists.list.len() > 0)
    return filled.explode() if len(filled) else pl.Series(series.name, [], dtype=lists.dtype.inner)  # type: ignore[attr-defined]


def _routes(series: pl.Series, stored: str, source: str, in_list: bool) -> list[Route]:
    series = series.ext.storage() if isinstance(series.dtype, pl.BaseExtension) else series
    if isinstance(series.dtype, pl.Struct):
        fields = series.struct.unnest()
        return [(field.name, *route) for field in fields for route in _routes(field, stored, source, in_list)]
    if not _is_list(series):
        return [()]
    if not in_list:
        return _routes(_items(series), stored, source, True)
    width = int(_as_list(series).list.len().drop_nulls().to_numpy().max(initial=0))
    check_columns(width, source)
    return [(index, width) for index in range(max(width, 1))]


def _short_name(stored: str, route: Route) -> str:
    name = next((step for step in reversed(route) if isinstance(step, str)), stored)
    return f"{name}_{route[-2]}" if route and isinstance(route[-1], int) else name


def _collection(stored: str, route: Route) -> str:
    """What a list's elements are called: Jet for the column Jet_pt, or for a column Jet of records or vectors."""
    return stored if route else re.sub(r"[_.].*|^[^_.]*$", "", stored)


def _follow(series: pl.Series, route: Route, in_list: bool) -> tuple[pl.Series, np.ndarray | None]:
    """One feature's cells, and each row's number of them if they came from a list."""
    stored, lengths, steps = series.name, None, list(route)
    while True:
        series = plain(series)
        if _is_list(series) and lengths is None and not in_list:
            lengths, series = _as_list(series).list.len().fill_null(0).to_numpy(), _items(series)
        elif not steps:
            return series, lengths
        elif isinstance(steps[0], str):
            series = series.struct.unnest()[str(steps.pop(0))]
        else:
            vectors = _as_list(series)
            if (vectors.list.len() != steps[1]).any():
                raise uneven_vectors(stored)
            return plain(vectors.list.get(int(steps[0]), null_on_oob=True)), lengths


def _unpack(
    batch: pl.DataFrame, chosen: dict[str, tuple[str, Route]], number: bool, first_row: int, place: Place, vectors: bool
) -> pl.DataFrame:
    per_set, lengths = [numbering(len(batch), first_row)] * number, {}
    per_element: list[pl.Series] = []
    for name, (stored, route) in chosen.items():
        cells, sizes = _follow(batch[stored], route, vectors)
        (per_set if sizes is None else per_element).append(cells.alias(name))
        if sizes is not None:
            lengths[name] = sizes
    if not lengths:
        return pl.DataFrame(per_set)
    return spread(per_set, per_element, common_sizes(lengths, lambda row: place(first_row + row)), first_row)


def plain(series: pl.Series) -> pl.Series:
    """A column in a type that the reader knows: an extension type as what it stores, bytes and objects as text."""
    if isinstance(series.dtype, pl.BaseExtension):
        return plain(series.ext.storage())
    if re.match("[+-]", getattr(series.dtype, "time_zone", None) or ""):
        series = series.to_physical().cast(pl.Datetime(getattr(series.dtype, "time_unit", "us"), "UTC"))
    if is_date(series.dtype) and (seconds(series).abs() > _LATEST).any():
        raise InputError(
            f"Column {shown(series.name)} has a date beyond the year 9999. Check its unit, or leave it out."
        )
    if series.dtype == pl.Object:
        return pl.Series(series.name, [None if cell is None else str(cell) for cell in series], dtype=pl.String)
    if series.dtype == pl.Binary:
        cells = series.drop_nulls().unique()
        text = pl.Series([_bytes_text(cell) for cell in cells.to_list()], dtype=pl.String)
        return series.replace_strict(cells, text, default=None, return_dtype=pl.String)
    return series.cast(pl.Float32) if series.dtype == pl.Float16 else series


def _bytes_text(cell: bytes) -> str:
    """Arrow keeps both UTF-8 strings and ids such as UUIDs as bytes. The second are written in hexadecimal."""
    text = cell.decode(errors="surrogateescape")
    return text if "".join(text.split()).isprintable() else cell.hex()


def _from_pandas(frame: Any, source: str) -> pl.DataFrame:
    """Convert column by column, which needs no pyarrow. An index with a name, or of dates, becomes columns."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    is_dated = [str(frame.index.get_level_values(k).dtype).startswith(_DATED) for k in range(frame.index.nlevels)]
    if any(is_dated):
        pairs = zip(frame.index.names, is_dated, strict=True)
        frame = frame.rename_axis(index=["index" if dated and name is None else name for name, dated in pairs])
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(level=levels)
    # Among columns with several levels of names, pandas calls a plain one ("customer", "").
    labels = [each[0] if isinstance(each, tuple) and set(each[1:]) == {""} else each for each in frame.columns]
    names = clean_names(labels, source)
    return pl.DataFrame([pandas_column(name, frame.iloc[:, index]) for index, name in enumerate(names)])


def pandas_column(name: str, column: Any) -> pl.Series:
    dtype = column.dtype
    if str(dtype).startswith("period"):
        return pandas_column(name, column.dt.to_timestamp())
    if isinstance(dtype, np.dtype) and dtype.kind in "biufMm":
        return array_series(name, column.to_numpy())
    if getattr(dtype, "tz", None) is not None:
        moments = pandas_column(name, column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        return moments.dt.convert_time_zone(getattr(dtype.tz, "key", "UTC"))
    cells = [None if absent else cell for cell, absent in zip(column.tolist(), column.isna().tolist(), strict=True)]
    if str(dtype) == "category":
        return pl.Series(name, [None if cell is None else str(cell) for cell in cells], dtype=pl.Categorical)
    return series_of(name, cells, "The data frame")
