"""Which statistics trees are grown on, where there are too many."""

import numpy as np

from setwise._learners.statistics import of_recent_rows
from setwise._training.problem import Problem

# A database's summaries say most of what its tables of recent rows do, whose statistics outnumber them several times.
_MOST_OF_RECENT_ROWS = 40
_MOST_ROWS = 20_000


def n_screened(problem: Problem) -> int:
    """Return how many statistics `screened` leaves where it is given no bound."""
    is_recent = of_recent_rows(problem)
    return int((~is_recent).sum() + min(is_recent.sum(), _MOST_OF_RECENT_ROWS))


def screened(problem: Problem, x: np.ndarray, numbers: np.ndarray, most: int) -> np.ndarray:
    """Return the columns of ``x`` to use: all, or at ``most`` so many that correlate most with a target."""
    is_recent = of_recent_rows(problem)
    of_recent = _leading(x, numbers, np.flatnonzero(is_recent), _MOST_OF_RECENT_ROWS)
    columns = np.union1d(np.flatnonzero(~is_recent), of_recent)
    return _leading(x, numbers, columns, most)


def _leading(x: np.ndarray, numbers: np.ndarray, columns: np.ndarray, most: int) -> np.ndarray:
    if len(columns) <= most:
        return columns
    step = len(x) // _MOST_ROWS + 1
    filled, numbers = np.nan_to_num(x[::step, columns], copy=False), numbers[::step]
    centred = (numbers - numbers.mean(0)) / (numbers.std(0) + 1e-300)
    strength = np.abs(filled.T @ centred).max(1) / (filled.std(0) + 1e-9)
    return np.sort(columns[np.argsort(-strength, kind="stable")[:most]])
