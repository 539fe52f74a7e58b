"""Telling a table, which must be read, from sets."""

import os
from collections.abc import Mapping
from typing import Any

from setwise._sources.databases.opening import is_server
from setwise._sources.formats.structures import is_atoms


def is_table(given: Any) -> bool:
    """Return whether this is a path, a data frame, records as a list of dictionaries, ASE's atoms, or a database."""
    if is_atoms(given):
        return True
    if isinstance(given, list):
        return bool(given) and isinstance(given[0], Mapping)
    if isinstance(given, Mapping):
        return bool(given) and all(map(is_table, given.values()))
    return (
        is_server(given) or isinstance(given, str | os.PathLike) or type(given).__name__ in ("DataFrame", "LazyFrame")
    )
