"""Padded arrays, from NPZ and NPY files or from memory. A mask, sizes or a padding value says which rows are real."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sets import Column, Roles, Sets
from setwise._sources import limits
from setwise._sources.arrays import as_sets, to_numpy
from setwise._sources.formats.frames import frame_table
from setwise._sources.formats.nested import nested_table
from setwise._sources.formats.objects import array_series
from setwise._sources.formats.padding import real_rows
from setwise._sources.spelling.dates import moments
from setwise._sources.table import Reading, Table, library_errors
from setwise.errors import InputError

_MASKS = ("mask", "masks", "valid", "padding_mask", "pad_mask", "key_padding_mask")
_SIZES = ("sizes", "size", "lengths", "length", "lens", "counts", "n")
TARGETS = ("y", "target", "targets", "label", "labels")
_NAMES = ("columns", "feature_names", "names")


def open_npz(path: Path, source: str, reading: Reading) -> Table:
    return open_arrays(numpy_arrays(path, source), source, reading)


def numpy_arrays(path: Path, source: str) -> dict[str, np.ndarray]:
    with library_errors(source, "a NumPy file"), path.open("rb") as file:
        if file.read(2) != b"PK":
            arrays = {"X": _read_array(file, path.stat().st_size, source)}
        else:
            with zipfile.ZipFile(file) as archive:
                members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
                limits.check_unpacked(sum(member.file_size for member in members), source)
                arrays = {m.filename[:-4]: _read_array(archive.open(m), m.file_size, source) for m in members}
    return arrays


def _read_array(file: IO[bytes], size: int, source: str) -> np.ndarray:
    npy = np.lib.format
    file.seek(0)
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{source} holds pickled Python objects, and loading those could run code. "
            "Save a padded array of numbers with its sizes, or a table."
        )
    if math.prod(shape) * dtype.itemsize > size:
        raise InputError(f"{source} is cut short: it cannot hold an array of shape {shape}. Copy or save it again.")
    limits.check_unpacked(math.prod(max(length, 1) for length in shape) * max(dtype.itemsize, 8), source)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def open_in_memory(source: Any, reading: Reading) -> Table:
    """An array, which may be padded; or anything else that `as_sets` takes, which is not."""
    array = to_numpy(source) if hasattr(source, "ndim") else None
    if isinstance(array, np.ndarray) and not np.ma.isMaskedArray(array) and array.dtype != object:
        return open_arrays({"X": array}, "The array", reading)
    if not (
        array is not None
        or isinstance(source, list | tuple | Sets)
        or hasattr(source, "to_data_list")
        or hasattr(source, "num_nodes")
    ):
        raise InputError(f"Cannot read sets from a {type(source).__name__}. Give a path, a data frame or arrays.")
    sets = as_sets(source)
    if sets.tables or sets.cutoffs is not None or sets.row_target is not None or sets.sample_weights is not None:
        raise InputError("These sets have tables, cutoffs, row targets or sample weights. Use them as they are.")
    columns = [_series(column, cells) for column, cells in zip(sets.columns, sets.values.T, strict=True)]
    ids = array_columns(sets.ids, "set_id", "The sets")
    target = [] if sets.target is None else array_columns(sets.target, "target", "The sets")
    groups = [] if sets.groups is None else array_columns(sets.groups, "group", "The sets")
    weights = [] if sets.weights is None else [pl.Series("weight", sets.weights)]
    weight, group = "weight" if weights else None, "group" if groups else None
    roles = Roles(_names(ids), _names(target), weight, group, sets.roles.positions)
    return nested_table(
        ids + target + groups, columns + weights, sets.sizes, "The sets", defaults=roles, optional=_names(target)
    )


def _series(column: Column, cells: np.ndarray) -> pl.Series:
    if column.kind in ("numeric", "date"):
        return pl.Series(column.name, cells if column.kind == "numeric" else moments(cells))
    words = pl.Series(column.name, column.categories, pl.String if column.kind == "text" else pl.Categorical)
    return words.gather(pl.Series(cells).fill_nan(None).cast(pl.Int64))


def open_arrays(given: Mapping[str, Any], source: str, reading: Reading) -> Table:
    with library_errors(source, "arrays"):
        arrays = {str(name): np.asarray(to_numpy(array)) for name, array in given.items()}
    role = {name: name.lower() for name in arrays}
    mask = next((name for name in arrays if role[name] in _MASKS), None)
    sizes = next((name for name in arrays if role[name] in _SIZES and arrays[name].ndim == 1), None)
    data = [name for name in arrays if name != mask and role[name] not in TARGETS and arrays[name].ndim in (2, 3)]
    if not data:
        if arrays and len({array.shape for array in arrays.values()}) == 1 and next(iter(arrays.values())).ndim == 1:
            return frame_table(
                pl.DataFrame([c for name in arrays for c in array_columns(arrays[name], name, source)]), source
            )
        found = ", ".join(f"{shown(name)} {array.shape}" for name, array in list(arrays.items())[:8]) or "nothing"
        raise InputError(f"{source} needs an array of shape (sets, elements, features), and holds {found}.")
    main = max(data, key=lambda name: (arrays[name].ndim, role[name] == "x", arrays[name].size))
    grid = arrays[main].shape[:2]
    if arrays[main].ndim == 2 and len(arrays) == 1 and reading.padding is None:
        reading.findings.add("two_axes", source)
        return frame_table(pl.DataFrame(array_columns(arrays[main], "", source)), source)
    stacked = arrays[main].reshape(*grid, math.prod(arrays[main].shape[2:]))
    real = real_rows(stacked, (mask, arrays[mask]) if mask else None, arrays[sizes] if sizes else None, source, reading)
    blocks = [name for name in data if arrays[name].shape[:2] == grid]
    elements = [
        column
        for name in sorted(blocks, key=lambda name: name != main)
        for column in array_columns(arrays[name][real], "" if name == main and arrays[name].ndim == 3 else name, source)
    ]
    header = next((name for name in arrays if role[name] in _NAMES and arrays[name].shape == stacked.shape[2:]), None)
    if header:
        names = array_columns(arrays[header], header, source)[0].cast(pl.String)
        elements[: len(names)] = [column.alias(name or "") for column, name in zip(elements, names, strict=False)]
    rest = [name for name in arrays if name not in (*blocks, mask, sizes, header)]
    per_set = {
        name: array_columns(arrays[name], name, source)
        for name in rest
        if arrays[name].shape[:1] == grid[:1] and arrays[name].ndim <= 2
    }
    if unused := [name for name in rest if name not in per_set]:
        reading.findings.add("unused_arrays", source, names=unused, count=grid[0], main=main)
    target = next((columns for name, columns in per_set.items() if role[name] in TARGETS), [])
    outer = [column for columns in per_set.values() for column in columns]
    return nested_table(
        outer,
        elements,
        real.sum(axis=1),
        source,
        place=lambda row: f"the set at index {row}",
        defaults=Roles(target=_names(target)),
        optional=_names(outer),
    )


def _names(columns: list[pl.Series]) -> tuple[str, ...]:
    return tuple(column.name.strip() for column in columns)


def array_columns(array: np.ndarray, name: str, source: str) -> list[pl.Series]:
    """A vector as the column ``name``; a matrix as ``name_0``, ``name_1``, ..., or ``0``, ``1``, ... if nameless."""
    if array.dtype.kind not in "biufUSOMm":
        raise InputError(f"{source} holds {array.dtype} values, which are neither real numbers nor text. Convert them.")
    if array.ndim == 2 and (array.shape[1] != 1 or not name):
        limits.check_columns(array.shape[1], source)
        return [array_columns(cells, f"{name}_{i}" if name else str(i), source)[0] for i, cells in enumerate(array.T)]
    cells = array.ravel()
    with library_errors(source, "arrays"):
        if cells.dtype.kind in "USO":
            text = [cell.decode() if isinstance(cell, bytes) else str(cell) for cell in cells.tolist()]
            return [pl.Series(name, text, dtype=pl.String)]
        return [array_series(name, cells.astype(np.float64) if cells.dtype.kind == "f" else cells)]
