"""What the learners that take each set as one row of statistics share: those statistics' names and their cost."""

from typing import Any

import numpy as np

from setwise._columns.histories import whole_histories
from setwise._columns.names import Name
from setwise._columns.preprocessing import tables_of
from setwise._learners.learner import Learner
from setwise._sets import schema_of
from setwise._training.problem import Problem

# Modelled seconds for a cell of an embedding: to summarise it, and for the passes that any fit makes before it starts.
_SUMMARISING, _CHECKING = 8e-9, 2e-8
# Other columns cost more, but those past this many are not looked at in detail.
_MOST_DETAILED = 256


class StatisticsLearner(Learner):
    """A learner that takes each set as one row of statistics."""

    def prepare(self, settings: Any, problem: Problem) -> None:
        problem.statistics(problem.summarised)
        if problem.validation:
            next(problem.splits(1)).held_out_statistics()


def n_statistics(problem: Problem) -> int:
    source = problem.training.source
    return source.cached("width", lambda: source.view(problem.sample[:0]).statistics.shape[1])


def statistics_names(problem: Problem) -> tuple[Name, ...]:
    source = problem.training.source
    return source.cached("names", lambda: source.view(problem.sample[:0]).names)


def of_recent_rows(problem: Problem) -> np.ndarray:
    """Return whether each statistic is of a database's table of recent rows."""
    if not schema_of(problem.training.source.sets).nesting:
        return np.zeros(n_statistics(problem), bool)
    return np.array([bool(name.table) for name in statistics_names(problem)])


def statistics_seconds(problem: Problem, chosen: np.ndarray) -> float:
    """Return the modelled time to make some training sets' statistics."""
    total = 0.0
    for name, table in tables_of(problem.training.source.sets).items():
        features = problem.preprocessing.tables[name]
        rows, width = table.sizes[chosen].sum(), len(features.columns)
        if features.running:  # Each history's rows are visited once, and never sorted.
            some = table[chosen]
            rows = some.sizes[whole_histories(some)].sum() / 2 + 1.5 * len(chosen)
        if features.is_embedding:
            total += width * (_SUMMARISING * rows + _CHECKING * table.offsets[-1] * (chosen is problem.sample))
        else:
            total += 3e-7 * rows * (8 + min(width, _MOST_DETAILED) + max(width - _MOST_DETAILED, 0) / 4)
    return total


def held_out_seconds(problem: Problem, n_train: float, per_cell: float = _SUMMARISING) -> float:
    """Return the modelled time to summarise a fold's held-out sets, if they are bulky and not in the sample."""
    source = problem.training.source
    outside = problem.validation is not None or len(problem.sample) < len(source.sets)
    return per_cell * len(source.sets.columns) * problem.n_scored_rows(n_train) if outside and source.is_bulky else 0.0
