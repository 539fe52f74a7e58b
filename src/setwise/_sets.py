"""`Sets`: many sets of different sizes, held as one array of rows and the offsets between them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._schema.columns import Column, Roles
from setwise._schema.findings import Finding
from setwise._schema.schema import MAIN, Schema
from setwise.errors import InputError

_PER_SET = ("ids", "target", "groups", "sample_weights", "cutoffs")
_PER_ROW = ("values", "weights", "row_target", "row_numbers", "coordinates")
_OF_ALL = ("columns", "roles", "tables", "schema", "id_types", "findings")
_MOST_CACHED_CELLS = 2**23


@dataclass(frozen=True, eq=False)
class Rows:
    """The arrays with an entry for each stored row. ``values`` may stay float16 or float32, as files have them."""

    values: np.ndarray
    weights: np.ndarray | None = None
    row_target: np.ndarray | None = None
    row_numbers: np.ndarray | None = None
    coordinates: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, chosen: np.ndarray | slice) -> "Rows":
        return Rows(**{name: array[chosen] for name, array in vars(self).items() if array is not None})


@dataclass(frozen=True, eq=False, repr=False)
class Sets:
    """A sequence of multisets. Set ``i`` is ``values[offsets[i]:offsets[i + 1]]``; it may be empty.

    Indexing by an integer gives that set's rows; by a slice, indices or a mask, another `Sets`.
    scikit-learn's splitters therefore keep weights, ids and columns.

    Each set is a range of stored rows. Ranges may overlap, as one customer's history does at several cutoffs, and
    indexing copies no row. The arrays with an entry a row are gathered when they are asked for.

    Attributes:
        values: float64 of shape (rows, columns), NaN where missing. It may be mapped from disk.
        offsets: int64 of shape (n_sets + 1,), rising from 0 to the number of rows.
        weights: Multiplicities of shape (rows,), or None for all ones.
        ids: One id a set, of shape (n_sets,), or (n_sets, k) where k columns name a set. By default "0", "1", ...
        target: Of shape (n_sets,) or (n_sets, n_targets), or None.
        groups: Of shape (n_sets,), or None. Sets of one group stay on one side of every split.
        columns: Name and kind of each column of ``values``. By default numeric, and named "0", "1", ...
        roles: The parts that the source table's columns played.
        tables: Further tables by name. Each is a `Sets` of the same sets in the same order, with its own columns.
        sample_weights: Of shape (n_sets,), or None: how much each set counts in training and scoring.
        cutoffs: Of shape (n_sets,), or None: the moment of each set, in the units of its time column.
        row_target: Of shape (rows,) or (rows, n_targets), or None: a target for each row, NaN or None where unknown.
        row_numbers: int64 of shape (rows,), or None: each row's place in its source, from 0.
        coordinates: Of shape (rows, axes), or None: where each row lies, as a patch does on its slide. No feature.
        schema: How `read_sets` read the source, by which a model reads new data. None for sets made by hand.
        id_types: For each column of ``ids``, the NumPy type in which predictions give it back, or "" for text.
        findings: What `read_sets` noticed, and what it did about it.

    Examples:
        >>> sets = Sets.from_list([[[1.0], [2.0]], [], [[5.0]]])
        >>> sets.sizes.tolist(), sets[[2, 0]].values.ravel().tolist()
        ([2, 0, 1], [5.0, 1.0, 2.0])
    """

    values: np.ndarray
    offsets: np.ndarray
    _: KW_ONLY
    weights: np.ndarray | None = field(default_factory=type(None))
    ids: np.ndarray = field(default=None)  # type: ignore[arg-type]
    target: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: tuple[Column, ...] = ()
    roles: Roles = field(default_factory=Roles)
    tables: Mapping[str, "Sets"] = field(default_factory=dict)
    sample_weights: np.ndarray | None = None
    cutoffs: np.ndarray | None = None
    row_target: np.ndarray | None = field(default_factory=type(None))
    row_numbers: np.ndarray | None = field(default_factory=type(None))
    coordinates: np.ndarray | None = field(default_factory=type(None))
    schema: Schema | None = None
    id_types: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        values = _numbers(self.values, "values")
        offsets = np.asarray(self.offsets)
        if values.ndim != 2:
            raise InputError(f"values must have shape (rows, columns), got {values.shape}.")
        if offsets.ndim != 1 or offsets.size == 0 or offsets.dtype.kind not in "iu":
            raise InputError("offsets must be a list of integers, one more than there are sets.")
        offsets = offsets.astype(np.int64, copy=False)
        if offsets[0] != 0 or offsets[-1] != len(values) or (np.diff(offsets) < 0).any():
            raise InputError(f"offsets must rise from 0 to the number of rows, {len(values)}.")
        n_sets = len(offsets) - 1
        columns = tuple(self.columns) or tuple(Column(str(index)) for index in range(values.shape[1]))
        if len(columns) != values.shape[1]:
            raise InputError(f"Got {len(columns)} column descriptions for {values.shape[1]} columns. Give one each.")
        checked = {"values": values, "offsets": offsets, "columns": columns}
        if self.ids is None:
            checked["ids"] = np.arange(n_sets).astype(str)
        if self.weights is not None:
            checked["weights"] = _weights(self.weights, len(values))
        if self.row_numbers is not None and len(self.row_numbers) != len(values):
            # `dataclasses.replace` with other rows carries these over, and they describe the old ones.
            object.__setattr__(self, "row_numbers", None)
        for name in (*_PER_SET, *_PER_ROW[2:]):
            count, unit = (n_sets, "sets") if name in _PER_SET else (len(values), "rows")
            if getattr(self, name) is not None:
                checked[name] = array = np.asarray(getattr(self, name))
                if array.shape[:1] != (count,):
                    raise InputError(f"{name} needs one entry for each of the {count} {unit}, got shape {array.shape}.")
        for name, table in self.tables.items():
            if len(table) != n_sets:
                raise InputError(f"The table '{name}' has {len(table)} sets, expected {n_sets}. Give the same sets.")
        vars(self).update(checked)
        vars(self).update(_stored=Rows(*(getattr(self, name) for name in _PER_ROW)), _starts=offsets[:-1])

    if TYPE_CHECKING:
        _stored: Rows = field(init=False)
        _starts: np.ndarray = field(init=False)  # Where each set's rows start in `_stored`.
    else:

        def __getattr__(self, name: str) -> Any:
            """Gather one of the arrays with an entry a row, and keep it if it is small."""
            if name not in _PER_ROW:
                raise AttributeError(f"'Sets' object has no attribute {name!r}")
            array = getattr(self._stored, name)
            if array is None:
                return None
            array = array if self._is_all_stored_rows else array[self._places]
            array = array.astype(np.float64, copy=False) if name == "values" else array
            if array.size <= _MOST_CACHED_CELLS:
                vars(self)[name] = array
            return array

    @classmethod
    def _over(cls, stored: Rows, starts: np.ndarray, sizes: np.ndarray, **fields: Any) -> "Sets":
        """Return the sets of ``sizes`` rows from ``starts``. ``fields`` are attributes without an entry a row."""
        # Sets without rows check the fields.
        sets = cls(np.empty((0, stored.values.shape[1])), np.zeros(len(sizes) + 1, np.int64), **fields)
        for name in _PER_ROW:
            del vars(sets)[name]
        vars(sets).update(offsets=offsets_from_sizes(sizes), _stored=stored, _starts=starts)
        return sets

    @classmethod
    def from_list(
        cls, sets: Sequence[ArrayLike], *, weights: Sequence[ArrayLike] | None = None, **fields: Any
    ) -> "Sets":
        """Build from one array a set, of shape (size, columns), or (size,) for sets of numbers.

        ``weights`` holds one array a set; ``fields`` are the other keyword attributes of `Sets`.
        """
        arrays = [_numbers(rows, f"Set {index}") for index, rows in enumerate(sets)]
        arrays = [rows[:, None] if rows.ndim == 1 and rows.size else rows for rows in arrays]
        width = next((rows.shape[1] for rows in arrays if rows.ndim == 2), len(fields.get("columns", ())))
        for index, rows in enumerate(arrays):
            if rows.shape != (0,) and rows.shape[1:] != (width,):
                raise InputError(
                    f"Set {index} has shape {rows.shape}, expected (size, {width}). "
                    "Give each set as one row per element, with the same columns."
                )
        sizes = [len(rows) for rows in arrays]
        values = np.concatenate([np.empty((0, width)), *(rows.reshape(len(rows), width) for rows in arrays)])
        if weights is not None:
            parts = [_numbers(part, "weights").ravel() for part in weights]
            if [len(part) for part in parts] != sizes:
                raise InputError("weights needs one array a set, with one weight an element.")
            fields["weights"] = np.concatenate([np.empty(0), *parts])
        return cls(values, offsets_from_sizes(sizes), **fields)

    @property
    def sizes(self) -> np.ndarray:
        """The number of rows in each set."""
        return np.diff(self.offsets)

    @property
    def set_index(self) -> np.ndarray:
        """For each row, the position of its set."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @property
    def shape(self) -> tuple[int, int]:
        """(n_sets, n_columns), as scikit-learn expects of its input."""
        return len(self), len(self.columns)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple) and len(key) == 2 and key[1] is Ellipsis:
            key = key[0]
        if isinstance(key, int | np.integer):
            index = range(len(self))[key]
            start = self._starts[index]
            rows = self._stored.values[start : start + self.offsets[index + 1] - self.offsets[index]]
            return rows.astype(np.float64, copy=False)
        if isinstance(key, slice):
            key = np.arange(*key.indices(len(self)))
        key = np.asarray(key) if len(key) else np.empty(0, np.int64)
        chosen = {name: getattr(self, name)[key] for name in _PER_SET if getattr(self, name) is not None}
        chosen["tables"] = {name: table[key] for name, table in self.tables.items()}
        sizes = self.offsets[1:][key] - self.offsets[:-1][key]
        return self._over(self._stored, self._starts[key], sizes, **self._fields() | chosen)

    @property
    def _places(self) -> np.ndarray:
        """Where each row lies among the stored rows."""
        return _ranges(self._starts, self.sizes)[0]

    @property
    def _is_all_stored_rows(self) -> bool:
        return self.offsets[-1] == len(self._stored) and np.array_equal(self._starts, self.offsets[:-1])

    @cached_property
    def _target_words(self) -> tuple[str, ...]:
        if self.target is None or self.target.dtype.kind not in "UO":
            return ()
        cells = self.target.ravel().tolist()
        return tuple(sorted(set(cells if self.target.dtype.kind == "U" else map(str, cells))))

    def _fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*_PER_SET, *_OF_ALL)}

    def _with(self, **changes: Any) -> "Sets":
        """`dataclasses.replace`, which gathers no rows unless a change concerns them."""
        if changes.keys() - self._fields().keys():
            return replace(self, **changes)
        return self._over(self._stored, self._starts, self.sizes, **self._fields() | changes)

    def _used_rows(self) -> tuple[Rows, np.ndarray]:
        """Return the stored rows, or only those of these sets if they are fewer, and where each set starts in them."""
        if self.offsets[-1] < len(self._stored):
            return self._stored[self._places], self.offsets[:-1]
        return self._stored, self._starts

    def _map_values(self, function: Callable[[np.ndarray], tuple[np.ndarray, tuple[Column, ...]]]) -> "Sets":
        """Apply a function that turns values into other values and their columns, row by row."""
        stored, starts = self._used_rows()
        values, columns = function(stored.values)
        return self._over(replace(stored, values=values), starts, self.sizes, **self._fields() | {"columns": columns})

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Sets._over, **self._fields()), (*self._used_rows(), self.sizes)

    def __repr__(self) -> str:
        return f"Sets({len(self):,} sets, {self.offsets[-1]:,} rows, {len(self.columns)} columns)"


