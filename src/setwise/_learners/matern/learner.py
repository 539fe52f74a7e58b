"""Fitting Matérn kernel machines.

The metric is that of Radhakrishnan, Beaglehole, Pandit and Belkin's recursive feature machines: a power of the mean
outer product of the fitted function's gradients. Each new metric is a stage, so held-out sets say how far to go.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from setwise._columns.kinds.crystal import Crystal
from setwise._columns.kinds.element import Element
from setwise._columns.scaling import location_and_scale, or_zero
from setwise._learners.learner import Learner, Run, Trained
from setwise._learners.matern.member import (
    Chart,
    Matern,
    Solution,
    block_of,
    distances,
    from_power,
    kernel,
    stretched,
    to_power,
)
from setwise._tasks.task import Task
from setwise._training.problem import Problem, Split

_MOST_POINTS, _MOST_JUDGED = 4000, 700
_MOST_COMPONENTS, _MOST_AXES = 384, 128
# Widths are in median distances between sets.
_WIDTHS, _PENALTIES = (1.0, 4.0, 16.0), np.logspace(-8, 1, 10)


@dataclass(frozen=True)
class _Settings:
    width: float
    penalty: float
    power: float


class MaternLearner(Learner):
    """A smooth kernel on the descriptors of atoms and their surroundings. Its metric weighs each by itself."""

    block = "statistics"
    is_smooth = True
    n_stages = 2
    kinds: tuple[type, ...] = (Crystal,)

    def suits(self, problem: Problem) -> bool:
        return any(isinstance(kind, self.kinds) for kind in problem.preprocessing.main.kinds)

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        count = min(problem.sampled_units(n_train), _MOST_POINTS)
        judging = len(_WIDTHS) * 2e-10 * min(count, _MOST_JUDGED) ** 3
        return 0.01 + self.n_stages * (judging + 1e-11 * count**3 + 8e-8 * count**2)

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        return 0.1 + 2e-6 * float(problem.training.source.sizes[problem.sample].sum())

    def prepare(self, settings: Any, problem: Problem) -> None:
        _charted(problem, self.block)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        task, (units, y, weights) = split.problem.task, split.sampled()
        chart, places, chosen = _charted(split.problem, self.block)
        inside = np.flatnonzero(np.isin(units, chosen))
        inside = np.random.default_rng(split.seed).permutation(inside)
        at, y, weights = np.searchsorted(chosen, units[inside]), y[inside], weights[inside]
        points, metric = chart.points[at].astype(np.float64), np.ones(chart.points.shape[1])
        stages = []
        for _ in range(self.n_stages):
            solution, gradients = self._solved(points, metric, task, y, weights)
            dual = np.zeros((len(chart.points), solution.dual.shape[1]))
            dual[at] = solution.dual
            stages.append(Matern(chart, (replace(solution, dual=dual),)))
            if run.control.should_stop:
                break
            metric = self._metric(gradients)
        if (held_out := split.held_out_in_sample) is not None:
            scored = places[held_out]
        else:
            scored = split.scored.rows(lambda view: chart(block_of(view, self.block)), split.held_out)
        outputs = np.array([replace(stage).at(scored) for stage in stages])
        return Trained(tuple(stages), outputs, complete=len(stages) == self.n_stages)

    def _metric(self, gradients: np.ndarray) -> np.ndarray:
        return ((gradients**2).mean(0) + 1e-300) ** 0.25

    def _solved(
        self, points: np.ndarray, metric: np.ndarray, task: Task, y: np.ndarray, weights: np.ndarray
    ) -> tuple[Solution, np.ndarray]:
        """Return the solution in this metric, and its gradients at the points."""
        from scipy.linalg import cho_factor, cho_solve

        metric = _in_median_distances(points, metric)
        judged, powers = slice(_MOST_JUDGED), _powers(task, y)
        settings, left_out = self._judged(stretched(points[judged], metric), task, y[judged], weights[judged], powers)
        metric = metric / np.asarray(settings.width, metric.dtype)
        places, numbers = stretched(points, metric), to_power(task.as_numbers(y), settings.power)
        apart, mean = distances(places, places), np.average(numbers, 0, weights)
        gram = kernel(apart, self.is_smooth)
        gram[np.diag_indices(len(gram))] += settings.penalty / weights + 1e-11
        dual = cho_solve(cho_factor(gram, overwrite_a=True, check_finite=False), numbers - mean)
        calibration = task.calibration(left_out, y[judged], weights[judged])
        # The kernel's gradient at x for the point p is this factor times p - x.
        pull = np.exp(-apart) if self.is_smooth else np.exp(-apart) / apart
        gradients = [pull @ (each[:, None] * places) - (pull @ each)[:, None] * places for each in dual.T[:8]]
        solution = Solution(self.is_smooth, metric, dual, mean, settings.power, *calibration)
        return solution, stretched(np.vstack(gradients), metric.T)

    def _judged(
        self, places: np.ndarray, task: Task, y: np.ndarray, weights: np.ndarray, powers: tuple[float, ...]
    ) -> tuple[_Settings, Any]:
        """Return the settings with the least leave-one-out loss, and their left-out fits."""
        numbers, apart, root = task.as_numbers(y), distances(places, places), np.sqrt(weights)[:, None]
        tried = {}
        for width in _WIDTHS:
            values, vectors = np.linalg.eigh(kernel(apart / width, self.is_smooth) * root * root.T)
            inverses = 1 / (np.maximum(values, 0)[:, None] + _PENALTIES)
            diagonals = vectors**2 @ inverses
            for power in powers:
                wanted = to_power(numbers, power)
                along = vectors.T @ ((wanted - np.average(wanted, 0, weights)) * root)
                for k, penalty in enumerate(_PENALTIES):
                    misses = vectors @ (along * inverses[:, [k]]) / diagonals[:, [k]] / root
                    tried[_Settings(width, float(penalty), power)] = from_power(wanted - misses, power)

        def loss(settings: _Settings) -> float:
            fitted = tried[settings]
            each = task.losses(task.link(fitted), y) if task.is_amount else ((fitted - numbers) ** 2).sum(1)
            return float(each @ weights)

        best = min(tried, key=loss)
        return best, tried[best]


class SpectrumLearner(MaternLearner):
    """The same kernel on the leading components of a crystal's power spectrum."""

    block = "spectrum"
    n_stages = 1


