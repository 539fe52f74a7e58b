"""A Parquet file, or a folder of them, read whole if small and in bounded batches if not."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from setwise._schema.quoting import listed
from setwise._sources import limits
from setwise._sources.formats.folder import file_ids
from setwise._sources.formats.frames import allow_offsets_as_zones, lacks_widths, typed_table
from setwise._sources.names import Finder, clean_names
from setwise._sources.table import DEFAULT_SET, Reading, Table, library_errors, quoted, row_place
from setwise.errors import InputError

_HEAD_ROWS = 64


@dataclass(frozen=True)
class _Part:
    """One file: its number of rows, an empty frame of its columns, and the values that its folders' names give."""

    path: Path
    n_rows: int
    empty: pl.DataFrame
    partition: dict[str, str | None]

    def read(self, names: Sequence[str], start: int, count: int) -> pl.DataFrame:
        places = {name: index for index, name in enumerate(self.empty.columns)}
        stored = [pl.nth(places[name]).alias(name) for name in names if name not in self.partition]
        with library_errors(quoted(self.path), "Parquet"):
            frame = _scan(self.path).slice(start, count).select(stored or [pl.nth(0).alias(" ")]).collect()
        given = [pl.lit(cell, pl.String).alias(name) for name, cell in self.partition.items() if name in names]
        return frame.with_columns(given).drop(" ", strict=False) if given else frame


def open_parquet(path: Path, source: str, reading: Reading, files: Sequence[Path] = ()) -> Table:
    """Open a file, or these ``files`` of a folder."""
    allow_offsets_as_zones()
    parts = [_part(file, path, source) for file in files or [path]]
    flat = not any(dtype.is_nested() for dtype in parts[0].empty.dtypes)
    # Files with lists are the parts of one table, with a set in each row, unless --set names what they lack.
    vectors = not flat and reading.takes_vectors and reading.expected not in ((), (DEFAULT_SET,))
    per_file = (
        path.is_dir() and (flat or vectors) and not Finder(parts[0].empty.columns, source).has_ids(reading.expected)
    )
    if per_file:
        name, ids = file_ids([part.path for part in parts], reading)
        parts = [
            replace(
                part,
                empty=pl.DataFrame(schema={**part.empty.schema, name: pl.String}),
                partition=part.partition | {name: each},
            )
            for part, each in zip(parts, ids, strict=True)
        ]
    parts = [part for part in parts if part.n_rows] or parts[:1]
    names = parts[0].empty.columns
    for part in parts[1:]:
        if odd := sorted(set(part.empty.columns).symmetric_difference(names)):
            raise InputError(
                f"{quoted(part.path)} and {quoted(parts[0].path)} differ in the columns {listed(odd)}. "
                "Keep only the parts of one table in the folder."
            )
    with library_errors(source, "one table"):
        schema = pl.concat([part.empty for part in parts], how="diagonal_relaxed").schema

    def read(part: _Part, wanted: Sequence[str], start: int, count: int) -> pl.DataFrame:
        frame = part.read(wanted, start, count)
        with library_errors(quoted(part.path), "Parquet"):
            return pl.DataFrame([c if c.dtype == schema[c.name] else c.cast(schema[c.name]) for c in frame])

    nested = any(dtype.is_nested() for dtype in schema.values())
    needs_cells = nested or pl.String in schema.values()
    head = read(parts[0], names, 0, _HEAD_ROWS) if needs_cells else pl.DataFrame(schema=schema)
    n_rows = sum(part.n_rows for part in parts)
    row_cells = max(len(names), 1)
    if nested:  # The first rows may be unusually short, so the size on disk has a say too.
        on_disk = sum(part.path.stat().st_size for part in parts) / max(n_rows, 1)
        row_cells = max(row_cells, int(head.estimated_size() / max(len(head), 1) / 4), int(on_disk / 4))
    streamed = n_rows * row_cells > limits.STREAM_CELLS
    step = max(limits.BATCH_CELLS // max(row_cells, 8), 1) if streamed else max(n_rows, 1)

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        held: list[pl.DataFrame] = []  # Small files are taken together.
        count = 0
        for part in parts:
            for start in range(0, max(part.n_rows, 1), step):  # An empty table still has its columns.
                held.append(read(part, wanted, start, step))
                count += len(held[-1])
                if streamed and count * 2 > step:
                    yield _joined(held)
                    count = 0
        if held:
            yield _joined(held)

    def place(row: int) -> str:
        for part in parts:
            if row < part.n_rows:
                break
            row -= part.n_rows
        return f"{row_place(row)} of {quoted(part.path)}"

    if len(parts) > 1 and not per_file:
        reading.findings.add("parts_of_one_table", source, count=len(parts))
    columns = head.get_columns()
    for index, column in enumerate(columns):
        if lacks_widths(column):
            later = (batch.to_series() for batch in batches([column.name]))
            columns[index] = next((each for each in later if not lacks_widths(each)), column)
    table = typed_table(source, columns, batches, place if path.is_dir() else row_place, vectors=per_file)
    declared = _pandas_categories(parts[0].path)
    return replace(table, streamed=streamed, per_file=per_file, categorical=(*table.categorical, *declared))


def _pandas_categories(file: Path) -> list[str]:
    """Parquet stores categories that are numbers as plain numbers, and pandas notes their type beside them."""
    with library_errors(quoted(file), "Parquet"), file.open("rb") as handle:
        note = json.loads(pl.read_parquet_metadata(handle).get("pandas", "{}"))
        return [str(each["name"]).strip() for each in note.get("columns", []) if each["pandas_type"] == "categorical"]


def _joined(held: list[pl.DataFrame]) -> pl.DataFrame:
    frame = pl.concat(held)
    held.clear()
    return frame


def _scan(path: Path) -> pl.LazyFrame:
    # An absolute path, so that no name is taken for an address or a home folder.
    return pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)


def _part(file: Path, root: Path, source: str) -> _Part:
    source = quoted(file) if file != root else source
    with library_errors(source, "Parquet"):
        schema = _scan(file).collect_schema()
        names = clean_names(schema.names(), source)
        n_rows = _scan(file).select(pl.len()).collect().item() if names else 0
        pairs = [name.split("=", 1) for name in file.relative_to(root).parts[:-1] if "=" in name]
        partition = {
            key.strip(): None if cell == "__HIVE_DEFAULT_PARTITION__" else unquote(cell)
            for key, cell in pairs
            if key.strip() not in ("", *names)
        }
        types = dict(zip(names, schema.dtypes(), strict=True)) | dict.fromkeys(partition, pl.String())
        return _Part(file, n_rows, pl.DataFrame(schema=types), partition)
