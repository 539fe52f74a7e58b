"""`Start`: a linear model of totals, from which trees are boosted so that they do not cap the largest sets."""

from dataclasses import dataclass, replace

import numpy as np

from setwise._arrays import Array
from setwise._arrays.additive import additive_fit
from setwise._build.nested.names import Namer
from setwise._columns.kind import Cells
from setwise._columns.scaling import or_zero
from setwise._columns.view import TableView, View
from setwise._learners.statistics import statistics_names
from setwise._records import record
from setwise._schema.schema import Schema
from setwise._sets import schema_of
from setwise._tasks.task import Task
from setwise._training.problem import Problem

_MOST_TERMS, _MOST_ROWS = 5, 30_000
# A term is added if it removes this share of the error that is left.
_LEAST_GAIN = 0.02
# The logarithm of a start is taken no lower than at this share of the mean target.
_FLOOR = 0.05
# The share of a constant's loss that a start may leave.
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
    """Return a start for an amount, if it clearly beats a constant. For a forecast, any gain is enough."""
    if not task.is_amount or problem.per_element:
        return None
    columns, step = growing_statistics(problem), len(y) // _MOST_ROWS + 1
    totals, y, weights = or_zero(x[::step, columns]).astype(np.float64), y[::step], weights[::step]
    is_forecast = problem.training.source.sets.cutoffs is not None
    chosen, weight, bias = (additive_fit if is_forecast and (y >= 0).all() else _sparse_fit)(totals, y, weights)
    if not 0 < len(chosen) < len(y) / 2:
        return None
    floor = _FLOOR * np.average(y, 0, weights) + 1e-30 if task.loss.logarithmic else None
    fitted = totals[:, chosen] @ weight + bias
    fitted = task.link(fitted) if floor is None else np.maximum(fitted, floor)
    # Where most sets are zero, a good mean is a poor median. A forecast's trees soon mend that.
    judge = replace(task, metric="rmse") if is_forecast and task.metric == "mae" else task
    constant = np.broadcast_to(judge.constant(y, weights), y.shape)
    left = judge.losses(fitted, y) @ weights / (judge.losses(constant, y) @ weights + 1e-300)
    left /= (1 - len(chosen) / len(y)) ** 2  # Generalised cross-validation.
    return Start(columns[chosen], weight, bias, floor) if left < (1 if is_forecast else _MOST_LEFT) else None


def _sparse_fit(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a few columns, their weights of either sign, and the bias."""
    chosen, weight, bias = _forward_selection(x, y, weights)
    if (y < 0).any():
        return chosen, weight, bias
    mean = np.average(y, 0, weights)
    level = np.maximum(x[:, chosen] @ weight + bias, mean) / (mean + 1e-30)
    return _forward_selection(x, y, weights / np.maximum(level.mean(1), 1))  # A large amount has a large error.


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
    nesting = schema_of(problem.training.source.sets).nesting
    pasts = nesting.past.items() if nesting else ()
    return _called(problem, {name for name, past in pasts if windows in (None, past.windows)})


def _called(problem: Problem, wanted: set[str]) -> np.ndarray:
    if not wanted:
        return np.empty(0, np.int64)
    return np.flatnonzero([name.text in wanted and not name.table for name in statistics_names(problem)])


def _totals_of(schema: Schema) -> set[str]:
    """Return the names of a database's past outcomes, and of its counts and sums."""
    nesting = schema.nesting
    assert nesting is not None
    namer = Namer(schema, nesting.unit, nesting.dated)
    summaries = [(block, summary) for block in nesting.blocks for summary in block.summaries]
    return {*nesting.past, *(namer.summary(*each) for each in summaries if each[1].is_total(nesting.timed))}


def growing_statistics(problem: Problem) -> np.ndarray:
    """Return the statistics that grow with an account: counts, sums, and an outcome's past values."""

    def find() -> np.ndarray:
        source = problem.training.source
        if schema_of(source.sets).nesting:
            return _called(problem, _totals_of(schema_of(source.sets)))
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
