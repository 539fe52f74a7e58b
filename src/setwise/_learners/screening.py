"""Which statistics trees are grown on, where there are too many."""

import numpy as np

from setwise._sets import schema_of
from setwise._training.problem import Problem

# A database's summaries say most of what its tables of recent rows do, whose statistics outnumber them several times.
_MOST_OF_RECENT_ROWS = 40
_MOST_ROWS = 20_000


def screened(problem: Problem, x: np.ndarray, numbers: np.ndarray, most: int) -> np.ndarray:
    """Return the columns of ``x`` to use: all, or at ``most`` so many that correlate most with a target."""
    source, columns = problem.training.source, np.arange(x.shape[1])
    if schema_of(source.sets).nesting:
        names = source.cached("names", lambda: source.view(problem.sample[:0]).names)
        is_recent = np.array([bool(name.table) for name in names])
        columns = np.union1d(columns[~is_recent], _leading(x, numbers, columns[is_recent], _MOST_OF_RECENT_ROWS))
    return _leading(x, numbers, columns, most)


def _leading(x: np.ndarray, numbers: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
    if len(columns) <= most:
        return columns
    step = len(x) // _MOST_ROWS + 1
    filled, numbers = np.nan_to_num(x[::step, columns], copy=False), numbers[::step]
    centred = (numbers - numbers.mean(0)) / (numbers.std(0) + 1e-300)
    strength = np.abs(filled.T @ centred).max(1) / (filled.std(0) + 1e-9)
    return np.sort(columns[np.argsort(-strength, kind="stable")[:most]])
