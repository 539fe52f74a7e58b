"""Columns that would let a held-out score beat fresh data. Every check works on a bounded sample of the sets."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from setwise._audit.naming import counters, names
from setwise._audit.sample import FEWEST_SETS, Sample, sample_of
from setwise._columns.preprocessing import tables_of
from setwise._schema.findings import Finding
from setwise._sets import Sets, comparable

_SAME = 0.99999  # The correlation above which one quantity is another in other units.


def find_leaks(sets: Sets, target: np.ndarray | None) -> list[Finding]:
    """Return a finding for each column of any table that restates the target or only counts, and for such ids.

    ``target`` has an entry for each set. With ``per_element`` it has one for each row, or is None for the sets' own.
    """
    found = []
    check = _row_leaks if sets.roles.per_element else _set_leaks
    for name, table in tables_of(sets).items():
        sample = sample_of(table)
        if len(sample.chosen) < FEWEST_SETS:
            continue
        reasons: dict[int, tuple[str, dict[str, str]]] = {index: ("names", {}) for index in names(table, sample)}
        reasons |= {index: ("counter", {"unit": unit}) for index, unit in counters(table, sample)}
        for label, cells in _targets(sets, target, table, sample):
            for index, code, figures in check(table, sample, cells):
                if code == "gives_target_away" or index not in reasons:
                    reasons[index] = code, figures | {"target": label}
        spoken_for = (table.roles.time, *table.roles.geometry)
        for index, (code, figures) in sorted(reasons.items()):
            if table.columns[index].name not in spoken_for:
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
    labels = sets.roles.target if len(sets.roles.target) == len(columns) else ["target"] * len(columns)
    return list(zip(labels, columns, strict=True))


# A column's place, the code of its finding, and figures.
Leak = tuple[int, str, dict[str, str]]


def _set_leaks(table: Sets, sample: Sample, target: np.ndarray) -> Iterator[Leak]:
    values, owner, codes = sample.values, sample.owner, _codes(target)
    firsts = values[sample.firsts]
    constant = ((values == firsts[owner]) | np.isnan(values)).all(axis=0)
    singles = np.fmax.reduceat(values, sample.firsts)
    numeric = np.array([column.kind == "numeric" for column in table.columns], bool)
    for index, column in enumerate(table.columns):
        if _is_given_for_one_class(~np.isnan(singles[:, index]), codes):
            yield index, "gives_target_away", {"unit": "set"}
        elif column.kind == "categorical":
            given = ~np.isnan(values[:, index])
            used, keys = np.unique(values[given, index].astype(np.int64), return_inverse=True)
            stems = _stems([column.categories[code] if code >= 0 else "" for code in used])[keys]
            if any(_decides(each, codes[owner[given]], owner[given]) for each in (keys, stems)):
                yield index, "gives_target_away", {"unit": "set"}
        elif numeric[index] and constant[index] and (code := _verdict(singles[:, index], target)):
            yield index, code, {"unit": "set"}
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
    for index, column in enumerate(table.columns):
        if column.kind != "text" and (code := _verdict(values[:, index], target)):
            yield index, code, {"unit": "row"}


def _verdict(cells: np.ndarray, target: np.ndarray) -> str | None:
    """Return the code of a finding if one number for each target is that target in other units, ranks or classes.

    A threshold with no room around it made the classes. With a wide margin, the column may be strong and honest.
    """
    given = ~np.isnan(cells)
    cells, target = cells[given], target[given]
    if len(cells) < FEWEST_SETS:
        return None
    codes = _codes(target)
    if _recodes(cells, codes) or _restates(cells[:, None], target)[0] or _keeps_order(cells, target, codes):
        return "gives_target_away"
    if codes.max() != 1 or np.bincount(codes).min() < FEWEST_SETS // 2:
        return None
    low, high = sorted((np.sort(cells[codes == 0]), np.sort(cells[codes == 1])), key=np.max)
    if low[-1] >= high[0]:
        return None
    is_tight = high[0] - low[-1] <= (low[-1] - low[-FEWEST_SETS // 2]) + (high[FEWEST_SETS // 2 - 1] - high[0])
    is_flat = not (np.ptp(low) and np.ptp(high))
    is_next = high[0] - low[-1] <= np.diff(np.unique(cells)).min()
    return "gives_target_away" if is_tight or is_flat or is_next else "parts_the_classes"


def _keeps_order(cells: np.ndarray, target: np.ndarray, codes: np.ndarray) -> bool:
    """Whether a target of many values rises or falls with the cells throughout, as it does with its logarithm."""
    if target.dtype.kind not in "iuf" or min(codes.max(), _codes(cells).max()) < FEWEST_SETS // 2:
        return False
    return any((np.diff(codes[np.lexsort((codes, sign * cells))]) >= 0).all() for sign in (1, -1))


def _is_given_for_one_class(given: np.ndarray, codes: np.ndarray) -> bool:
    """As the date of leaving is given just for those who left."""
    if codes.max() != 1 or np.bincount(codes).min() < FEWEST_SETS // 2:
        return False
    return bool((given == codes).all() or (given != codes).all())


def _id_leaks(sets: Sets, targets: np.ndarray) -> list[Finding]:
    chosen = np.arange(0, len(sets), max(len(sets) // 10_000, 1))
    ids = comparable(sets.ids[chosen])
    stems, owner = _stems(ids.tolist()), np.unique(ids, return_inverse=True)[1]
    if not any(_decides(stems, _codes(target), owner) for target in targets[chosen].T):
        return []
    examples = ids[np.unique(stems, return_index=True)[1]].tolist()[:3]
    return [Finding("ids_give_target_away", figures={"names": sets.roles.set or ["set_id"], "examples": examples})]


def _codes(cells: np.ndarray) -> np.ndarray:
    return np.unique(comparable(cells) if cells.dtype == object else cells, return_inverse=True)[1]


def _stems(words: Sequence[str]) -> np.ndarray:
    """Number names by their first word: MUSK-188 and MUSK-j33 share one."""
    numbers: dict[str, int] = {}
    return np.array(
        [numbers.setdefault(re.split(r"[\W\d_]", name, maxsplit=1)[0], len(numbers)) for name in words], np.int64
    )


def _decides(keys: np.ndarray, target: np.ndarray, owner: np.ndarray) -> bool:
    """Whether each key goes with one target, though keys are shared by so many sets that this is no accident."""
    if not len(keys) or len(np.unique(keys * (target.max() + 1) + target)) != (n_keys := len(np.unique(keys))):
        return False
    counts = np.bincount(target[np.unique(owner, return_index=True)[1]])
    shared = len(np.unique(keys * (owner.max() + 1) + owner))
    return counts.sum() - counts.max() >= 3 and counts.sum() >= FEWEST_SETS and shared >= 3 * n_keys


def _recodes(cells: np.ndarray, target: np.ndarray) -> bool:
    """Whether numbers stand for the classes, a few for each.

    Many numbers for each class are no leak: they name the subjects from which several sets were taken.
    """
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
