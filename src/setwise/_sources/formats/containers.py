"""Files of named arrays: HDF5, NPZ, NPY, and PyTorch's ``.pt``. Opening one runs no code."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sources import limits
from setwise._sources.formats.frames import typed_table
from setwise._sources.formats.objects import array_series, lists_of
from setwise._sources.formats.padded import array_columns, numpy_arrays, open_arrays
from setwise._sources.table import Reading, Table, library_errors, row_place
from setwise.errors import InputError, MissingExtraError

ENDINGS = ((".h5", ".hdf5", ".hdf"), (".npz",), (".npy",), (".pt", ".pth"))


@contextmanager
def named_arrays(path: Path, source: str) -> Iterator[dict[str, Any]]:
    """Yield objects with a ``shape`` and a ``dtype``, which `numpy.asarray` reads while the file is open."""
    ending = path.suffix.lower()
    with library_errors(source, f"a {ending} file"), ExitStack() as stack:
        if ending in (".pt", ".pth"):
            yield _tensors(path, source)
        elif ending == ".npy":
            yield {"X": np.load(path, mmap_mode="r", allow_pickle=False)}
        else:
            yield numpy_arrays(path, source) if ending == ".npz" else _datasets(path, source, stack)


def open_hdf5(path: Path, source: str, reading: Reading) -> Table:
    """Datasets with an entry a set, some of them of variable length; or else arrays as in an NPZ file."""
    with library_errors(source, "HDF5"):
        datasets = _datasets(path, source, reading.cleanup)
        fields = {
            (f"{name}_{field}" if len(datasets) > 1 else field) if field else name: (dataset, field)
            for name, dataset in datasets.items()
            for field in dataset.dtype.names or [None]
        }

    def read(name: str, rows: slice = slice(None)) -> np.ndarray:
        dataset, field = fields[name]
        with library_errors(source, "HDF5"):
            return np.asarray((dataset.fields(field) if field else dataset)[rows if dataset.shape else ()])

    def series(name: str, rows: slice = slice(None)) -> pl.Series:
        cells = read(name, rows)
        if name not in jagged:
            return array_columns(cells, name, source)[0]
        items = np.concatenate([np.empty(0, jagged[name]), *cells])
        if items.dtype.names:
            records = pl.DataFrame([array_series(field, items[field]) for field in items.dtype.names]).to_struct(name)
        return lists_of(records if items.dtype.names else array_series(name, items), np.array([*map(len, cells)], int))

    inner = {
        name: ((each.dtype[field] if field else each.dtype).metadata or {}).get("vlen")
        for name, (each, field) in fields.items()
    }
    jagged = {name: dtype for name, dtype in inner.items() if isinstance(dtype, np.dtype)}
    if not jagged:
        limits.check_unpacked(sum(dataset.nbytes for dataset in datasets.values()), source)
        return open_arrays({name: read(name) for name in fields}, source, reading)
    shape = fields[next(iter(jagged))][0].shape
    if len(shape) != 1:
        raise InputError(f"In {source}, {shown(next(iter(jagged)))} has shape {shape}. Give it one entry a set.")
    head = [series(name, slice(64)) for name, (dataset, _) in fields.items() if dataset.shape == shape]
    return typed_table(source, head, lambda wanted: [pl.DataFrame([series(name) for name in wanted])], row_place)


def _datasets(path: Path, source: str, stack: ExitStack) -> dict[str, Any]:
    try:
        import h5py
    except ImportError as error:
        raise MissingExtraError(f"Reading {source}", "hdf5") from error
    found: dict[str, Any] = {}

    def visit(name: str, item: Any) -> None:  # Links are not followed, and data kept in other files is not read.
        if isinstance(item, h5py.Dataset) and item.shape is not None and not (item.external or item.is_virtual):
            limits.check_unpacked(item.nbytes if item.nbytes > 1000 * path.stat().st_size else 0, source)
            found[name.replace("/", "_")] = item

    stack.enter_context(h5py.File(path, "r")).visititems(visit)
    return found


def _tensors(path: Path, source: str) -> dict[str, np.ndarray]:
    import torch

    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{source} holds more than tensors, and loading that could run code. Save only tensors."
        ) from error
    named = stored if isinstance(stored, Mapping) else {"X": stored}
    tensors = {str(name): each.detach() for name, each in named.items() if isinstance(each, torch.Tensor)}
    return {name: (each.float() if each.dtype == torch.bfloat16 else each).numpy() for name, each in tensors.items()}
