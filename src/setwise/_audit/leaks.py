"""Columns that would let a held-out score beat fresh data. Every check works on a bounded sample of the sets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from setwise._schema.findings import Finding
from setwise._sets import Sets, offsets_from_sizes

FEWEST_SETS = 20
_SAMPLE_CELLS = 400_000
_SAME = 0.99999  # The correlation above which one quantity is another in other units.


@dataclass(frozen=True)
class Sample:
    """Some sets of a table that have rows, a large one by its first rows.

    Attributes:
        chosen: The sets' positions.
        whole: Whether all of a set's rows are here.
        rows: Each row's place among the table's stored rows.
        owner: Each row's set, as an index into ``chosen``.
        firsts: Each set's first row here.
    """

    chosen: np.ndarray
    whole: np.ndarray
    rows: np.ndarray
    owner: np.ndarray
    firsts: np.ndarray
    values: np.ndarray


def sample_of(sets: Sets) -> Sample:
    width, chosen = max(len(sets.columns), 1), np.flatnonzero(sets.sizes)
    sizes = sets.sizes[chosen]
    if (cells := int(sets.offsets[-1]) * width) > _SAMPLE_CELLS:
        count = min(max(len(chosen) * _SAMPLE_CELLS // cells, FEWEST_SETS * 4), len(chosen))
        chosen = np.sort(np.random.default_rng(0).choice(chosen, count, replace=False))
        sizes = np.minimum(sets.sizes[chosen], max(4 * _SAMPLE_CELLS // (count * width), 2))
    firsts, owner = offsets_from_sizes(sizes)[:-1], np.repeat(np.arange(len(chosen)), sizes)
    rows = (sets._starts[chosen] - firsts)[owner] + np.arange(len(owner))
    return Sample(
        chosen,
        sizes == sets.sizes[chosen],
        rows,
        owner,
        firsts,
        sets._stored.values[rows].astype(np.float64, copy=False),
    )


def find_leaks(sets: Sets, target: np.ndarray | None) -> list[Finding]:
    """Return a finding for each column of any table that restates the target or only counts, and for such ids.

    ``target`` has an entry for each set. With ``per_element`` it has one for each row, or is None for the sets' own.
    """
    found = []
    check = _row_leaks if sets.roles.per_element else _set_leaks
    for name, table in {"": sets, **sets.tables}.items():
        sample = sample_of(table)
        if len(sample.chosen) < FEWEST_SETS:
            continue
        reasons = {index: ("counter", {"unit": unit}) for index, unit in counters(table, sample)}
        for label, cells in _targets(sets, target, table, sample):
            reasons |= {index: (code, more | {"target": label}) for index, code, more in check(table, sample, cells)}
        for index, (code, figures) in sorted(reasons.items()):
            found.append(Finding(code, table.columns[index].name, figures | {"table": name}))
    if target is not None and not sets.roles.per_element and sets.ids.ndim == 1 and len(sets):
        found += _id_leaks(sets, np.asarray(target).reshape(len(sets), -1))
    return found


def _targets(sets: Sets, target: np.ndarray | None, table: Sets, sample: Sample) -> list[tuple[str, np.ndarray]]:
    """Each target's name, and its cells for the sample's sets or rows."""
    if not sets.roles.per_element:
        cells = None if target is None else np.asarray(target)[sample.chosen]
    elif table is not sets:
        cells = None
    elif target is None:
        cells = None if sets._stored.row_target is None else sets._stored.row_target[sample.rows]
    else:
        cells = np.asarray(target)[sample.rows + (sets.offsets[:-1] - sets._starts)[sample.chosen][sample.owner]]
    columns = [] if cells is None else list(cells.reshape(len(cells), -1).T)
    names = sets.roles.target if len(sets.roles.target) == len(columns) else ["target"] * len(columns)
    return list(zip(names, columns, strict=True))


# A column's place, the code of its finding, and figures.
Leak = tuple[int, str, dict[str, str]]


def _set_leaks(table: Sets, sample: Sample, target: np.ndarray) -> Iterator[Leak]:
    values, owner, codes = sample.values, sample.owner, _codes(target)
    constant = (values == values[sample.firsts][owner]).all(axis=0)
    numeric = np.array([column.kind == "numeric" for column in table.columns], bool)
    for index, column in enumerate(table.columns):
        if column.kind == "categorical":
            given = ~np.isnan(values[:, index])
            keys = values[given, index].astype(np.int64)
            used, keys = np.unique(keys, return_inverse=True)
            stems = _stems([column.categories[code] if code >= 0 else "" for code in used])[keys]
            if any(_decides(each, codes[owner[given]], owner[given]) for each in (keys, stems)):
                yield index, "gives_target_away", {"unit": "set"}
        elif numeric[index] and constant[index]:
            cells = values[sample.firsts, index]
            if _recodes(cells, codes) or _restates(cells[:, None], target).any():
                yield index, "gives_target_away", {"unit": "set"}
    stored, whole = table._stored.weights, sample.whole
    weights = np.ones(len(values)) if stored is None else stored[sample.rows]
    with np.errstate(all="ignore"):
        sums = np.add.reduceat(values * weights[:, None], sample.firsts)
        means = sums / np.add.reduceat(weights, sample.firsts)[:, None]
    for word, pooled in (("mean", means), ("sum", sums)):
        for index in np.flatnonzero(_restates(pooled[whole], target[whole]) & numeric & ~constant).tolist():
            yield index, "pools_to_target", {"pooling": word}


def _row_leaks(table: Sets, sample: Sample, target: np.ndarray) -> Iterator[Leak]:
    known = (target == target) & (target != None)  # noqa: E711
    values, target = sample.values[known], target[known]
    same, codes = _restates(values, target), _codes(target)
    for index, column in enumerate(table.columns):
        if column.kind != "text" and (same[index] or _recodes(values[:, index], codes)):
            yield index, "gives_target_away", {"unit": "row"}


def counters(table: Sets, sample: Sample) -> Iterator[tuple[int, str]]:
    """Columns of distinct whole numbers that fill their range, or nearly fill it and rise through the file.

    Each comes with what it numbers: ``rows`` or ``sets``.
    """
    stored = table._stored
    once = np.unique(sample.rows, return_index=True)[1]
    if stored.row_numbers is not None:
        once = once[np.argsort(stored.row_numbers[sample.rows[once]])]
    with np.errstate(invalid="ignore"):
        integral = (sample.values % 1 == 0).all(axis=0)
    for index in np.flatnonzero(integral).tolist():
        column, cells = table.columns[index], sample.values[:, index]
        if column.kind != "numeric" or column.name in (table.roles.time, *table.roles.positions, *table.roles.momentum):
            continue
        span, distinct = np.ptp(cells) + 1, len(np.unique(cells))
        rising = (np.diff(cells[once]) > 0).all() and span <= 10 * len(stored.values)
        if distinct == len(once) >= FEWEST_SETS and (span <= len(stored.values) or rising):
            yield index, "rows"
        elif (
            distinct == len(sample.chosen)
            and span <= len(table)
            and (cells == cells[sample.firsts][sample.owner]).all()
        ):
            yield index, "sets"


def _id_leaks(sets: Sets, targets: np.ndarray) -> list[Finding]:
    chosen = np.arange(0, len(sets), max(len(sets) // 10_000, 1))
    ids = sets.ids[chosen].astype(str)
    stems, owner = _stems(ids.tolist()), np.unique(ids, return_inverse=True)[1]
    if not any(_decides(stems, _codes(target), owner) for target in targets[chosen].T):
        return []
    examples = ids[np.unique(stems, return_index=True)[1]].tolist()[:3]
    return [Finding("ids_give_target_away", figures={"names": sets.roles.set or ["set_id"], "examples": examples})]


def _codes(cells: np.ndarray) -> np.ndarray:
    return np.unique(cells.astype(str) if cells.dtype == object else cells, return_inverse=True)[1]


def _stems(names: Sequence[str]) -> np.ndarray:
    """Number names by their first word: MUSK-188 and MUSK-j33 share one."""
    numbers: dict[str, int] = {}
    return np.array(
        [numbers.setdefault(re.split(r"[\W\d_]", name, maxsplit=1)[0], len(numbers)) for name in names], np.int64
    )


def _decides(keys: np.ndarray, target: np.ndarray, owner: np.ndarray) -> bool:
    """Whether each key goes with one target, though keys are shared by so many sets that this is no accident."""
    if not len(keys) or len(np.unique(keys * (target.max() + 1) + target)) != (n_keys := len(np.unique(keys))):
        return False
    counts = np.bincount(target[np.unique(owner, return_index=True)[1]])
    shared = len(np.unique(keys * (owner.max() + 1) + owner))
    return counts.sum() - counts.max() >= 3 and counts.sum() >= FEWEST_SETS and shared >= 3 * n_keys


def _recodes(cells: np.ndarray, target: np.ndarray) -> bool:
    """Whether numbers stand for the classes, a few for each, or part two classes at a threshold.

    Many numbers for each class are no leak: they name the subjects from which several sets were taken.
    """
    if len(cells) < FEWEST_SETS:
        return False
    if target.max() == 1 and np.bincount(target).min() >= FEWEST_SETS // 2:
        low, high = sorted((cells[target == 0], cells[target == 1]), key=np.max)
        if low.max() < high.min():
            return True
    keys = _codes(cells)
    return bool(keys.max() < 3 * (target.max() + 1)) and _decides(keys, target, np.arange(len(cells)))


def _restates(columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Which columns are the target in other units, also without its largest and smallest, which could be outliers."""
    if target.dtype.kind not in "iuf" or len(target) < FEWEST_SETS:
        return np.zeros(columns.shape[1], bool)
    order = np.argsort(target)
    same = np.ones(columns.shape[1], bool)
    with np.errstate(all="ignore"):
        for rows in (order, order[2:-2]):
            x, y = columns[rows] - columns[rows].mean(axis=0), target[rows] - target[rows].mean()
            same &= np.abs(y @ x) / (np.linalg.norm(x, axis=0) * np.linalg.norm(y)) > _SAME
    return same
