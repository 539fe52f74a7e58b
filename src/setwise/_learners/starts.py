"""`Start`: a linear model of a few totals, from which trees are boosted so that they do not cap the largest sets."""

from dataclasses import dataclass, replace

import numpy as np

from setwise._arrays import Array
from setwise._columns.kind import Cells
from setwise._columns.scaling import or_zero
from setwise._columns.view import TableView, View
from setwise._records import record
from setwise._sets import schema_of
from setwise._tasks.task import Task
from setwise._training.problem import Problem

_MOST_TERMS, _MOST_ROWS = 5, 30_000
# A term is added if it removes this share of the error that is left.
_LEAST_GAIN = 0.02
# The logarithm of a start is taken no lower than at this share of the mean target.
_FLOOR = 0.05
_MOST_LEFT = 0.6


@record("start", "columns weight bias floor")
@dataclass(frozen=True, eq=False)
class Start:
    """``statistics[:, columns] @ weight + bias``. With a ``floor``, the logarithm of that or of the floor."""

    columns: np.ndarray
    weight: np.ndarray
    bias: np.ndarray
    floor: np.ndarray | None = None

    def __call__(self, statistics: Array) -> Array:
        out = or_zero(statistics[:, self.columns].astype(np.float64)) @ self.weight + self.bias
        return out if self.floor is None else np.log(np.where(out > self.floor, out, self.floor))


def helpful_start(problem: Problem, task: Task, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Start | None:
    """Return a start for an amount, if one removes much of a constant's loss."""
    if not task.is_amount or problem.per_element:
        return None
    start, left = fit_start(task, x, y, weights, growing_statistics(problem))
    return start if left < _MOST_LEFT else None


def fit_start(
    task: Task, x: np.ndarray, y: np.ndarray, weights: np.ndarray, columns: np.ndarray
) -> tuple[Start, float]:
    """Return a start on a few of the ``columns``, and the share of a constant's loss that it leaves."""
    step = len(y) // _MOST_ROWS + 1
    totals, y, weights = or_zero(x[::step, columns]).astype(np.float64), y[::step], weights[::step]
    mean = np.average(y, 0, weights)
    floor = _FLOOR * mean + 1e-30 if task.loss.logarithmic else None
    chosen, weight, bias = _forward_selection(totals, y, weights)
    if (y >= 0).all():
        # A large amount has a large error. Weighing it less keeps a few accounts from choosing the terms.
        level = np.maximum(totals[:, chosen] @ weight + bias, mean) / (mean + 1e-30)
        chosen, weight, bias = _forward_selection(totals, y, weights / np.maximum(level.mean(1), 1))
    fitted = totals[:, chosen] @ weight + bias
    fitted = task.link(fitted) if floor is None else np.maximum(fitted, floor)
    constant = np.broadcast_to(task.constant(y, weights), y.shape)
    left = task.losses(fitted, y) @ weights / (task.losses(constant, y) @ weights + 1e-300)
    return Start(columns[chosen], weight, bias, floor), float(left) if len(chosen) else 1.0


def _forward_selection(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the columns that least squares picks one at a time, their weights, and the bias."""
    root, centre, mean = np.sqrt(weights)[:, None], np.average(x, 0, weights), np.average(y, 0, weights)
    design, wanted = (x - centre) * root, (y - mean) * root
    gram, along = design.T @ design, design.T @ (wanted / (wanted.std(0) + 1e-300))
    squares, left = gram.diagonal().copy(), float(wanted.size)
    least_gain = max(_LEAST_GAIN, 4 * np.log(x.shape[1] + 2) / len(y))  # Among many columns, some gain by chance.
    chosen: list[int] = []
    for _ in range(min(_MOST_TERMS, x.shape[1])):
        is_new = gram.diagonal() > 1e-6 * squares
        gains = is_new * (along**2).sum(1) / np.where(is_new, gram.diagonal(), 1)
        best = int(gains.argmax())
        if gains[best] <= least_gain * max(left, 1e-9 * wanted.size):
            break
        chosen.append(best)
        left -= gains[best]
        explained = gram[:, [best]] / gram[best, best]
        along = along - explained * along[best]
        gram = gram - explained * gram[best]
    weight = np.linalg.lstsq(design[:, chosen], wanted)[0]
    return np.array(chosen, np.int64), weight, mean - centre[chosen] @ weight


def past_statistics(problem: Problem, windows: int | None = None) -> np.ndarray:
    """Return the statistics that are a question's earlier outcomes: all, or those of `Past` with these ``windows``."""
    source = problem.training.source
    nesting = schema_of(source.sets).nesting
    if nesting is None:
        return np.empty(0, np.int64)
    wanted = {name for name, past in nesting.past.items() if windows in (None, past.windows)}
    names = source.cached("names", lambda: source.view(problem.sample[:0]).names)
    return np.flatnonzero([name.text in wanted and not name.table for name in names])


def growing_statistics(problem: Problem) -> np.ndarray:
    """Return the statistics that grow with an account: an outcome's past values, or else counts and sums."""

    def find() -> np.ndarray:
        source = problem.training.source
        if len(past := past_statistics(problem)):
            return past
        filled = problem.sample[source.sizes[problem.sample] > 0]
        some = filled[:: len(filled) // 40 + 1]
        view = source.view(some[: np.searchsorted(np.cumsum(source.sizes[some]), 5000) + 1])
        doubled = View([TableView(table.features, _doubled(table)) for table in view.tables], view.scales)
        once, twice = or_zero(view.statistics), or_zero(doubled.statistics)
        grows = np.isclose(twice, 2 * once, atol=1e-6).all(0) & (np.abs(once) > 1e-3).any(0)
        if problem.timeline is None:
            return np.flatnonzero(grows)
        # A total over all time also grows with the calendar, which a few cutoffs cannot tell from a trend.
        recent = grows & [name.window is not None for name in view.names]
        return np.flatnonzero(recent if recent.any() else grows)

    return problem.training.source.cached("growing", find)


def _doubled(table: TableView) -> Cells:
    return replace(table.cells, sets=replace(table.sets, weights=2 * table.sets.weights), declared={})
