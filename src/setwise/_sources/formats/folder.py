"""A folder with a file for each set, which its name identifies: an array of features, or a table."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.findings import Findings
from setwise._schema.quoting import listed, shown
from setwise._sets import Roles
from setwise._sources import limits
from setwise._sources.formats.containers import ENDINGS, named_arrays
from setwise._sources.formats.nested import spread
from setwise._sources.formats.padded import TARGETS, array_columns
from setwise._sources.names import USUAL_SETS, Finder
from setwise._sources.spelling.numbers import as_text
from setwise._sources.spelling.totals import without_totals
from setwise._sources.table import DEFAULT_SET, PRESENT, ROW, Matrix, Reading, Table, quoted, select
from setwise.errors import InputError

_FEATURES = ("features", "feats", "embeddings", "x")
_COORDINATES = ("coords", "coordinates")


def bare_name(file: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz|zip)$", "", file.name)).stem


def file_ids(files: Sequence[Path], reading: Reading) -> tuple[str, list[str]]:
    """The name of the column of ids, and each file's id: its name without the ending."""
    ids = [bare_name(file) for file in files]
    name, count = Counter(ids).most_common(1)[0]
    if count > 1:
        first, second = [file for file, each in zip(files, ids, strict=True) if each == name][:2]
        raise InputError(f"{quoted(first)} and {quoted(second)} would both be the set {shown(name)}. Rename one.")
    reading.findings.add("file_for_each_set", count=len(files), ending=files[0].suffix)
    return reading.expected[0] if len(reading.expected) == 1 else DEFAULT_SET, ids


def open_table_files(
    files: list[Path], source: str, reading: Reading, open_file: Callable[[Path, Reading], Table]
) -> Table:
    quiet = replace(reading, findings=Findings())  # The first file's plain findings stand for all.
    tables: list[Table] = []
    for file in files:
        own = quiet if tables else reading
        tables.append(table := open_file(file, own))
        if table.nested:
            raise InputError(f"{table.source} has lists, which only a folder of Parquet files may have. Convert it.")
        if odd := sorted(set(table.names).symmetric_difference(tables[0].names)):
            raise InputError(
                f"{table.source} and {tables[0].source} differ in the columns {listed(odd)}. Move one away."
            )
    limits.check_unpacked(sum(file.stat().st_size for file in files), source)
    frames = _in_common_types([_whole(table, tables[0].names, reading) for table in tables])
    reading.findings.extend(finding for finding in quiet.findings if finding.rule.warn)
    sizes, names = np.array([len(frame) for frame in frames]), tables[0].names
    frame, ends = pl.concat(frames), np.cumsum(sizes)

    def place(row: int) -> str:
        index = int(np.searchsorted(ends, row, "right"))
        return f"row {row - ends[index] + sizes[index] + 1} of {tables[index].source}"

    table = replace(tables[0], source=source, load=lambda wanted, text: [select(frame, wanted)], place=place)
    table = replace(table, streamed=False, typed=all(each.typed for each in tables))
    if Finder(names, source).has_ids(reading.expected):  # The files are parts of one table.
        return table
    column, ids = file_ids(files, reading)
    frame = spread([pl.Series(column, ids)], frame.get_columns(), sizes)
    return replace(
        table,
        names=[column, *names],
        place=lambda index: quoted(files[index]),
        defaults=Roles(set=(column,)),
        nested=True,
        per_file=True,
    )


def _whole(table: Table, names: list[str], reading: Reading) -> pl.DataFrame:
    """All rows of one part, which may end in its own line of totals."""
    frame = pl.concat(table.load(names, names))
    ids = [found for name in reading.expected or USUAL_SETS if (found := Finder(names, table.source).get(name))]
    return (without_totals(frame, ids, table, reading) if ids else frame).drop(ROW, strict=False)


