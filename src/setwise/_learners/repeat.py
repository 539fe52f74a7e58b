"""The baseline of a question about a database: the same outcome as in the last window that had one."""

from typing import Any

import numpy as np

from setwise._learners.forests import Trees
from setwise._learners.learner import Run, Trained
from setwise._learners.linear import calibrated_ridge
from setwise._learners.starts import Start, past_statistics
from setwise._learners.statistics import StatisticsLearner
from setwise._training.problem import Problem, Split


class RepeatLearner(StatisticsLearner):
    """A label's probability is calibrated on its last value. A set without a past gets the mean of the others'."""

    def suits(self, problem: Problem) -> bool:
        return len(past_statistics(problem, windows=0)) > 0

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        return 0.02

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        problem, task = split.problem, split.problem.task
        columns = past_statistics(problem, windows=0)
        if task.is_amount:  # Undo the scaling. A set-level column's statistic is its scaled measure.
            main = problem.preprocessing.main
            measure = main.fixed[columns[:1]]
            start = Start(columns[:1], main.scales.scale[measure, None], main.scales.centre[measure])
        else:
            x, y, weights = split.training_statistics()
            start = Start(columns, *calibrated_ridge(task, np.nan_to_num(x[:, columns]).astype(np.float64), y, weights))
        member = Trees((), np.zeros(task.n_outputs), start=start)
        return Trained((member,), member.apply(split.held_out_statistics())[None])
