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

import charset_normalizer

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
    rb"<stata_dta>": "a Stata file",
    rb"\$FL[23]@": "an SPSS file",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive",
    rb"%PDF-[12]": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff|II[*+]\0|MM\0[*+]": "an image",
}
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be", "cp1252"]


def read_text(path: Path, source: str, reading: Reading) -> bytes:
    limits.check_unpacked(path.stat().st_size, source)
    data = _unpack(path.read_bytes(), source)
    if not reading.format:
        _refuse_other_formats(data, source)
    data = decode(data, source, reading).encode(errors="backslashreplace")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if data.endswith((b"\x1a", b"\x1a\n")):  # The end-of-file mark of DOS.
        data = data.rstrip(b"\x1a\n")
    _check_lines(data, source)
    if not re.search(rb"\S", data):
        raise InputError(f"{source} is empty. Check that it is the right file.")
    if (nul := data.find(b"\0")) >= 0:
        line = data.count(b"\n", 0, nul) + 1
        raise InputError(
            f"{source}, line {line}: a zero byte. The file is damaged, or is not text, Parquet, xlsx or NPZ. "
            "Remove the byte, save the file in one of those formats, or pass --encoding."
        )
    return data


def _refuse_other_formats(data: bytes, source: str) -> None:
    for start, name in _OTHER_FORMATS.items():
        if re.match(start, data[:16]):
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
    """Return the text in ``data``, without a byte-order mark. Only a caller with a ``reading`` has --encoding."""
    if reading is None or reading.encoding is None:
        # Of the readings that the library offers, its favourite for a short UTF-8 file can be cp1252.
        found = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)
        if (best := next((each for each in found if each.encoding == "utf_8"), found.best())) is None:
            flag = ", or pass --encoding" if reading else ""
            raise InputError(f"{source} is not UTF-8, UTF-16 or cp1252 text. Save it as UTF-8{flag}.")
        if reading and best.encoding != "utf_8":
            reading.findings.add("encoding", source, name=best.encoding.replace("_", "-"))
        return str(best).removeprefix("\ufeff")
    try:
        return data.decode(reading.encoding).removeprefix("\ufeff")
    except (LookupError, ValueError) as error:
        raise InputError(
            f"Cannot read {source} with --encoding {shown(reading.encoding)} ({error}). "
            "Name the one that it was saved in, such as utf-8, utf-16 or cp1251."
        ) from error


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
