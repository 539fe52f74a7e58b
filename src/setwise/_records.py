"""Objects to and from the JSON header and flat arrays of an archive.

Only a class marked with `record` is stored, under the name and with the fields that the mark lists. Those lists are the
file format. Loading builds only marked classes, and runs no code from the file.

A value in the header is a JSON scalar, a list, or one of these objects: ``{"type": NAME, "fields": {...}}`` for a
record; ``{"array": NAME}`` for the tensor of that name, with equal arrays stored once; ``{"items": [[KEY, VALUE]]}``
for a dictionary, in order; and ``{"float": "inf"}`` for a number that JSON lacks.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from setwise._files import PathLike, save_archive
from setwise.errors import FormatError

Class = TypeVar("Class", bound=type)

# For each record's name, its class and the attribute that holds each stored field.
RECORDS: dict[str, tuple[type, dict[str, str]]] = {}


def record(name: str, stored: str) -> Callable[[Class], Class]:
    """Mark a dataclass as stored under ``name``, with the fields in ``stored``, which are separated by spaces."""

    def mark(cls: Class) -> Class:
        attributes = {field.name.lstrip("_"): field.name for field in fields(cls)}
        RECORDS[name] = cls, {key: attributes[key] for key in stored.split()}
        return cls

    return mark


def save_tree(path: PathLike, kind: str, version: int, root: Any) -> None:
    """Store ``root``, made of records, arrays, tuples, dictionaries and JSON scalars. Equal arrays are stored once."""
    save_archive(path, kind, version, *_encode_tree(root))


def tree_as_text(root: Any) -> str:
    """Return a small tree for another file's metadata: its header and arrays as JSON, compressed, in Base64."""
    header, arrays = _encode_tree(root)
    listed = {key: (array.dtype.str, array.shape, array.ravel().tolist()) for key, array in arrays.items()}
    return base64.b64encode(zlib.compress(json.dumps([header, listed]).encode())).decode()


def parse_tree_text(text: str) -> tuple[Any, dict[str, np.ndarray]]:
    """Return the header and the arrays that `tree_as_text` wrote, for `decode_tree`."""
    header, listed = json.loads(zlib.decompress(base64.b64decode(text)))
    return header, {key: np.array(cells, kind).reshape(shape) for key, (kind, shape, cells) in listed.items()}


def _encode_tree(root: Any) -> tuple[Any, dict[str, np.ndarray]]:
    names = {cls: name for name, (cls, _) in RECORDS.items()}
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            key = hashlib.sha256(f"{value.dtype.str}{value.shape}".encode() + value.tobytes()).hexdigest()[:20]
            arrays[key] = value
            return {"array": key}
        if name := names.get(type(value)):
            parts = {key: encode(getattr(value, attribute)) for key, attribute in RECORDS[name][1].items()}
            return {"type": name, "fields": parts}
        if isinstance(value, dict):
            return {"items": [[key, encode(item)] for key, item in value.items()]}
        if isinstance(value, tuple | list):
            return [encode(item) for item in value]
        value = value.item() if isinstance(value, np.generic) else value
        return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value

    return encode(root), arrays


def build_record(name: str, stored: dict[str, Any]) -> Any:
    cls, attributes = RECORDS[name]
    return cls(**{attributes[key]: item for key, item in stored.items()})


def decode_tree(header: Any, arrays: Mapping[str, np.ndarray], build: Callable[..., Any] = build_record) -> Any:
    """Return what `save_tree` stored, with ``build(name, fields)`` in place of each record, and lists as tuples."""

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(decode(item) for item in value)
        if not isinstance(value, dict):
            return value
        if "array" in value:
            return arrays[value["array"]]
        if "float" in value:
            return float(value["float"])
        if "items" in value:
            return {key: decode(item) for key, item in value["items"]}
        return build(value["type"], {key: decode(item) for key, item in value["fields"].items()})

    return decode(header)


@contextmanager
def must_be_whole(path: PathLike, kind: str) -> Iterator[None]:
    """Turn the failure to build a file's records into one error that names the file."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, SyntaxError, zlib.error) as error:
        raise FormatError(f"'{path}' is not a whole setwise {kind} file ({error}). Make it anew.") from error
