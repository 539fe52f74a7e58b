"""Checks on what comes with each set: its target, its weight and its group."""

import re
from typing import Any

import numpy as np

from setwise._build.identity import identity_columns
from setwise._schema.findings import Findings
from setwise._sets import Sets, comparable, id_numbers
from setwise.errors import InputError


def by_id(given: Any, sets: Sets, what: str) -> Any:
    """Put a pandas Series or frame in the order of the sets, if its index holds their ids. Anything else stays."""
    if shared := [name for name in sets.roles.set if name in list(getattr(given, "columns", ()))]:
        raise InputError(
            f"{what} has the column of ids {shared[0]!r}, which would be taken for values. Make it the index of a "
            "pandas frame (set_index), or give a table of ids and targets as targets=."
        )
    if not hasattr(given, "iloc") or not (sets.roles.set or (sets.ids != np.arange(len(sets)).astype(str)).any()):
        return given
    index, named = given.index, bool(set(given.index.names) & set(sets.roles.set))
    # A frame's row labels often include every id by chance. Under cutoffs, the frame's length is no longer known.
    if not named and len(index) > len(sets) and (len(index) == sets.offsets[-1] or sets.cutoffs is not None):
        raise InputError(
            f"{what} needs one entry for each of the {len(sets):,} sets, got {len(index):,}. If it is a column of the "
            "table, take one value a set with groupby(the set column).first(); if its index holds ids, give the index "
            "the set column's name (rename_axis)."
        )
    keys, ids = _keys_and_ids(index, sets)
    if keys == ids:
        return given
    place = {key: k for k, key in enumerate(keys)}
    found, counting = [key in place for key in ids], not any(index.names) and index.dtype.kind in "iu"
    if counting and len(keys) == len(ids) > len(set(ids)):  # An entry for each id and cutoff, under row labels.
        return given
    if counting and index.tolist() == list(range(len(keys))):
        if all(found) and len(keys) == len(ids) and keys != ids:
            Findings().add("index_or_position", what)
        return given
    if all(found) and len(place) == len(keys) and (len(set(ids)) == len(ids) or what != "y" or sets.cutoffs is None):
        return given.iloc[[place[key] for key in ids]]
    if not named and (counting or not any(found)):
        return given
    cause = "repeats an id, or the sets do" if all(found) else f"lacks the id {', '.join(ids[found.index(False)])!r}"
    raise InputError(
        f"The index of {what} holds ids, but it {cause}. Give each set one entry, or pass an array in the sets' order."
    )


def without_strays(sets: Sets, y: Any) -> Sets:
    """Leave out the sets that only a further table names and that ``y``, which is indexed by the ids, lacks."""
    indexed = hasattr(y, "iloc") and set(y.index.names) & set(sets.roles.set)
    if not (indexed and sets.tables) or sets.roles.per_element:
        return sets
    keys, ids = _keys_and_ids(y.index, sets)
    known = set(keys)
    kept = np.array([key in known for key in ids], bool) | (sets.sizes > 0)
    return sets if kept.all() else sets[kept]


def _keys_and_ids(index: Any, sets: Sets) -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """Return a pandas index and the sets' ids, spelt so that they can be compared."""
    identity = identity_columns(sets)
    columns = list(identity)[: index.nlevels if index.nlevels == len(identity) else sets.ids[:1].size]
    levels = columns if set(index.names) == set(columns) else range(index.nlevels)
    parts = [index.get_level_values(level) for level in levels]
    if sets.cutoffs is not None and len(parts) == len(identity) and getattr(parts[-1], "tz", None):
        parts[-1] = parts[-1].tz_convert(None)  # Cutoffs are kept in UTC.
    keys = list(zip(*(id_keys(part.tolist()) for part in parts), strict=True))
    ids = list(zip(*(id_keys(identity[name].tolist()) for name in columns), strict=True))
    if not set(ids) <= set(keys) and len(set(bare := _bare(ids))) == len(set(ids)) and set(bare) <= set(_bare(keys)):
        return _bare(keys), bare
    return keys, ids


def id_keys(cells: list[Any]) -> list[str]:
    """Return ids as text, with a date the same whether or not it has its midnight."""
    whole = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells)
    return [re.sub(r"(?<=\d{4}-\d\d-\d\d)[ T]00:00:00(\.0+)?(\+00:00)?$", "", str(cell).strip()) for cell in whole]


