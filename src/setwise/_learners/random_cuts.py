"""Boosted trees that try one random threshold on each statistic, which steadies them where sets are few."""

from typing import Any

from setwise._learners.trees import TreesLearner
from setwise._training.options import Options
from setwise._training.problem import Problem

# Past this many sets the best threshold is no longer noise, unless the future is predicted.
# Past this many outputs, boosting twice is too slow.
_FEW_SETS, _FEW_OUTPUTS = 2000, 10


class RandomCutsLearner(TreesLearner):
    def suits(self, problem: Problem) -> bool:
        is_noisy = len(problem.training.source.sets) <= _FEW_SETS or problem.timeline is not None
        return is_noisy and problem.task.n_outputs < _FEW_OUTPUTS

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        return super().settings(problem, options, n_train) | {"extra_trees": True}