class LaplaceLearner(MaternLearner):
    """A rough kernel on all of a set's statistics. Its metric also mixes them."""

    block = "all"
    is_smooth = False
    n_stages = 3
    kinds = (Element,)

    def _metric(self, gradients: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(gradients.T @ gradients)
        metric = vectors[:, -_MOST_AXES:] * np.maximum(values[-_MOST_AXES:] / (values[-1] + 1e-300), 1e-12) ** 0.35
        return metric.astype(np.float32)


def _powers(task: Task, y: np.ndarray) -> tuple[float, ...]:
    """An amount may be smoother in its square root or its logarithm, where it has one."""
    if not task.is_amount or y.min() < 0:
        return (1.0,)
    return (1.0, 0.5, 0.0) if y.min() > 0 else (1.0, 0.5)


def _in_median_distances(points: np.ndarray, metric: np.ndarray) -> np.ndarray:
    metric = metric / np.abs(metric).max()
    some = stretched(points[:300], metric)
    apart = distances(some, some)
    distinct = apart[apart > 2e-4]
    return (metric / np.median(distinct) if len(distinct) else metric).astype(metric.dtype)


def _charted(problem: Problem, block: str) -> tuple[Chart, np.ndarray, np.ndarray]:
    """Return the chart, the places of the sample's units, and which of those are its points. No target is used."""

    def compute() -> tuple[Chart, np.ndarray, np.ndarray]:
        raw = problem.training.rows(partial(block_of, name=block), problem.sample)
        chosen = np.random.default_rng(problem.seed).permutation(len(raw))[:_MOST_POINTS]
        centre, scale = location_and_scale(raw[chosen], np.ones((len(chosen), 1)), floor=1e-6)
        projection = None
        if block == "spectrum":
            # Scaled halfway, so that the fine terms are neither lost nor dominant.
            scale = np.sqrt(or_zero(raw[chosen] - centre).std(0) + 1e-6)
            projection = _leading_axes(or_zero(raw[chosen[:1000]] - centre) / scale)
        chart = Chart(block, centre, scale, projection, raw[:0])
        places, chosen = chart(raw), np.sort(chosen)
        return replace(chart, points=places[chosen].astype(np.float32)), places, chosen

    return problem.training.source.cached(("chart", block), compute)


def _leading_axes(rows: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(rows @ rows.T)
    values, vectors = values[-_MOST_COMPONENTS:], vectors[:, -_MOST_COMPONENTS:]
    return (rows.T @ vectors / np.sqrt(np.maximum(values, 1e-9 * values[-1] + 1e-12))).astype(np.float32)