def _bare(ids: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Return ids without what another reader's typing changes: leading zeros, letter case, and a UUID's hyphens."""
    return [
        tuple(re.sub(r"^0+(?=\d+$)|(?<=[0-9a-f]{4})-(?=[0-9a-f]{4})", "", cell.lower()) for cell in key) for key in ids
    ]


def target_of(sets: Sets, y: Any, names: tuple[str, ...] = ()) -> np.ndarray:
    """Return ``y``, or else the sets' own target, with one entry a set. Columns are put in the order of ``names``."""
    if y is None and sets.target is None:
        raise _no_target()
    target = _array(sets.target if y is None else by_id(y, sets, "y"))
    if target.ndim not in (1, 2) or len(target) != len(sets):
        raise InputError(f"y needs one entry for each of the {len(sets):,} sets, got shape {target.shape}.")
    if len(sets) == 0:
        raise InputError("Got 0 sets. Give at least one.")
    return in_order(target, target_names(sets, y), names)


def target_names(sets: Sets, y: Any) -> tuple[str, ...]:
    return sets.roles.target if y is None else tuple(map(str, getattr(y, "columns", ())))


def answers_of(sets: Sets, y: Any, names: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the targets to learn from or to score on and, if they belong to rows, a mask of the rows that have one.

    A ``y`` for rows is in the order of the source that the sets were read from.
    """
    if not sets.roles.per_element:
        return target_of(sets, y, names), None
    if y is None and sets.row_target is None:
        raise _no_target()
    target = _array(sets.row_target if y is None else y)
    if target.ndim not in (1, 2) or len(target) != sets.offsets[-1]:
        raise InputError(f"y needs one entry for each of the {sets.offsets[-1]:,} rows, got shape {target.shape}.")
    if y is not None:
        target = target[np.argsort(source_order(sets))]
    cells = target.reshape(len(target), -1)
    known = ~((cells != cells) | (np.equal(cells, None) if cells.dtype == object else False)).any(1)  # type: ignore[call-overload]
    known &= True if sets.weights is None else sets.weights > 0
    if not known.any():
        raise InputError("No row has a target. Check the column that --target names.")
    target = np.array(target[known].tolist()) if target.dtype == object else target[known]
    whole = target.dtype.kind == "f" and (target == np.round(target)).all() and np.abs(target).max() < 2**53
    return in_order(target.astype(np.int64) if whole else target, target_names(sets, y), names), known


def source_order(sets: Sets) -> np.ndarray:
    """Return the order that puts the sets' rows as they stood in their source.

    Where each set is a file, its rows count from 0, and the sets keep their order.
    """
    places, numbers = np.arange(sets.offsets[-1]), sets.row_numbers
    if numbers is None or np.array_equal(numbers, places - sets.offsets[sets.set_index]):
        return places
    return np.argsort(numbers, kind="stable")


def _array(y: Any) -> np.ndarray:
    """Return an array in which pandas' NA, which cannot be compared, is None.

    A structured array becomes columns, with truth values last: scikit-survival's has the event before the time.
    """
    array = np.asarray(y)
    if fields := array.dtype.names:
        return np.column_stack([array[name] for name in sorted(fields, key=lambda name: array[name].dtype == bool)])
    return np.where(y.isna(), None, array) if array.dtype == object and hasattr(y, "iloc") else array  # type: ignore[call-overload]


def _no_target() -> InputError:
    return InputError(
        "This requires y to be passed, but the target y is None and the sets have none. "
        "Name the target's column with --target, or a file of targets with --targets."
    )


def in_order(target: np.ndarray, names: tuple[str, ...], wanted: tuple[str, ...]) -> np.ndarray:
    """Put several targets in the ``wanted`` order, if ``names`` are the same ones in another."""
    if target.shape[1:] == (len(wanted),) and sorted(names) == sorted(wanted):
        return target[:, [names.index(name) for name in wanted]]
    return target


def checked_sample_weights(weights: Any, sets: Sets) -> np.ndarray:
    """Return one weight a set: those given, or else the sets' own. Some may be negative."""
    if isinstance(weights, str):
        raise InputError(f"sample_weight takes numbers here. To use the column {weights!r}, name it on the estimator.")
    weights, n_sets = sets.sample_weights if weights is None else by_id(weights, sets, "sample_weight"), len(sets)
    array = np.ones(n_sets) if weights is None else np.asarray(weights, np.float64)
    if array.shape != (n_sets,):
        raise InputError(f"sample_weight needs one entry for each of the {n_sets:,} sets, got shape {array.shape}.")
    if not np.isfinite(array).all() or not array.any():
        raise InputError("Every sample weight must be finite, and not all of them zero.")
    if array.sum() <= 0:
        raise InputError(
            f"The sample weights add up to {array.sum():.3g}. Some may be negative, but their sum must be positive: "
            "check their sign, or give more sets."
        )
    return array


def checked_groups(groups: Any, sets: Sets) -> np.ndarray:
    """Return a group number a set, counted in order of first appearance: from those given, or else the sets' own.

    Without groups each set is its own, except that the sets of one id at several cutoffs are one.
    """
    groups, n_sets = sets.groups if groups is None else by_id(groups, sets, "groups"), len(sets)
    if groups is None and sets.cutoffs is None:
        return np.arange(n_sets)
    array = id_numbers(sets) if groups is None else comparable(np.asarray(groups))
    if array.shape != (n_sets,):
        raise InputError(f"groups needs one entry for each of the {n_sets:,} sets, got shape {array.shape}.")
    _, first, numbers = np.unique(array, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[numbers]
