"""A small network on each set's statistics, which sees each one by itself and through waves of random frequencies.

The waves are a periodic embedding: they let one layer follow a sharp bend in a number, as a tree can. Its errors are
unlike those of trees, so it adds to a blend with them. It trains in NumPy, in less time than importing torch takes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from setwise._arrays import Array
from setwise._columns.scaling import or_zero, soft_clip
from setwise._columns.view import View
from setwise._learners.learner import Member, Run, Trained
from setwise._learners.perceptron import Perceptron, forward
from setwise._learners.screening import n_screened, screened
from setwise._learners.statistics import StatisticsLearner, held_out_seconds
from setwise._records import record
from setwise._tasks.losses import MOST_LOGARITHM
from setwise._training.options import Options
from setwise._training.problem import Problem, Split

_EPOCHS = (1, 2, 3, 5, 8, 12)  # A stage is kept after each.
_HIDDEN = (128, 64)
_WAVES, _FREQUENCY = 2, 1.5
_MOST_COLUMNS = 400
_LEAST_STEPS, _MOST_BATCH = 40, 256  # An epoch's steps, and a step's sets.
_MOST_LOOKED_AT, _BLOCK = 4000, 4096


@record("waves", "columns centre unit shift scale flagged frequencies phases")
@dataclass(frozen=True, eq=False)
class Waves:
    """What the network is given. The ``flagged`` ones among the ``columns`` also say whether they are undefined."""

    columns: np.ndarray
    centre: np.ndarray
    unit: np.ndarray
    shift: np.ndarray
    scale: np.ndarray
    flagged: np.ndarray
    frequencies: np.ndarray
    phases: np.ndarray

    @classmethod
    def fit(cls, statistics: np.ndarray, columns: np.ndarray, random: np.random.Generator) -> Self:
        x = statistics[:: len(statistics) // _MOST_LOOKED_AT + 1, columns].astype(np.float64)
        missing = np.isnan(x)
        _, distinct = np.unique(np.packbits(missing, axis=0), axis=1, return_index=True)
        x[:, missing.all(0)] = 0
        centre = np.nanmedian(x, 0)
        gaps = np.abs(x - centre)
        # Statistics come scaled, so one that hardly varies is not magnified.
        unit = np.maximum(np.maximum(np.nanmedian(gaps, 0), np.nanmean(gaps, 0) / 2), 1e-3)
        tamed = np.arcsinh((x - centre) / unit)
        shift, scale = np.nanmean(tamed, 0), np.maximum(np.nanstd(tamed, 0), 0.3)
        frequencies = random.normal(0, _FREQUENCY, (_WAVES, len(columns))).astype(np.float32)
        phases = random.uniform(0, 2 * np.pi, frequencies.shape).astype(np.float32)
        return cls(columns, centre, unit, shift, scale, np.sort(distinct), frequencies, phases)

    def tamed(self, statistics: Array) -> Array:
        """Return the columns with their tails drawn in, and then the flags."""
        x = statistics[:, self.columns].astype(np.float64)
        numbers = soft_clip(or_zero((np.arcsinh((x - self.centre) / self.unit) - self.shift) / self.scale))
        return np.hstack([numbers, np.isnan(x[:, self.flagged])], dtype=np.float32)

    def embedded(self, tamed: Array) -> Array:
        numbers = tamed[:, : len(self.columns)]
        pairs = zip(self.frequencies, self.phases, strict=True)
        return np.hstack([tamed, *(np.cos(numbers * frequency + phase) / 2 for frequency, phase in pairs)])


@record("periodic", "waves layers offset unit logarithmic")
@dataclass(frozen=True, eq=False)
class Periodic(Member):
    """``offset + unit * network``, or its exponential. ``layers`` holds each layer's weight and then its bias."""

    waves: Waves
    layers: tuple[np.ndarray, ...]
    offset: np.ndarray
    unit: np.ndarray
    logarithmic: bool

    def outputs(self, view: View) -> Array:
        return self.apply(self.waves.embedded(self.waves.tamed(view.statistics).astype(np.float64)))

    def apply(self, embedded: Array) -> Array:
        fitted = forward(self.layers, embedded).astype(np.float64) * self.unit
        return np.exp(np.minimum(fitted, MOST_LOGARITHM) + self.offset) if self.logarithmic else fitted + self.offset


class PeriodicLearner(StatisticsLearner):
    """Its settings are the last stage, and whether to go on to it after the held-out loss has peaked."""

    takes_all = True

    def suits(self, problem: Problem) -> bool:
        """It was found to help in forecasts of labels. An amount needs the start that trees have."""
        return problem.timeline is not None and bool(problem.task.labels)

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        return {"epochs": _EPOCHS[-1]}

    def stopped_at(self, settings: Any, stage: int) -> Any:
        return {"epochs": min(_EPOCHS[min(stage, len(_EPOCHS) - 1)], settings["epochs"]), "patient": True}

    def shortened(self, settings: Any, factor: float, n_train: float) -> Any:
        return settings | {"epochs": max(each for each in _EPOCHS if each <= max(settings["epochs"] * factor, 3))}

    def expected_effort(self, settings: Any) -> float:
        return 1.0 if settings.get("patient") else 0.8

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        rows, columns = problem.sampled_units(n_train), min(n_screened(problem), _MOST_COLUMNS)
        epoch = max(rows / _MOST_BATCH, _LEAST_STEPS) * (2e-4 + 1.5e-6 * columns) + rows * (2e-6 + 2.5e-8 * columns)
        return 0.1 + settings["epochs"] * epoch + held_out_seconds(problem, n_train)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        task, random = split.problem.task, np.random.default_rng(split.seed)
        x, y, weights = split.training_statistics()
        waves = Waves.fit(x, screened(split.problem, x, task.as_numbers(y), _MOST_COLUMNS), random)
        tamed = np.concatenate([waves.tamed(x[first : first + _BLOCK]) for first in range(0, len(x), _BLOCK)])
        held_out = waves.embedded(waves.tamed(split.held_out_statistics()))
        offset = task.loss.offset(task.constant(y, weights))
        unit = np.ones(task.n_outputs) * task.loss.unit(y)
        y, origin = task.loss.standardised(y, offset, unit)
        network = Perceptron((held_out.shape[1], *_HIDDEN, task.n_outputs), random)
        blank = Periodic(waves, (), offset, unit, task.loss.logarithmic)
        stages, outputs = list[Periodic](), list[np.ndarray]()
        for epoch in range(1, settings["epochs"] + 1):
            for batch in _batches(len(y), random):
                fitted = network.forward(waves.embedded(tamed[batch])) + origin
                network.learn(task.loss.slopes(fitted, y[batch]) * weights[batch, None] / len(batch))
                if is_stopped := run.control.should_stop:
                    break
            if epoch in _EPOCHS or is_stopped:
                stages.append(replace(blank, layers=network.averaged()))
                outputs.append(stages[-1].apply(held_out))
                run.report(epoch / settings["epochs"], lambda: None)
                if is_stopped or (not settings.get("patient") and split.has_peaked(outputs)):
                    break
        return Trained(tuple(stages), np.array(outputs), effort=epoch / settings["epochs"], complete=not is_stopped)


def _batches(n_sets: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    n_batches = min(max(n_sets // _MOST_BATCH, _LEAST_STEPS), n_sets)
    order = random.permutation(n_sets)
    return (order[first:last] for first, last in pairwise(np.arange(n_batches + 1) * n_sets // n_batches))
