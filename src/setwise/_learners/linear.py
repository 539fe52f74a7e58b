"""The best constant, and a linear model on each set's statistics."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.scaling import SummaryScales
from setwise._columns.view import View
from setwise._learners.learner import Learner, Member, Run, Trained
from setwise._learners.ridge import Ridge, fit_in_blocks, fit_ridge, ridge_seconds
from setwise._learners.statistics import StatisticsLearner, held_out_seconds, of_recent_rows, statistics_seconds
from setwise._records import record
from setwise._tasks.task import Task
from setwise._training.problem import Problem, Split

_MOST_RANKED = 400
# A fit that is already out of time still gets a linear model, from this many sets.
_HURRIED_ROWS = 300
_STEP_LENGTHS = (1, 0.5, 0.25, 0.125)


@record("constant", "value")
@dataclass(frozen=True, eq=False)
class Constant(Member):
    value: np.ndarray

    def outputs(self, view: View) -> Array:
        return view.units.size * 0 + self.value


class ConstantLearner(Learner):
    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        return 0.0

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        data = split.problem.training
        units = data.units(split.train)
        value = data.truth.task.constant(data.truth.y[units], data.loss_weights[units] + 1e-12)
        return Trained((Constant(value),), np.tile(value, (1, len(split.scored.units(split.held_out)), 1)))


@record("linear", "scales weight bias columns")
@dataclass(frozen=True, eq=False)
class Linear(Member):
    """A linear map of the standardised statistics, followed by the ranks of those in ``scales.context``.

    With ``columns``, it takes only those statistics.
    """

    scales: SummaryScales
    weight: np.ndarray
    bias: np.ndarray
    columns: np.ndarray | None = None

    def outputs(self, view: View) -> Array:
        return self.apply(view.statistics)

    def apply(self, statistics: Array) -> Array:
        return _design(_taken(statistics, self.columns), self.scales) @ self.weight + self.bias

    @classmethod
    def merged(cls, members: Sequence[Self]) -> tuple[Member, ...]:
        weight, bias = (np.mean([getattr(member, name) for member in members], 0) for name in ("weight", "bias"))
        return (replace(members[0], weight=weight, bias=bias),)


class LinearLearner(StatisticsLearner):
    takes_all = True

    def sets_used(self, split: Split) -> np.ndarray:
        return replace(split, final=self._goes_beyond_sample(split)).summarised_train

    @staticmethod
    def _goes_beyond_sample(split: Split) -> bool:
        """Newton's steps would each take a pass over all sets."""
        return split.final and len(split.problem.beyond_sample) > 0 and not split.problem.task.loss.reweightings

    def prepare(self, settings: Any, problem: Problem) -> None:
        super().prepare(settings, problem)
        _ranks(problem)

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        solving = ridge_seconds(problem.sampled_units(n_train), _linear_width(int((~of_recent_rows(problem)).sum())))
        return 0.02 + solving * max(problem.task.loss.reweightings, 1) + held_out_seconds(problem, n_train)

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        """The statistics are counted here, since this baseline is in every plan."""
        return statistics_seconds(problem, problem.sample)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        scales, columns = _scales(split.problem), _columns(split.problem)
        step = len(split.sampled()[0]) // _HURRIED_ROWS + 1 if run.control.should_stop else 1
        places, y, weights = (each[::step] for each in split.sampled())
        x = _of_sample(split.problem)[places]
        x = np.hstack([scales.standard(x), _ranks(split.problem)[places] if step == 1 else scales.ranked(x)])
        task = split.problem.task
        ridge = _ridge_for(task, x, y, weights)
        slope, bias = task.calibration(ridge.left_out, y, weights)
        if self._goes_beyond_sample(split) and step == 1:
            x, y, weights = split.training_statistics()
            numbers = task.as_numbers(y)
            ridge = fit_in_blocks(lambda rows: _design(_taken(x[rows], columns), scales), numbers, weights, ridge)
        member = Linear(scales, ridge.weight * slope, ridge.bias * slope + bias, columns)
        return Trained((member,), member.apply(split.held_out_statistics())[None], complete=step == 1)


def _columns(problem: Problem) -> np.ndarray | None:
    """Return a database's summaries, since its recent rows' statistics would only be noise to a linear model."""
    is_recent = of_recent_rows(problem)
    return np.flatnonzero(~is_recent) if is_recent.any() else None


def _taken(statistics: Array, columns: np.ndarray | None) -> Array:
    return statistics if columns is None else statistics[:, columns]


def _of_sample(problem: Problem) -> np.ndarray:
    return _taken(problem.statistics(problem.sample), _columns(problem))


def _scales(problem: Problem) -> SummaryScales:
    def fitted() -> SummaryScales:
        statistics, additive = _of_sample(problem), problem.preprocessing.scales.additive
        if (columns := _columns(problem)) is not None:
            additive = np.flatnonzero(np.isin(columns, additive))
        ranked = np.arange(_linear_width(statistics.shape[1]) - statistics.shape[1])
        return SummaryScales.fit(
            statistics[:: len(statistics) // 5000 + 1], additive[: 0 if problem.per_element else None], ranked
        )

    return problem.training.source.cached("scales", fitted)


def _ranks(problem: Problem) -> np.ndarray:
    return problem.training.source.cached("ranks", lambda: _scales(problem).ranked(_of_sample(problem)))


def _linear_width(count: int) -> int:
    """Ranks let a linear model bend, but they double its columns."""
    return 2 * count if count <= _MOST_RANKED else count


def _design(statistics: Array, scales: SummaryScales) -> Array:
    return np.hstack([scales.standard(statistics), scales.ranked(statistics)])


def calibrated_ridge(task: Task, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the weight and bias of a ridge fit, scaled to the task's outputs by how it does on left-out rows."""
    ridge = _ridge_for(task, x, y, weights)
    slope, bias = task.calibration(ridge.left_out, y, weights)
    return ridge.weight * slope, ridge.bias * slope + bias


def _ridge_for(task: Task, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Ridge:
    if task.loss.reweightings:
        return _reweighted_ridge(task, x, y, weights)
    return fit_ridge(x, task.as_numbers(y), weights, one_penalty=task.loss.is_relative)


def _reweighted_ridge(task: Task, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Ridge:
    """Minimise the task's own loss by damped Newton steps. Each is a ridge fit, and chooses its penalty anew."""
    fitted = np.tile(task.constant(y, weights), (len(y), 1))
    for _ in range(task.loss.reweightings):
        ridge = fit_ridge(x, *task.loss.linearised(fitted, y, weights))
        step = x @ ridge.weight + ridge.bias - fitted
        trials = [fitted + length * step for length in _STEP_LENGTHS]
        fitted = min(trials, key=lambda trial: task.losses(task.link(trial), y) @ weights)
    return ridge
