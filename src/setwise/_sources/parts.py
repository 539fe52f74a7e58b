"""Which of a folder's files hold its data, where they are of several formats."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from setwise._schema.findings import Findings
from setwise._sources.formats.containers import ENDINGS
from setwise._sources.formats.folder import bare_name, feature_width, holds_one_set
from setwise._sources.table import Reading, Table, quoted
from setwise.errors import InputError

PARQUET = (".parquet", ".pq", ".parq")
_PACKED = ("", ".gz", ".bz2", ".xz", ".zip")
_TEXT = [
    tuple(ending + packed for ending in kind for packed in _PACKED)
    for kind in ((".csv", ".tsv"), (".jsonl", ".ndjson"))
]
# In the order in which they lead. The last two endings only ever join others.
_KINDS = (PARQUET, *ENDINGS, *_TEXT, (".xlsx",))
_ALL = (*(ending for kind in _KINDS for ending in kind), ".txt", ".json")

Opener = Callable[[Path, Reading], Table]


def table_files(folder: Path, reading: Reading, open_file: Opener) -> list[Path]:
    """Return the files of the leading format and those like them, at any depth, part-2 before part-10."""
    files = [file for file in folder.rglob("*") if file.name.lower().endswith(_ALL) and _is_visible(file, folder)]
    files.sort(key=lambda file: (re.sub("[0-9]+", lambda run: run[0].zfill(24), str(file)), file))
    kinds = ([file for file in files if file.name.lower().endswith(endings)] for endings in _KINDS)
    if not (leading := next(filter(None, kinds), None)):
        raise InputError(f"The folder {quoted(folder)} holds no table and no file of arrays. Check the path.")
    chosen, names = set(leading), {_copy_key(file) for file in leading}
    for file in files:
        if _copy_key(file) not in names and _is_like(file, leading[0], reading, open_file):
            chosen.add(file)
            names.add(_copy_key(file))
    if others := [file.name for file in files if file not in chosen]:
        reading.findings.add("other_files", quoted(folder), names=others)
    return [file for file in files if file in chosen]


def _is_visible(file: Path, folder: Path) -> bool:
    hidden = any(name.startswith((".", "_", "~$")) and "=" not in name for name in file.relative_to(folder).parts)
    return file.is_file() and not hidden


def _holds_arrays(file: Path) -> bool:
    return any(file.suffix.lower() in endings for endings in ENDINGS)


def _copy_key(file: Path) -> str:
    """Files of one name in two formats are copies. Arrays often have a folder for each format."""
    return bare_name(file) if _holds_arrays(file) else str(file.parent / bare_name(file))


def _is_like(file: Path, leader: Path, reading: Reading, open_file: Opener) -> bool:
    """Whether a file is numbered as the leader is, or has the same columns."""
    if _holds_arrays(file) != _holds_arrays(leader):
        return False
    if re.sub("[0-9]+", "0", bare_name(file)) == re.sub("[0-9]+", "0", bare_name(leader)):
        return True
    with suppress(InputError):
        if _holds_arrays(file):
            return holds_one_set(file, feature_width(leader))
        quiet = replace(reading, findings=Findings())
        return set(open_file(file, quiet).names) == set(open_file(leader, quiet).names)
    return False
