"""Matching sets and labels that are already in memory to what a model knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from setwise._build.buckets import bucket, veiled
from setwise._schema.quoting import listed, shown
from setwise._sets import Column, Sets
from setwise._sources.names import Finder, is_default
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import TRUTH, canonical, number_text
from setwise.errors import InputError

_BINARY = {word: str(value) for word, value in TRUTH.items()}


def align_columns(sets: Sets, columns: Sequence[Column]) -> Sets:
    """Return ``sets`` with ``columns``: found by name, or in order if either side has the default names.

    Categories are recoded by their text, and one that ``columns`` lacks becomes -1. A text column keeps the strings
    and codes that it has in ``sets``. Further tables are left as they are.
    """
    columns = tuple(columns)
    return sets if sets.columns == columns else sets._map_values(lambda values: _aligned(values, sets.columns, columns))


def _aligned(
    values: np.ndarray, given: tuple[Column, ...], columns: tuple[Column, ...]
) -> tuple[np.ndarray, tuple[Column, ...]]:
    have, wanted = [column.name for column in given], [column.name for column in columns]
    if not len(values) and not have:
        return np.empty((0, len(columns))), columns
    if have == wanted:
        places = list(range(len(have)))
    elif (is_default(have) or (wanted and is_default(wanted))) and set(have) != set(wanted):
        if len(have) != len(wanted):
            raise InputError(
                f"The model needs {len(wanted)} columns ({listed(wanted)}), got {len(have)}. "
                "Give the columns that it was fitted on, in that order."
            )
        places = list(range(len(have)))
    else:
        finder, place = Finder(have, "The data"), {name: index for index, name in enumerate(have)}
        places = [place[finder.find(name, "which the model needs")] for name in wanted]
        if len(set(places)) < len(places):
            raise InputError(f"The model needs the columns {listed(wanted)}, and two of them match the same one.")
    pairs = [(given[place], column) for place, column in zip(places, columns, strict=True)]
    recoded = [index for index, (old, new) in enumerate(pairs) if not _same_cells(old, new)]
    values = values if not recoded and places == list(range(len(have))) else values.take(places, axis=1)
    values = values.astype(np.float64, copy=False) if recoded else values
    result = [replace(new, categories=old.categories) if new.kind == "text" else new for old, new in pairs]
    for index in recoded:
        values[:, index], result[index] = _recode(values[:, index], *pairs[index])
    return values, tuple(result)


def _same_cells(old: Column, new: Column) -> bool:
    if old.hashed and not new.hashed:
        raise InputError(
            f"The categories of column {shown(old.name)} were hashed, and the model needs their text. "
            "Read the table with read_sets(..., like=model)."
        )
    if new.kind == "categorical":
        return (old.kind, old.categories) == (new.kind, new.categories)
    return old.kind in {"text": ("text", "categorical"), "date": ("date", "numeric")}.get(new.kind, (new.kind,))


def _recode(cells: np.ndarray, old: Column, new: Column) -> tuple[np.ndarray, Column]:
    given = ~np.isnan(cells)
    distinct, inverse = np.unique(cells[given], return_inverse=True)
    if old.kind in ("categorical", "text"):
        labels = [old.categories[int(code)] if 0 <= code < len(old.categories) else "" for code in distinct]
    else:
        labels = list(map(dates.moment_text if old.kind == "date" else number_text, distinct.tolist()))
    if new.kind == "text":
        codes, new = np.arange(len(labels)), replace(new, categories=tuple(labels))
    elif new.kind == "date":
        codes = _dates(labels, new)
        if len(stray := np.flatnonzero(np.isnan(codes))):
            raise InputError(
                f"The model expects dates in column {shown(new.name)}, got {shown(labels[stray[0]])}. Correct it."
            )
    elif new.kind == "categorical" and (old.kind == "date" or (old.kind == "numeric" and _are_clocks(new.categories))):
        # The model took dates or times of day for categories.
        moments = _dates(new.categories, old) if old.kind == "date" else _clocks(new.categories)
        known = {moment: code for code, moment in enumerate(moments.tolist())}
        codes = np.array([known.get(moment, -1) for moment in distinct.tolist()])
    elif new.kind == "categorical":
        if new.hashed and not old.hashed:
            labels = [f"#{bucket(canonical(label))}" for label in labels]
        codes = match_labels(labels, new.categories, ignore_case=False)
        rare = {label: code for code, label in enumerate(new.categories) if label.startswith("#")}
        for place in np.flatnonzero(codes < 0) if rare else ():
            codes[place] = rare.get(veiled(canonical(labels[place].strip())), -1)
    elif _are_clocks(labels):
        codes = _clocks(labels)
    else:
        codes = np.array([_number(label, new.name) for label in labels])
    result = np.full(len(cells), np.nan)
    result[given] = codes[inverse]
    return result, new


def _clocks(labels: Sequence[str]) -> np.ndarray:
    return dates.parse_durations(pl.Series(labels, dtype=pl.String)).to_numpy()


def _are_clocks(labels: Sequence[str]) -> bool:
    return bool(labels) and all(":" in label for label in labels) and not np.isnan(_clocks(labels)).any()


def _dates(labels: Sequence[str], column: Column) -> np.ndarray:
    text = pl.Series(labels, dtype=pl.String)
    order = dates.day_first(text)
    spelling = dates.Spelling(column.date_format, column.day_first if order is None else order)
    return dates.parse_dates(text, spelling).to_numpy()


def _number(label: str, name: str) -> float:
    try:
        return float(_BINARY.get(label.lower(), label))
    except ValueError:
        raise InputError(
            f"The model expects numbers in column {shown(name)}, got {shown(label)}. Correct that cell."
        ) from None


def match_labels(labels: ArrayLike, classes: ArrayLike, *, ignore_case: bool = True) -> np.ndarray:
    """Return each label's index in ``classes``, or -1.

    A label matches its own text first. Failing that, 1, 1.0, "1", yes and TRUE are alike, as are spellings that
    differ in case, provided that only one class fits.
    """
    array = np.asarray(labels)
    distinct, inverse = np.unique(array.astype(str) if array.dtype == object else array, return_inverse=True)
    levels = _levels(np.asarray(classes).tolist(), ignore_case)

    def match(label: Any) -> int:
        if str(label) in levels[0]:
            return levels[0][str(label)]
        pairs = zip(levels, _spellings(label, ignore_case), strict=True)
        return next((level[key] for level, key in pairs if key in level), -1)

    found = list(map(match, distinct.tolist()))
    return np.array(found, np.int64)[inverse].reshape(array.shape)


def _levels(classes: list[Any], ignore_case: bool) -> list[dict[str, int]]:
    """Return, for each of the `_spellings`, the class that has it, or -1 if several do."""
    levels: list[dict[str, int]] = [{}, {}, {}]
    for index, label in enumerate(classes):
        for level, key in zip(levels, _spellings(label, ignore_case), strict=True):
            level[key] = -1 if key in level else index
    return levels


def _spellings(label: Any, ignore_case: bool) -> tuple[str, str, str]:
    text = str(label)
    plain = canonical(text.strip())
    return text, plain, _BINARY.get(plain.lower(), plain.casefold() if ignore_case else plain)
