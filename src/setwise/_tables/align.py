"""Matching sets and labels that are already in memory to what a model knows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from setwise._sets import Column, Sets
from setwise._tables.names import Finder, is_default
from setwise._tables.numbers import TRUTH, canonical, number_text
from setwise._tables.table import listed, shown
from setwise.errors import InputError

_BINARY = {word: str(value) for word, value in TRUTH.items()}


def align_columns(sets: Sets, columns: Sequence[Column]) -> Sets:
    """Return ``sets`` with exactly ``columns``: found by name, or in order if either side has the default names.

    Categories are recoded by their text, and one that ``columns`` lacks becomes -1.
    """
    columns = tuple(columns)
    if sets.columns == columns:
        return sets
    have, wanted = [column.name for column in sets.columns], [column.name for column in columns]
    if not len(sets.values) and not have:
        return replace(sets, values=np.empty((0, len(columns))), columns=columns)
    if have == wanted:
        places = list(range(len(have)))
    elif is_default(have) or (wanted and is_default(wanted)):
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
    pairs = [(sets.columns[place], column) for place, column in zip(places, columns, strict=True)]
    recoded = [index for index, (old, new) in enumerate(pairs) if replace(old, name=new.name) != new]
    values = sets.values if not recoded and places == list(range(len(have))) else sets.values.take(places, axis=1)
    for index in recoded:
        values[:, index] = _recode(values[:, index], *pairs[index])
    return replace(sets, values=values, columns=columns)


def _recode(cells: np.ndarray, old: Column, new: Column) -> np.ndarray:
    given = ~np.isnan(cells)
    distinct, inverse = np.unique(cells[given], return_inverse=True)
    if old.kind == "numeric":
        labels = [number_text(value) for value in distinct.tolist()]
    else:
        labels = [old.categories[int(code)] if 0 <= code < len(old.categories) else "" for code in distinct]
    if new.kind == "categorical":
        codes = match_labels(labels, new.categories, ignore_case=False)
    else:
        codes = np.array([_number(label, new.name) for label in labels])
    result = np.full(len(cells), np.nan)
    result[given] = codes[inverse]
    return result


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
    known = [_spellings(label, ignore_case) for label in np.asarray(classes).tolist()]
    levels: list[dict[str, int]] = [{}, {}, {}]
    for index, spellings in enumerate(known):
        for level, key in zip(levels, spellings, strict=True):
            level[key] = -1 if key in level else index
    found = [
        next(
            (level[key] for level, key in zip(levels, _spellings(label, ignore_case), strict=True) if key in level), -1
        )
        for label in distinct.tolist()
    ]
    return np.array(found, np.int64)[inverse].reshape(array.shape)


def _spellings(label: Any, ignore_case: bool) -> tuple[str, str, str]:
    text = str(label)
    plain = canonical(text.strip())
    return text, plain, _BINARY.get(plain.lower(), plain.casefold() if ignore_case else plain)
