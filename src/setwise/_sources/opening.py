"""Choosing a source's reader: by its first bytes, then by its name, then by its first lines."""

import os
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from setwise._schema.quoting import shown
from setwise._sources import limits
from setwise._sources.formats import folder, frames, padded, structures
from setwise._sources.formats.arff import open_arff
from setwise._sources.formats.containers import ENDINGS, open_hdf5
from setwise._sources.formats.delimited import open_delimited
from setwise._sources.formats.delta import check_unversioned, is_delta, open_delta
from setwise._sources.formats.jsonl import open_jsonl
from setwise._sources.formats.parquet import open_parquet
from setwise._sources.formats.root import open_root
from setwise._sources.formats.workbook import open_workbook
from setwise._sources.formats.xyz import open_xyz
from setwise._sources.parts import PARQUET, table_files
from setwise._sources.spelling.text import read_text
from setwise._sources.spelling.written_lists import with_written_lists
from setwise._sources.table import Reading, Table, quoted
from setwise.errors import InputError

_TEXT = {"csv": open_delimited, "jsonl": open_jsonl, "arff": open_arff, "xyz": open_xyz}
_BINARY = {"parquet": open_parquet, "xlsx": open_workbook, "npz": padded.open_npz, "hdf5": open_hdf5, "root": open_root}
_STRUCTURES = ("cif", "poscar")
_ALIASES = {
    "vasp": "poscar",
    "tsv": "csv",
    "json": "jsonl",
    "ndjson": "jsonl",
    "extxyz": "xyz",
    "npy": "npz",
    "pq": "parquet",
    "h5": "hdf5",
}


def open_table(source: Any, reading: Reading) -> Table:
    return with_written_lists(_open(source, reading), reading)


def _open(source: Any, reading: Reading) -> Table:
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        try:
            return _open_path(path, reading)
        except OSError as error:
            raise InputError(f"Cannot read {quoted(path)}: {error.strerror or error}. Check the path.") from error
    if structures.is_atoms(source):
        return structures.open_atoms(source, reading)
    if frames.is_frame(source):
        return frames.open_frame(source)
    if isinstance(source, list | tuple) and all(isinstance(record, Mapping) for record in source):
        return frames.open_records(source)
    if isinstance(source, Mapping):
        return padded.open_arrays(source, "The dictionary of arrays", reading)
    return padded.open_in_memory(source, reading)


def _open_path(path: Path, reading: Reading) -> Table:
    kind = reading.format and _ALIASES.get(reading.format.lower(), reading.format.lower())
    if kind and kind not in (known := (*_TEXT, *_BINARY, *_STRUCTURES)):
        raise InputError(f"--format {shown(reading.format)} is not one of {', '.join(known)}.")
    source = quoted(path)
    if path.is_dir():
        return open_delta(path) if is_delta(path) else _open_folder(path, reading)
    if not kind and folder.holds_one_set(path, reading.array_width):
        return folder.open_array_files([path], source, reading)
    if not path.exists() and str(path) != "-":
        raise InputError(f"There is no file at {source}. Check the path.")
    if not path.is_file():
        source = source if path.exists() else "Standard input"
        path = _spooled(path, reading)
    if (kind or structures.format_of(path)) in _STRUCTURES:
        return structures.open_structures([path], source, reading, kind)
    if (binary := kind or _binary_kind(path, source)) in _BINARY:
        return _BINARY[binary](path, source, reading)
    data = read_text(path, source, reading)
    return _TEXT[kind if kind in _TEXT else _text_kind(data, path)](data, source, reading)


def _open_folder(path: Path, reading: Reading) -> Table:
    check_unversioned(path, reading)
    if found := structures.structure_files(path):
        return structures.open_structures(found, quoted(path), reading)
    files, source = table_files(path, reading, _open_path), quoted(path)
    if all(file.suffix.lower() in PARQUET for file in files):
        return open_parquet(path, source, reading, files)
    if any(files[0].suffix.lower() in endings for endings in ENDINGS):
        return folder.open_array_files(files, source, reading)
    return folder.open_table_files(files, source, reading, _open_path)


def _spooled(pipe: Path, reading: Reading) -> Path:
    """Copy a pipe, which can be read only once and in order, to a file that lasts as long as the call."""
    copy = Path(reading.cleanup.enter_context(tempfile.TemporaryDirectory()), pipe.name)
    with pipe.open("rb") if pipe.exists() else nullcontext(sys.stdin.buffer) as stream, copy.open("wb") as file:
        while chunk := stream.read(2**24):
            file.write(chunk)
            limits.check_unpacked(file.tell(), quoted(pipe))
    return copy


def _binary_kind(path: Path, source: str) -> str:
    with path.open("rb") as file:
        start = file.read(512)
    if start.startswith(b"PAR1") and (b"\0" in start or path.suffix.lower() in (".parquet", ".pq")):
        return "parquet"
    if start.startswith(b"\x93NUMPY"):
        return "npz"
    if start.startswith(b"\x89HDF\r\n"):
        return "hdf5"
    if start.startswith(b"root\0"):
        return "root"
    if start.startswith(b"PK\x03\x04"):
        first = start[30 : 30 + int.from_bytes(start[26:28], "little")]
        if first.endswith(b".npy"):
            return "npz"
        if first.endswith(b"data.pkl"):
            raise InputError(f"{source} is a PyTorch file. Give a folder with one such file for each set.")
        return "" if path.suffix.lower() == ".zip" else "xlsx"
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{source} is an old or password-protected workbook. Save it as plain .xlsx or as CSV.")
    return ""


def _text_kind(data: bytes, path: Path) -> str:
    start = data[: 2**16]
    if re.match(rb'\s*+(?:\{\s*+["}]|\[\s*+[{\]])', start):
        return "jsonl"
    if re.match(rb"(?:\s++|%[^\n]*+)*+@relation\b", start, re.IGNORECASE):
        return "arff"
    if re.match(rb"\s*+(?:[0-9]++[ \t]*+\n[^\n]*+\n[ \t]*+\S++(?:[ \t]++\S++){3}|0[ \t]*+\n[^\n]*=)", start):
        return "xyz"
    named = path.name.lower().removesuffix(".gz").rpartition(".")[2]
    return {"json": "jsonl", "jsonl": "jsonl", "ndjson": "jsonl", "arff": "arff", "extxyz": "xyz"}.get(named, "csv")