def _in_common_types(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """A column whose type differs between the parts becomes text."""
    mixed = [name for name in frames[0].columns if len({frame[name].dtype for frame in frames}) > 1]
    return [frame.with_columns(as_text(frame[name]) for name in mixed) for frame in frames]


def feature_width(file: Path) -> int:
    with named_arrays(file, quoted(file)) as arrays:
        return _matrix_shape(arrays[_features_name(arrays, file)].shape)[1]


def holds_one_set(path: Path, width: int) -> bool:
    """Whether this is a file from such a folder: its features are one matrix of that width, and not padded sets."""
    if not (width > 1 and path.is_file() and any(path.suffix.lower() in endings for endings in ENDINGS)):
        return False
    with named_arrays(path, quoted(path)) as arrays:
        shapes = [getattr(each, "shape", ()) for name, each in arrays.items() if name.lower() not in _COORDINATES]
    return [shape[1:] for shape in shapes if len(shape) > 1] == [(width,)]


def open_array_files(files: list[Path], source: str, reading: Reading) -> Table:
    column, ids = file_ids(files, reading)
    shapes, dtypes = [], []
    for file in files:
        with named_arrays(file, quoted(file)) as arrays:
            features = arrays[main := _features_name(arrays, file)]
            shapes.append(_matrix_shape(features.shape))
            dtypes.append(features.dtype)
            if file is files[0]:
                extras = _extras(arrays, main, shapes[0][0], file)
    sizes = np.array([size for size, _ in shapes])
    width = Counter(width for size, width in shapes if size or not sizes.any()).most_common(1)[0][0]
    limits.check_columns(width, source)
    for file, (size, own) in zip(files, shapes, strict=True):
        if size and own != width:
            raise InputError(f"{quoted(file)} has {own:,} features a row, and most files have {width:,}. Move it away.")
    names = [str(index) for index in range(width)]

    def read(index: int) -> np.ndarray:
        with named_arrays(file := files[index], quoted(file)) as arrays:
            return np.asarray(arrays[_features_name(arrays, file)]).reshape(sizes[index], width)

    def frame(index: int, wanted: Collection[str]) -> pl.DataFrame:
        file, per_set = files[index], [pl.Series(column, ids[index : index + 1])]
        rows = read(index).astype(np.float64).T if any(name in wanted for name in names) else ()
        per_row = [pl.Series(name, cells) for name, cells in zip(names, rows, strict=False) if name in wanted]
        with named_arrays(file, quoted(file)) as arrays:
            for name, (single, columns) in extras.items():
                if any(each in wanted for each in columns):
                    shape = (1,) if single else (sizes[index], len(columns))
                    if name not in arrays or np.prod(arrays[name].shape) != np.prod(shape):
                        raise InputError(f"{quoted(file)} lacks an array {shown(name)} like the others'. Move it away.")
                    found = array_columns(np.asarray(arrays[name]).reshape(shape), name, quoted(file))
                    (per_set if single else per_row).extend(found)
        return spread(per_set, per_row, sizes[index : index + 1], index)

    streamed = sizes.sum() * width > limits.STREAM_CELLS

    def load(wanted: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        frames = (select(frame(index, set(wanted)), wanted) for index in range(len(files)))
        yield from frames if streamed else [_joined(list(frames))]

    optional = tuple(each for _, columns in extras.values() for each in columns)
    target = tuple(name for name, (single, _) in extras.items() if single and name.lower() in TARGETS)
    return Table(
        source,
        list(dict.fromkeys([column, *names, *optional])),
        load,
        lambda index: quoted(files[index]),
        defaults=Roles((column,), target[:1]),
        optional=optional,
        nested=True,
        streamed=streamed,
        per_file=True,
        coordinates=next((columns for name, (_, columns) in extras.items() if name.lower() in _COORDINATES), ()),
        matrix=Matrix(names, np.result_type(np.float16, *set(dtypes)), read),
    )


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    frame = pl.concat(frames, how="diagonal_relaxed")
    return frame.with_columns(pl.col(PRESENT).fill_null(True)) if PRESENT in frame else frame


def _matrix_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    return (shape[0], 1) if len(shape) == 1 else (shape[-2], shape[-1])


def _features_name(arrays: dict[str, Any], file: Path) -> str:
    fit = [
        name
        for name, array in arrays.items()
        if array.dtype.kind in "biuf" and name.lower() not in _COORDINATES
        if len(array.shape) in (1, 2) or array.shape[:-2] == (1,)
    ]
    if not fit:
        found = ", ".join(f"{shown(name)} {tuple(array.shape)}" for name, array in list(arrays.items())[:8])
        raise InputError(
            f"{quoted(file)} needs an array of shape (elements, features), and holds {found or 'nothing'}."
        )
    return max(fit, key=lambda name: (name.lower() in _FEATURES, len(arrays[name].shape), np.prod(arrays[name].shape)))


def _extras(arrays: dict[str, Any], main: str, size: int, file: Path) -> dict[str, tuple[bool, tuple[str, ...]]]:
    """The other arrays with one value, or with one entry a row: whether it is the first, and their columns' names."""
    extras = {}
    for name, array in arrays.items():
        shape = tuple(array.shape[1:] if len(array.shape) == 3 and array.shape[0] == 1 else array.shape)
        if (
            name != main
            and array.dtype.kind in "biufUS"
            and (shape in ((), (1,)) or (len(shape) < 3 and shape[0] == size))
        ):
            width = shape[1] if len(shape) == 2 else 1
            limits.check_columns(width, quoted(file))
            extras[name] = shape in ((), (1,)), (name,) if width == 1 else tuple(f"{name}_{i}" for i in range(width))
    return extras
