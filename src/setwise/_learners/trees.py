"""Gradient-boosted trees on each set's statistics, grown by LightGBM."""

from typing import Any

import numpy as np

from setwise._learners.boosting import Bins, Table
from setwise._learners.extra_trees import ForestLearner
from setwise._learners.learner import Run, Trained
from setwise._learners.screening import n_screened, screened
from setwise._learners.statistics import StatisticsLearner, held_out_seconds
from setwise._learners.variants import boosting_of
from setwise._sets import schema_of
from setwise._tasks.task import Task
from setwise._training.options import Options
from setwise._training.problem import Problem, Split

# Boosting grows one tree for each output in each round. Past this many, a forest that shares its trees stands in.
_MOST_OUTPUTS = 40
# A fit that is already out of time still grows one tree, on few columns.
_MOST_COLUMNS, _HURRIED_COLUMNS = 2500, 100
_STAGES = (10, 20, 35, 60, 100, 160, 250, 400, 630, 1000)


class TreesLearner(StatisticsLearner):
    """Keeps a stage at growing numbers of rounds, and stops once two in a row have brought no gain."""

    takes_all = True

    def settings(self, problem: Problem, options: Options, n_train: float) -> dict[str, Any]:
        n_trees, n_train = _trees_per_round(problem.task), problem.sampled_units(n_train)
        settings = {
            "rounds": int(np.clip(3000 // n_trees, 60, _STAGES[-1])),
            "learning_rate": 0.05 if n_trees == 1 else 0.1,
            "num_leaves": 8 if n_train < 1000 else 24,
            "min_data_in_leaf": int(np.clip(n_train // 40, 1, 20)),
            "feature_fraction": 0.3,
        }
        if not schema_of(problem.training.source.sets).nesting:
            return settings
        # A database's summaries repeat each other, and its outcomes are noisy.
        return settings | {
            "num_leaves": min(settings["num_leaves"], 12),
            "min_data_in_leaf": int(np.clip(n_train // 40, 1, 40)),
            "feature_fraction": float(np.clip(50 / n_screened(problem), 0.1, 0.5)),
            "lambda_l2": float(np.clip(n_train / 100, 1, 10)),
        }

    def seconds(self, settings: Any, problem: Problem, n_train: float) -> float:
        if problem.task.n_outputs > _MOST_OUTPUTS:
            return ForestLearner().seconds(None, problem, n_train)
        rows, columns = problem.sampled_units(n_train), min(n_screened(problem), _MOST_COLUMNS)
        tree = (
            1e-4 + settings["feature_fraction"] * columns * (2e-9 * rows + 8e-7 * settings["num_leaves"]) + 3e-8 * rows
        )
        growing = 3e-8 * rows * columns + settings["rounds"] * _trees_per_round(problem.task) * tree
        growing *= 1.5 if settings.get("variant") == "hurdle" else 1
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
        hurried = run.control.should_stop
        table = _table(settings, split, _HURRIED_COLUMNS if hurried else _MOST_COLUMNS, run.control.threads)
        boosting = boosting_of(settings.get("variant"), split, table)
        marks = [mark for mark in _STAGES if mark <= settings["rounds"]]
        stages, outputs, rounds = list[Any](), list[np.ndarray](), 0
        for mark in marks:
            while rounds < mark and not (rounds and run.control.should_stop):
                boosting.step()
                rounds += 1
            member, held_out = boosting.stage()
            stages.append(member)
            outputs.append(held_out)
            run.report(rounds / marks[-1], lambda: None)
            if rounds < mark or (not settings.get("patient") and split.has_peaked(outputs)):
                break
        return Trained(
            tuple(stages), np.array(outputs), effort=rounds / marks[-1], complete=rounds == mark and not hurried
        )


def _table(settings: Any, split: Split, most_columns: int, threads: int) -> Table:
    problem = split.problem
    x, y, weights = split.training_statistics()
    columns = screened(problem, x, problem.task.as_numbers(y), most_columns)
    binned = problem.summarised if split.final else problem.sample
    key = "bins", len(binned), columns.tobytes()
    bins = problem.training.source.cached(key, lambda: Bins(problem.statistics(binned), columns, threads), private=True)
    rows = np.searchsorted(problem.training.units(binned), problem.training.units(split.summarised_train))
    options = _options(settings, split, len(y)) | {"seed": split.seed, "num_threads": threads}
    return Table(x, bins, rows, y, weights, options, split.held_out_statistics())


def _options(settings: Any, split: Split, n_rows: int) -> dict[str, Any]:
    """Return LightGBM's options. Rounds are chosen on the sample, so more sets get longer steps, on fewer columns."""
    options = {key: value for key, value in settings.items() if key not in ("rounds", "patient", "variant")}
    times = n_rows / len(split.problem.training.units(split.problem.sample))
    if times > 1:
        options["learning_rate"] *= times**0.15
        options["feature_fraction"] *= times**-0.35
    return options


def _trees_per_round(task: Task) -> int:
    return task.loss.n_free(task.n_outputs)
