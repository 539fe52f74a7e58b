"""Writing files so that nothing is lost, and the checksummed container that stored objects share."""

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from setwise.errors import FormatError, InputError, OutputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would overwrite one of ``inputs``."""
    target = Path(path).resolve()
    for source in inputs:
        if source is None:
            continue
        other = Path(source).resolve()
        if target == other or (target.exists() and other.exists() and target.samefile(other)):
            raise OutputError(f"'{path}' is also used as another input or output of this command. Choose another path.")
        if other.is_dir() and other in target.parents and target.suffix.lower() == ".parquet":
            raise OutputError(f"'{path}' would become part of the input folder '{source}'. Choose another path.")
    if target.is_dir():
        raise OutputError(f"'{path}' is a folder. Give a file name.")
    if target.exists() and not target.is_file():
        raise OutputError(f"'{path}' is not a regular file. Give a file name.")
    if not target.parent.is_dir():
        raise OutputError(f"Cannot write '{path}': the folder '{target.parent}' does not exist. Create it first.")
    probe = _scratch_beside(target)
    try:
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise OutputError(f"Cannot write '{path}': {error.strerror}. Choose another folder.") from error


@contextmanager
def atomic_output(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path to write to; it replaces ``path`` only once it is whole and on disk."""
    check_output(path)
    target = Path(path).resolve()
    scratch = _scratch_beside(target)
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            scratch.chmod(stat.S_IMODE(target.stat().st_mode))
        scratch.replace(target)
    except OSError as error:
        raise OutputError(
            f"Cannot write '{path}': {error.strerror or error}. Any earlier file there is unchanged. "
            "Free some space or choose another folder."
        ) from error
    finally:
        scratch.unlink(missing_ok=True)


def write_atomic(path: PathLike, content: bytes | str) -> None:
    """Write bytes, or text as UTF-8, through `atomic_output`."""
    with atomic_output(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def _scratch_beside(target: Path) -> Path:
    return target.with_name(f".{uuid.uuid4().hex[:12]}.partial")


def save_archive(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Store JSON and real arrays as one safetensors file with a kind, a format version and a SHA-256 checksum.

    The same content gives the same bytes. Store a complex array as its real and imaginary parts.
    """
    # safetensors writes the raw buffer, so a transposed array must be copied into C order first.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    document = json.loads(json.dumps({"kind": kind, "format_version": version, "header": header}))
    document["sha256"] = _checksum(document, contiguous)
    # One metadata key, because safetensors orders several at random.
    write_atomic(path, safetensors.numpy.save(contiguous, metadata={"setwise": json.dumps(document, sort_keys=True)}))


def load_archive(path: PathLike, kind: str, newest: int) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
    """Return the format version, header and arrays that `save_archive` stored. Loading runs no code."""
    if not Path(path).is_file():
        raise InputError(f"There is no {kind} file at '{path}'. Check the path.")
    damaged = FormatError(f"'{path}' is not a setwise {kind} file, or it is truncated. Copy it again or make it anew.")
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            document = json.loads(file.metadata()["setwise"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        checksum, found, version = document.pop("sha256"), document["kind"], int(document["format_version"])
    except (safetensors.SafetensorError, OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise damaged from error
    if found == kind and version > newest:
        raise FormatError(
            f"'{path}' has format version {version}, and this release reads up to {newest}. Upgrade setwise."
        )
    if checksum != _checksum(document, arrays):
        raise FormatError(f"'{path}' was altered: its checksum does not match. Copy it again or make it anew.")
    if found != kind:
        raise FormatError(f"'{path}' holds a {found}, not a {kind}. Give the path of a {kind} file.")
    return version, document["header"], arrays


def _checksum(document: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name in sorted(arrays):
        array = arrays[name]
        digest.update(json.dumps([name, array.dtype.str, array.shape]).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
