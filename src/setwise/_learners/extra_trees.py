"""Extremely randomised trees on each set's statistics, which are steadier than boosted ones on few sets."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._learners.forests import Cuts, Forest, Trees
from setwise._learners.learner import Run, Trained
from setwise._learners.screening import screened
from setwise._learners.starts import helpful_start
from setwise._learners.statistics import StatisticsLearner, held_out_seconds, n_statistics
from setwise._training.problem import Problem, Split

# A fit that is already out of time still grows one tree, from this many sets.
_HURRIED_ROWS = 300


class ForestLearner(StatisticsLearner):
    """Each tree sees a random part of the sets, and the others calibrate the forest."""

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        rows, columns = problem.sampled_units(n_train), n_statistics(problem)
        tree = 1e-3 + 4e-9 * rows * columns + 6e-8 * rows * (0.15 * columns + 3) * (1 + problem.task.n_outputs / 4)
        return _n_trees(rows, problem.task.n_outputs) * tree + held_out_seconds(problem, n_train)

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        from sklearn.tree import ExtraTreeRegressor

        task, random = split.problem.task, np.random.default_rng(split.seed)
        x, y, weights = replace(split, final=False).training_statistics()
        numbers = task.as_numbers(y)
        start = helpful_start(split.problem, task, x, y, weights)
        if start is not None:  # A forest fits amounts themselves, and never their logarithms.
            start = replace(start, floor=None)
            numbers = numbers - start(x)
        mean = np.average(numbers, 0, weights)
        unit = np.where(numbers.std(0) > 0, numbers.std(0), 1) if task.is_amount else np.ones(1)
        wanted, trees, (total, count) = (numbers - mean) / unit, list[Forest](), np.zeros((2, *numbers.shape))
        columns = screened(split.problem, x, numbers, x.shape[1])
        cuts, x = Cuts(x), x[:, columns]
        n_trees = _n_trees(len(y), task.n_outputs)
        while len(trees) < n_trees and not (trees and run.control.should_stop):
            held_back = max(len(y) // 4, len(y) - _HURRIED_ROWS if run.control.should_stop else 0)
            seen = random.permutation(len(y)) >= held_back
            tree = ExtraTreeRegressor(
                max_features=max(0.15, x.shape[1] ** -0.5),
                min_samples_leaf=2,
                max_leaf_nodes=int(np.clip(10_000 // task.n_outputs, 32, 512)),
                random_state=int(random.integers(2**31)),
            ).fit(x[seen], wanted[seen], sample_weight=weights[seen])
            trees.append(read_tree(tree.tree_))
            total[~seen] += tree.tree_.predict(np.ascontiguousarray(x[~seen])).reshape(-1, task.n_outputs)
            count[~seen] += 1
        slope, bias = task.calibration(total / np.maximum(count, 1) * unit + mean, y, weights)
        forest = Forest.joined(trees)
        forest = cuts.apply(replace(forest, feature=columns[forest.feature].astype(np.int32)))
        forest.leaves[:] *= slope * unit / len(trees)
        member = Trees((forest,), mean * slope + bias, start=start)
        outputs = member.apply(split.held_out_statistics())
        return Trained((member,), outputs[None], complete=not run.control.should_stop)


def _n_trees(rows: float, n_outputs: int) -> int:
    return int(np.clip(min(60_000 // max(rows, 1), 3000 // n_outputs), 24, 100))


def read_tree(tree: Any) -> Forest:
    """Return one of scikit-learn's trees."""
    leaf = tree.children_left < 0
    number = np.where(leaf, -np.cumsum(leaf), np.cumsum(~leaf) - 1).astype(np.int32)
    return Forest(
        roots=number[:1],
        columns=np.zeros(1, np.int32),
        feature=tree.feature[~leaf].astype(np.int32),
        threshold=tree.threshold[~leaf],
        missing_right=tree.missing_go_to_left[~leaf] == 0,
        children=number[np.column_stack([tree.children_left, tree.children_right])[~leaf]],
        leaves=tree.value[leaf, :, 0].astype(np.float32),
    )
