"""Nested dataclasses of arrays, to and from the JSON header and flat arrays of an archive.

A dataclass is stored under a fixed name with its fields, so those names are the file format: add fields only with
defaults, and migrate before renaming one. Loading builds only the listed types and runs no code from the file.
"""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from setwise._files import PathLike, load_archive, save_archive
from setwise.errors import FormatError


def save_tree(path: PathLike, kind: str, version: int, root: Any, types: Mapping[str, type]) -> None:
    """Store ``root``, made of ``types``, arrays, tuples, dictionaries with text keys, and JSON scalars."""
    names, arrays = {cls: name for name, cls in types.items()}, {}

    def encode(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[place] = value
            return {"array": place}
        if type(value) in names:
            stored = {field.name.lstrip("_"): getattr(value, field.name) for field in fields(value)}
            parts = {name: encode(item, f"{place}.{name}") for name, item in stored.items()}
            return {"type": names[type(value)], "fields": parts}
        if isinstance(value, dict):
            return {"items": [[key, encode(item, f"{place}.{key}")] for key, item in value.items()]}
        if isinstance(value, tuple | list):
            return [encode(item, f"{place}.{index}") for index, item in enumerate(value)]
        value = value.item() if isinstance(value, np.generic) else value
        return {"float": repr(value)} if isinstance(value, float) and not np.isfinite(value) else value

    save_archive(path, kind, version, encode(root, kind), arrays)


def load_tree(path: PathLike, kind: str, version: int, types: Mapping[str, type]) -> Any:
    """Return what `save_tree` stored. Lists come back as tuples."""
    _, header, arrays = load_archive(path, kind, version)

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
        cls = types[value["type"]]
        attributes = {field.name.lstrip("_"): field.name for field in fields(cls)}
        return cls(**{attributes[name]: decode(item) for name, item in value["fields"].items()})

    try:
        root = decode(header)
        if not isinstance(root, types[kind]):
            raise TypeError(f"it holds no {kind}")
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise FormatError(f"'{path}' is not a whole setwise {kind} file ({error}). Make it anew.") from error
    return root