def schema_of(described: Any) -> Schema:
    """Return the schema of a model, or that of `Sets` with the columns, roles and labels that they now have."""
    schema = getattr(described, "schema", None)
    if schema is not None and (schema.entity != MAIN or not isinstance(described, Sets)):
        return schema
    tables = {MAIN: described, **getattr(described, "tables", {})}
    present = Schema.of_elements({name: (table.columns, table.roles) for name, table in tables.items()})
    classes = described._target_words if isinstance(described, Sets) else ()
    return replace(schema or present, tables=present.tables, classes=classes)


def comparable(cells: np.ndarray) -> np.ndarray:
    """Return ids or groups as text of a fixed width. A long one ends in its hash, lest it widen all the others."""
    if cells.dtype != object:
        return cells.astype(str)

    def short(text: str) -> str:
        return text if len(text) <= 96 else text[:64] + sha256(text.encode(errors="replace")).hexdigest()[:32]

    return np.array([short(str(cell)) for cell in cells.ravel()], str).reshape(cells.shape)


def offsets_from_sizes(sizes: ArrayLike) -> np.ndarray:
    """Return the int64 running sum of ``sizes``, starting at 0."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(np.asarray(sizes, np.int64))])


def rows_of(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the row indices of the ``chosen`` sets, and the offsets of those sets once gathered."""
    starts = offsets[:-1][chosen]
    return _ranges(starts, offsets[1:][chosen] - starts)


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    gathered = offsets_from_sizes(sizes)
    return np.repeat(starts - gathered[:-1], sizes) + np.arange(gathered[-1]), gathered


def _numbers(array: ArrayLike, what: str) -> np.ndarray:
    try:
        if not np.iscomplexobj(array):
            return np.asarray(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{what} must be a rectangular array of numbers ({error}). For text columns, use read_sets."
        ) from error
    raise InputError(f"{what} holds complex numbers. Give real and imaginary parts as separate columns.")


def _weights(weights: ArrayLike, n_rows: int) -> np.ndarray:
    array = _numbers(weights, "weights")
    if array.shape != (n_rows,):
        raise InputError(f"weights needs one entry for each of the {n_rows} rows, got shape {array.shape}.")
    if n_rows and not (array.min() >= 0 and array.max() < np.inf):
        row = int(np.flatnonzero(~(np.isfinite(array) & (array >= 0)))[0])
        raise InputError(f"Row {row} has weight {array[row]}. A weight is a multiplicity: finite, and 0 or more.")
    return array


def id_numbers(sets: Sets) -> np.ndarray:
    """Return a number for each set, which the sets of one id at several cutoffs share."""
    if sets.cutoffs is None or not len(sets):
        return np.arange(len(sets))
    ids = comparable(sets.ids)
    return np.unique(ids, axis=0 if ids.ndim > 1 else None, return_inverse=True)[1].ravel()
