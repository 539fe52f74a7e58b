"""Where rows lie, for a map: by a file's own coordinates, by positions, or by columns named as coordinates are."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from setwise._model.explanation import row_numbers, set_names
from setwise._reading.read import read_sets
from setwise._sets import Column, Roles, Sets
from setwise._sources.opening import open_table
from setwise._sources.table import Reading
from setwise.errors import InputError

_AXES = (("x", "y"), ("longitude", "latitude"), ("lon", "lat"), ("lng", "lat"), ("col", "row"), ("eta", "phi"))
_LAYOUT = ("format", "separator", "decimal_comma", "encoding", "header", "skip_rows", "sheet", "padding")


@dataclass(frozen=True)
class Places:
    """Two coordinates for each row."""

    names: tuple[str, ...]
    values: np.ndarray


def coordinate_pair(names: Sequence[str]) -> tuple[str, str] | None:
    """Return two names that differ only by a word such as x and y.

    Examples:
        >>> coordinate_pair(["max", "may", "Tile_Y", "Tile_X"])
        ('Tile_X', 'Tile_Y')
    """
    words = {
        tuple(re.findall("[a-z]+|[0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", each).lower())): each for each in names
    }
    for across, up in _AXES:
        for own, name in words.items():
            if across in own and (other := words.get(tuple(up if word == across else word for word in own))):
                return name, other
    return None


def places_of(table: Sets, ignored: Sets | None = None) -> Places | None:
    """Return the places of one set's rows. ``ignored`` is what `ignored_coordinates` gave for their source."""
    names = [column.name for column in table.columns]
    if table.coordinates is not None and table.coordinates.shape[1] >= 2:
        return Places(("x", "y"), np.asarray(table.coordinates)[:, :2])
    numeric = [column.name for column in table.columns if column.kind == "numeric"]
    if pair := table.roles.positions[:2] if len(table.roles.positions) >= 2 else coordinate_pair(numeric):
        return Places(pair, table.values[:, [names.index(name) for name in pair]])
    if ignored is None or not len(same := ignored[set_names(ignored) == set_names(table)[0]]):
        return None
    order = np.argsort(row_numbers(same))
    rows = order[np.searchsorted(row_numbers(same)[order], row_numbers(table))]
    return Places(tuple(column.name for column in same.columns), same.values[rows])


def ignored_coordinates(source: Any, sets: Sets, reading: Mapping[str, Any]) -> Sets | None:
    """Read a table once more for a pair of coordinates that the model does not use, if it has such."""
    if str(source) == "-" or (sets.schema and sets.schema.nesting) or not len(sets) or places_of(sets[:1]) is not None:
        return None
    layout = {key: reading[key] for key in (*_LAYOUT, "missing") if key in reading}
    opening = Reading(**{key: value for key, value in layout.items() if key in _LAYOUT})
    try:
        with warnings.catch_warnings(action="ignore"), opening.cleanup:
            if not (pair := coordinate_pair(open_table(source, opening).names)):
                return None
            like = SimpleNamespace(columns=tuple(map(Column, pair)), roles=Roles(set=sets.roles.set))
            return read_sets(source, like=like, set=reading.get("set"), **layout)
    except InputError:  # Columns with those names need not hold numbers.
        return None
