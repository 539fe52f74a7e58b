"""From a file's bytes to UTF-8 with line feeds: unpacking, decoding and line ends."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import chardet

from setwise._schema.quoting import listed, shown
from setwise._sources import limits
from setwise._sources.table import Reading, library_errors
from setwise.errors import InputError, LimitError

_CHUNK = 2**24
_OTHER_FORMATS = {
    rb"ply\r?\nformat": "a PLY point cloud",
    rb"LASF[^\n]*\0": "a LAS or LAZ point cloud",
    rb"# \.PCD": "a PCD point cloud",
    rb"FCS[1-3]\.[0-9] ": "an FCS file from flow cytometry",
    rb"CDF[\x01\x02\x05]": "a NetCDF file",
    rb"MATLAB [57]": "a MATLAB file",
    rb"ARROW1\0|FEA1\0": "an Arrow or Feather file",
    rb"Obj\x01": "an Avro file",
    rb"SQLite format 3": "an SQLite database",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"RD[AX][23]\n|X\n\0\0\0": "an R data file",
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0": "a Stata file",
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{3}": "a SAS file",
    rb"(?s).{8}DUCK.\0\0\0": "a DuckDB database",
    rb"\$FL[23]@": "an SPSS file",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"%PDF-[12]": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]": "an image",
}
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
# Otherwise a short file with one escape or end-of-file mark would be taken for no text at all.
_CONTROLS_AS_SPACES = bytes.maketrans(bytes(range(14, 32)), b" " * 18)
_LEGACY = ("cp1252", "cp1251", "cp932", "gb18030", "cp949")


def read_text(path: Path, source: str, reading: Reading) -> bytes:
    limits.check_unpacked(path.stat().st_size, source)
    data = _unpack(path.read_bytes(), source)
    if not reading.format:
        _refuse_other_formats(data, source)
    if b"\x1a" in data[-3:] and b"\0" not in data:
        data = data.rstrip(b"\x1a\r\n")  # The end-of-file mark of DOS.
    data = decode(data, source, reading).encode(errors="backslashreplace")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    _check_lines(data, source)
    if not re.search(rb"\S", data):
        raise InputError(f"{source} is empty. Check that it is the right file.")
    if b"\0" in data:
        raise _not_text(data, source)
    return data


def _refuse_other_formats(data: bytes, source: str) -> None:
    for start, name in _OTHER_FORMATS.items():
        if re.match(start, data[:16]):
            if name.endswith("database"):
                raise InputError(f"{source} is {name}. Give it as DATA with --entity, or save one table as Parquet.")
            raise InputError(
                f"{source} is {name}, which setwise does not read. Save it as Parquet or CSV, "
                "with one row per element and a column of set ids."
            )


def _unpack(data: bytes, source: str) -> bytes:
    opener: Callable[[io.BytesIO], Any]
    if data.startswith(b"\x1f\x8b"):
        opener = gzip.open
    elif data.startswith(b"BZh") and data[4:10] == b"1AY&SY":
        opener = bz2.open
    elif data.startswith(b"\xfd7zXZ"):
        opener = lzma.open
    elif data.startswith(b"PK\x03\x04"):
        opener = lambda file: _only_member(file, source)  # noqa: E731
    else:
        return data
    with library_errors(source, "a compressed file"):
        chunks, size, line = [], 0, 0
        with opener(io.BytesIO(data)) as file:
            while chunk := file.read(_CHUNK):
                size += len(chunk)
                line = 0 if b"\n" in chunk or b"\r" in chunk else line + len(chunk)
                limits.check_unpacked(size, source)
                if line > limits.MAX_LINE_BYTES:
                    raise _long_line(source)
                # A file that unpacks to far more than tables do is measured to its end before any of it is kept.
                if size <= _CHUNK + 50 * len(data):
                    chunks.append(chunk)
        if size == sum(map(len, chunks)):
            return b"".join(chunks)
        with opener(io.BytesIO(data)) as file:
            return file.read()


def _only_member(file: io.BytesIO, source: str) -> Any:
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
    if len(names) != 1:
        raise InputError(f"{source} holds {len(names)} files ({listed(names)}). Unpack it, and give one of them.")
    return archive.open(names[0])


def decode(data: bytes, source: str, reading: Reading | None = None) -> str:
    """Return the text in ``data``. An encoding that was given for other files is the only legacy one that is tried."""
    reading = reading or Reading()
    usual = reading.usual.get("encoding")
    try:
        encoding = (
            reading.encoding
            or chardet.detect(
                data.translate(_CONTROLS_AS_SPACES),
                max_bytes=len(data) + 1,
                include_encodings=[*_UNICODE, *([usual] if usual else _LEGACY)],
                no_match_encoding=None,
                compat_names=False,
            )["encoding"]
        )
        text = None if encoding is None else data.decode(encoding)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"Cannot read {source} with --encoding {shown(reading.encoding or usual)} ({error}). "
            "Name the one that it was saved in, such as utf-8, utf-16 or cp1251."
        ) from error
    if text is None:
        raise _not_text(data, source)
    if encoding not in (reading.encoding, "ascii", "utf-8", "utf-8-sig"):
        is_guess = not str(encoding).startswith("utf") and not usual
        reading.findings.add("legacy_encoding" if is_guess else "encoding", source, name=encoding)
    return text.removeprefix("\ufeff")


def _not_text(data: bytes, source: str) -> InputError:
    line = data.count(b"\n", 0, data.find(b"\0")) + 1
    cause = f"{source}, line {line}: a zero byte." if b"\0" in data else f"{source} is in no encoding that is known."
    return InputError(
        f"{cause} The file is damaged, or is not text, Parquet, xlsx or NPZ. "
        "Save it in one of those formats, text as UTF-8, or pass --encoding."
    )


def _check_lines(data: bytes, source: str) -> None:
    start = 0
    while len(data) - start > limits.MAX_LINE_BYTES:
        start = data.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1) + 1
        if not start:
            raise _long_line(source)


def _long_line(source: str) -> LimitError:
    return LimitError(
        f"{source} has a line longer than {limits.MAX_LINE_BYTES / 2**20:g} MiB, which is the limit. "
        "Give one row per element, or save it as Parquet."
    )
