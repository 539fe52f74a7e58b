"""The learner of integer networks: what it takes, and what it costs."""

import math
from dataclasses import replace

import numpy as np

from setwise._columns.kinds.category import Category
from setwise._columns.kinds.number import Number
from setwise._learners.integer.member import LARGEST_MAX_SIZE
from setwise._learners.integer.recipe import ROW_LAYERS, Recipe, choose_widths, count_weights
from setwise._learners.integer.train import inputs_of, rows_of_problem, train
from setwise._learners.learner import Learner, Run, Trained
from setwise._training.options import Options
from setwise._training.problem import Problem, Split
from setwise.errors import InputError

_BATCH_SIZE, _MOST_BATCH_ROWS = 32, 16_384
_EPOCHS, _LEAST_STEPS = 80, 1000


class IntegerLearner(Learner):
    def suits(self, problem: Problem) -> bool:
        return False

    def check(self, options: Options) -> None:
        if options.sparsity:
            raise InputError("An integer network takes no sparsity. Bound its size with --max-weights.")
        if options.pooling not in (None, "sum"):
            raise InputError(f"An integer network pools by a sum, not by {options.pooling}. Leave --pooling out.")
        if (options.members or 1) > 1:
            raise InputError("An integer model is one network. Leave --members out.")
        if (options.max_size or 0) > LARGEST_MAX_SIZE:
            raise InputError(f"max_size can be at most {LARGEST_MAX_SIZE:,}, got {options.max_size:,}. Lower it.")

    def sets_used(self, split: Split) -> np.ndarray:
        return split.train

    def settings(self, problem: Problem, options: Options, n_train: float) -> Recipe:
        _check_problem(problem)
        n_accumulators = problem.task.loss.n_free(problem.task.n_outputs)
        widths = choose_widths(len(inputs_of(problem)), n_accumulators, options.max_weights, options.width)
        rows = max(float(problem.training.source.sizes.mean()), 1)
        batch_size = options.batch_size or int(np.clip(_MOST_BATCH_ROWS / rows, 4, _BATCH_SIZE))
        batch_size = max(min(batch_size, int(n_train)), 1)
        steps = (options.epochs or _EPOCHS) * n_train / batch_size
        steps = max(round(steps), 1 if options.epochs else _LEAST_STEPS)
        return Recipe(widths, options.bits, steps, batch_size, _max_size(problem, options.max_size))

    def seconds(self, settings: Recipe, problem: Problem, n_train: float) -> float:
        on_rows = settings.widths[: ROW_LAYERS + 1]
        per_row = 4e-9 * sum(on_rows) + 1e-10 * count_weights(on_rows)
        fixed = 4e-4 + 6e-8 * count_weights(settings.widths)
        return settings.steps * (fixed + settings.batch_size * float(problem.training.source.sizes.mean()) * per_row)

    def shortened(self, settings: Recipe, factor: float, n_train: float) -> Recipe:
        return replace(settings, steps=max(round(settings.steps * factor), min(settings.steps, 200)))

    def prepare(self, settings: Recipe, problem: Problem) -> None:
        rows_of_problem(problem, rounded=settings.bits is not None)

    def fit(self, settings: Recipe, split: Split, run: Run) -> Trained:
        return train(settings, split, run)


def _max_size(problem: Problem, asked: int | None) -> int:
    largest = max(float(problem.training.source.masses.max()), 1)
    if asked is not None and largest > asked:
        raise InputError(
            f"A training set has {largest:,.0f} rows, and max_size is {asked:,}. No set is ever cut short: "
            "raise --max-size, or give only the rows that the exported network will be given."
        )
    return asked or min(2 ** math.ceil(math.log2(largest)), LARGEST_MAX_SIZE)


def _check_problem(problem: Problem) -> None:
    """Refuse what would need floats, or other rows of the set, before the first layer."""
    main, sets = problem.preprocessing.main, problem.training.source.sets
    if problem.per_element:
        raise InputError("An integer network predicts for each set, not for each row. Leave --integer out.")
    others = [
        f"'{main.columns[k].name}' ({type(kind).__name__.lower()})"
        for kind in main.kinds
        if not isinstance(kind, Number | Category)
        for k in kind.columns
    ]
    others += [f"'{column.name}' (too many categories to list)" for column in main.columns if column.hashed]
    others += [f"the table '{name}'" for name in sets.tables]
    if others or not main.columns:
        listed = ", ".join(others[:4]) + (f" and {len(others) - 4} more" if len(others) > 4 else "")
        raise InputError(
            f"An integer network reads the numbers and categories of one table, and was given {listed or 'none'}. "
            "Give them as plain numbers, without --positions, --momentum or --time, or choose others with --features."
        )
    if sets.weights is not None and (sets.weights != np.rint(sets.weights)).any():
        raise InputError(
            "An integer network counts rows, so their weights must be whole numbers. "
            "Leave --weight out, and that column becomes an input."
        )
