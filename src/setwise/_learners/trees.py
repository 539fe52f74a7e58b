"""Gradient-boosted trees on each set's statistics, grown by LightGBM."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._learners.extra_trees import ForestLearner
from setwise._learners.forests import Cuts, Forest, Trees
from setwise._learners.learner import Run, Trained
from setwise._learners.linear import StatisticsLearner, held_out_seconds, n_statistics, statistics_of
from setwise._learners.starts import helpful_start
from setwise._tasks.losses import Objective
from setwise._tasks.task import Task
from setwise._training.options import Options
from setwise._training.problem import Problem, Split
from setwise.errors import FitError

# Boosting grows one tree for each output in each round. Past this many, a forest that shares its trees stands in.
_MOST_OUTPUTS = 40
# A fit that is already out of time still grows one tree, on few columns.
_MOST_COLUMNS, _HURRIED_COLUMNS = 2500, 100
_STAGES = (10, 20, 35, 60, 100, 160, 250, 400, 630, 1000)
_FIELDS = re.compile(r"^(split_feature|threshold|decision_type|left_child|right_child|leaf_value)=(.*)$", re.MULTILINE)


class TreesLearner(StatisticsLearner):
    """Keeps a stage at growing numbers of rounds, and stops once two in a row have brought no gain."""

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        n_trees, n_train = _trees_per_round(problem.task), problem.sampled_units(n_train)
        return {
            "rounds": int(np.clip(3000 // n_trees, 60, _STAGES[-1])),
            "learning_rate": 0.05 if n_trees == 1 else 0.1,
            "num_leaves": 8 if n_train < 1000 else 24,
            "min_data_in_leaf": int(np.clip(n_train // 40, 1, 20)),
            "feature_fraction": 0.3,
        }

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        if problem.task.n_outputs > _MOST_OUTPUTS:
            return ForestLearner().seconds(None, problem, n_train)
        rows, columns = problem.sampled_units(n_train), min(n_statistics(problem), _MOST_COLUMNS)
        tree = (
            1e-4
            + settings["feature_fraction"] * columns * (1.3e-9 * rows + 5e-7 * settings["num_leaves"])
            + 3e-8 * rows
        )
        growing = 3e-8 * rows * columns + settings["rounds"] * _trees_per_round(problem.task) * tree
        return growing + held_out_seconds(problem, n_train)

    def expected_effort(self, settings: Any) -> float:
        return 1.0 if settings.get("patient") else 0.4

    def shortened(self, settings: Any, factor: float, n_train: float) -> Any:
        """Take fewer and longer steps."""
        rounds = max(mark for mark in _STAGES if mark <= max(settings["rounds"] * factor, 60))
        return settings | {
            "rounds": rounds,
            "learning_rate": min(settings["learning_rate"] * (settings["rounds"] / rounds) ** 0.5, 0.25),
        }

    def stopped_at(self, settings: Any, stage: int) -> Any:
        return settings | {"rounds": min(_STAGES[min(stage, len(_STAGES) - 1)], settings["rounds"]), "patient": True}

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        task = split.problem.task
        if task.n_outputs > _MOST_OUTPUTS:
            return ForestLearner().fit(None, split, run)
        x, y, weights = split.training_rows("statistics", statistics_of)
        hurried = run.control.should_stop
        columns = _screened(x, task.as_numbers(y), _HURRIED_COLUMNS if hurried else _MOST_COLUMNS)
        start = None if hurried else helpful_start(split.problem, x, y, weights)
        boosting = _Boosting(task, x[:, columns], y, weights, settings, split.seed, start and start(x))
        cuts = Cuts(x)
        held_out = split.held_out_rows("statistics", statistics_of)
        marks = [mark for mark in _STAGES if mark <= settings["rounds"]]
        grown, stages, outputs, rounds = list[Forest](), list[Trees](), list[np.ndarray](), 0
        for mark in marks:
            while rounds < mark and not (rounds and run.control.should_stop):
                boosting.step()
                rounds += 1
            grown += [
                cuts.apply(replace(forest, feature=columns[forest.feature].astype(np.int32)))
                for forest in boosting.new_trees()
            ]
            stages.append(Trees((Forest.joined(grown),) if grown else (), boosting.bias, task.loss.logarithmic, start))
            outputs.append(stages[-1].apply(held_out))
            run.report(rounds / marks[-1], lambda: None)
            if rounds < mark or (not settings.get("patient") and split.has_peaked(outputs)):
                break
        return Trained(
            tuple(stages), np.array(outputs), effort=rounds / marks[-1], complete=rounds == mark and not hurried
        )


def _screened(x: np.ndarray, numbers: np.ndarray, most: int) -> np.ndarray:
    """Return the columns to grow trees on: all, or if they are too many, those that correlate most with a target."""
    if x.shape[1] <= most:
        return np.arange(x.shape[1])
    filled, centred = np.nan_to_num(x), (numbers - numbers.mean(0)) / (numbers.std(0) + 1e-300)
    return np.sort(np.argsort(-np.abs(filled.T @ centred).max(1) / (filled.std(0) + 1e-9), kind="stable")[:most])


class _Boosting:
    """The LightGBM models that the loss names, or else one that follows its gradient. They take rounds together."""

    def __init__(
        self,
        task: Task,
        x: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        settings: Any,
        seed: int,
        begun: np.ndarray | None,
    ) -> None:
        try:
            import lightgbm
        except OSError as error:
            raise FitError(
                f"LightGBM cannot be loaded ({error}). It needs the OpenMP runtime: install libgomp1 on Debian and "
                "Ubuntu, libgomp on Fedora and Alpine, or libomp with Homebrew. Or pass --model forest."
            ) from error

        options = {key: value for key, value in settings.items() if key not in ("rounds", "patient")}
        options |= {"max_bin": 63, "lambda_l2": 1, "min_data_in_bin": 1}
        options |= {"seed": seed, "deterministic": True, "force_col_wise": True, "num_threads": 1, "verbose": -1}
        self._loss, self._weights = task.loss, weights[:, None]
        self.bias = task.loss.offset(task.constant(y, weights))
        self._unit = np.broadcast_to(task.loss.unit(y), task.n_outputs)
        # LightGBM holds targets in single precision.
        self._y, origin = task.loss.standardised(y, self.bias, self._unit)
        objectives = task.loss.objectives(self._y, origin)
        if begun is not None:
            first_scores = (begun - self.bias) / self._unit
            objectives = [replace(each, start=first_scores[:, each.outputs[0]].copy()) for each in objectives]
            self.bias = np.zeros_like(self.bias)
        self._custom = None if objectives else self._derivatives
        if not objectives and len(np.unique(np.nan_to_num(x), axis=0)) > 1:  # It refuses columns that are all constant.
            custom = {"objective": "none", "num_class": task.n_outputs, "feature_pre_filter": False}
            start = np.tile(origin, (len(y), 1))
            objectives = [Objective(custom, list(range(task.n_outputs)), np.zeros(len(y)), start)]
        self._models = []
        for each in objectives:
            data = lightgbm.Dataset(x, each.label, weight=weights, init_score=each.start, params=options | each.options)
            self._models.append((each.outputs, lightgbm.Booster(options | each.options, data)))
        self._done = [0] * len(objectives)

    def step(self) -> None:
        for _, model in self._models:
            model.update(fobj=self._custom)

    def _derivatives(self, scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        fitted = scores.reshape(len(self._y), -1)
        slopes = self._loss.slopes(fitted, self._y) * self._weights
        curvatures = self._loss.curvatures(fitted, self._y) * self._weights
        return slopes.reshape(scores.shape), curvatures.reshape(scores.shape)

    def new_trees(self) -> list[Forest]:
        """Return the trees that have been grown since the last call."""
        found = []
        for index, (columns, model) in enumerate(self._models):
            if model.current_iteration() > self._done[index]:
                texts = model.model_to_string(start_iteration=self._done[index]).split("\nTree=")[1:]
                owners = columns * (len(texts) // len(columns))
                found += [read_tree(text, k, self._unit[k]) for text, k in zip(texts, owners, strict=True)]
                self._done[index] = model.current_iteration()
        return [Forest.joined(found)] if found else []


def read_tree(text: str, column: int, unit: float) -> Forest:
    """Return one tree of LightGBM's text format."""
    field = {name: np.array(cells.split(), np.float64) for name, cells in _FIELDS.findall(text)}
    # Bit 1 sends missing values left. Bit 3 says that training had some; if not, they count as zero.
    kind = field["decision_type"].astype(np.int64)
    return Forest(
        roots=np.array([0 if len(kind) else -1], np.int32),
        columns=np.array([column], np.int32),
        feature=field["split_feature"].astype(np.int32),
        threshold=field["threshold"],
        missing_right=np.where(kind & 8, kind & 2 == 0, field["threshold"] < 0),
        children=np.column_stack([field["left_child"], field["right_child"]]).astype(np.int32),
        leaves=(field["leaf_value"][:, None] * unit).astype(np.float32),
    )


def _trees_per_round(task: Task) -> int:
    return task.loss.n_free(task.n_outputs)
