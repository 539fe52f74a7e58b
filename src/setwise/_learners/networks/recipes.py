"""The network learners, and the recipes that they would like. These follow from the table's shape alone."""

from dataclasses import replace
from typing import Any

import numpy as np

from setwise._columns.features import WIDE
from setwise._columns.kinds.position import Position
from setwise._learners.learner import Learner, Run, Trained
from setwise._learners.networks import architecture, styles
from setwise._learners.networks.architecture import Architecture
from setwise._learners.networks.batches import blank, is_prepared_once, take
from setwise._learners.networks.recipe import STAGES, Recipe
from setwise._training.options import Options
from setwise._training.problem import Problem, Split
from setwise.errors import InputError

MOST_BATCH_ROWS = 16_384
# `auto` leaves out distances if predicting would visit more pairs than this for each row.
_MOST_PAIRS_PER_ROW = 2_000
# A batch of bulky sets has about this many cells. A budget affords few passes over them, so each takes many steps.
_BULKY_BATCH_CELLS = 2**19
# Beside `Peaks`, a network on bulky sets is tried only if one whole fold of it takes at most this share of the budget.
_AFFORDABLE = 0.05
# Modelled seconds to prepare a cell, where that is done anew for each batch.
_PREPARING = 6e-8


class NetworkLearner(Learner):
    """What all networks share. A subclass names its encoder, and overrides `adjusted`."""

    style = styles.DEEP

    def sets_used(self, split: Split) -> np.ndarray:
        return split.train

    def encoder(self, problem: Problem) -> str:
        raise NotImplementedError

    def adjusted(self, recipe: Recipe, problem: Problem, options: Options) -> Recipe:
        """Change the shape and the thinning, before the batch size and the steps are worked out from them."""
        return recipe

    def check(self, options: Options) -> None:
        """Networks take every option."""

    def is_affordable(self, problem: Problem, options: Options, n_train: float, seconds: float) -> bool:
        """Where time is short for bulky sets, it goes to `Peaks`, since other learners see the sets' means already."""
        if isinstance(self, Peaks) or not (problem.training.source.is_bulky and Peaks().suits(problem)):
            return True
        return self.seconds(self.settings(problem, options, n_train), problem, n_train) <= _AFFORDABLE * seconds

    def settings(self, problem: Problem, options: Options, n_train: float) -> Recipe:
        source, noisy = problem.training.source, not problem.task.is_amount
        empty, style = blank(source), self.style
        n_targets = n_train * len(problem.training.loss_weights) / len(source.sets)
        further = zip(
            empty.tables[1:], list(problem.preprocessing.tables.values())[1:], source.sets.tables.values(), strict=True
        )
        n_features = empty.tables[0].values.shape[1]
        # A network that is meant to end up small is better off without a second inner layer.
        inner = style.hidden[:-1][: 1 if options.sparsity else None]
        shape = Architecture(
            encoder=self.encoder(problem),
            n_features=n_features,
            n_embedded=problem.preprocessing.main.n_codes,
            n_context=empty.context.shape[1] if options.pooling is None else problem.preprocessing.n_fixed,
            n_outputs=problem.task.n_outputs,
            channels=64,
            depth=1,
            hidden=(*inner, options.width or style.hidden[-1]),
            head=(128,),
            typical_size=max(float(source.masses[problem.sample].mean()), 1e-6),
            reach=2.0,
            pooling=(options.pooling,) if options.pooling else ("sum", "mean", "max"),
            branches=tuple(
                (
                    rows.values.shape[1] * bool(table.sizes.max() > 1),
                    features.n_codes,
                    max(float(table.sizes.mean()), 1e-6),
                )
                for rows, features, table in further
            ),
            per_element=problem.per_element,
        )
        recipe = Recipe(
            shape=shape,
            steps=int(np.clip(2 * n_train, 200, 400)),
            batch_size=32,
            most_rows=MOST_BATCH_ROWS,
            rate=3e-3,
            decay=max(style.decay, min(styles.DECAY_IN_TARGETS / max(n_targets, 1), styles.MOST_DECAY)),
            dropout=style.dropout if noisy else 0.0,
            input_dropout=style.input_dropout,
            orthogonal=style.orthogonal,
            ridge_start=options.pooling in (None, "sum"),
            bits=options.bits,
            sparsity=options.sparsity,
        )
        recipe = self.adjusted(recipe, problem, options)
        recipe = replace(recipe, most_rows=int(source.sets.sizes.max())) if problem.per_element else recipe
        for part in filter(None, (problem.training, problem.validation)):
            recipe.shape.check_sizes(part.source.sizes)
        rows = max(float(np.minimum(source.sizes, recipe.most_rows).mean()), 1)
        batch_size = options.batch_size or int(max(min(np.clip(n_train / 100, 32, 512), MOST_BATCH_ROWS / rows), 4))
        if source.is_bulky:  # Strong dropout hides the few rows that may carry the label, for many passes.
            recipe = replace(recipe, dropout=min(recipe.dropout, 0.1), input_dropout=0.0)
            batch_size = options.batch_size or int(np.clip(_BULKY_BATCH_CELLS / (rows * n_features), 2, batch_size))
        batch_size = max(min(batch_size, int(n_train)), 1)
        per_epoch = n_train / batch_size
        steps = max(15 * per_epoch, recipe.steps) if noisy else max(100 * per_epoch, 600)
        steps = max(round(steps if options.epochs is None else options.epochs * per_epoch), 1)
        return replace(recipe, steps=steps, batch_size=batch_size, rate=5e-3 if recipe.orthogonal else recipe.rate)

    def seconds(self, settings: Recipe, problem: Problem, n_train: float) -> float:
        source, shape = problem.training.source, settings.shape
        further = sum(6e-4 + 8e-7 * settings.batch_size * size for width, _, size in shape.branches if width)
        embedded = 1e-7 * sum(
            count for counts in (shape.n_embedded, *(each[1] for each in shape.branches)) for count in counts
        )
        step = settings.step_seconds(source.sizes) + further + embedded
        # Scoring is small beside training, unless sets are bulky or have to be prepared each time.
        scored, scoring = len(STAGES) * problem.n_scored_rows(n_train), 0.0
        if source.is_bulky:
            scoring = scored * 0.6e-6 * float(settings.costs(np.array([2]))[0] - settings.costs(np.array([1]))[0])
        if shape.n_features > WIDE and not is_prepared_once(source):
            step += _PREPARING * shape.n_features * settings.batch_size * source.sizes.mean()
            scoring += _PREPARING * shape.n_features * scored
        return 1.2 * settings.steps * step + scoring

    def expected_effort(self, settings: Recipe) -> float:
        return 1.0 if settings.last_stage is None else STAGES[min(settings.last_stage, len(STAGES) - 1)]

    def setup_seconds(self, settings: Any, problem: Problem) -> float:
        return 1.0

    def stopped_at(self, settings: Recipe, stage: int) -> Recipe:
        return replace(settings, last_stage=stage)

    def shortened(self, settings: Recipe, factor: float, n_train: float) -> Recipe:
        """Keep at least one pass over the data, and a few hundred steps."""
        steps = max(round(settings.steps * factor), min(settings.steps, 200), round(n_train / settings.batch_size))
        return replace(settings, steps=steps)

    def prepare(self, settings: Any, problem: Problem) -> None:
        take(problem.training.source, problem.sample[:0])

    def fit(self, settings: Any, split: Split, run: Run) -> Trained:
        from setwise._learners.networks.train import train

        return train(settings, split, run)


class DeepSets(NetworkLearner):
    def encoder(self, problem: Problem) -> str:
        return "none"

    def suits(self, problem: Problem) -> bool:
        """With positions, a network that sees their distances is the one worth training."""
        return not (has_positions(problem) and Pairwise().suits(problem))


class Pairwise(NetworkLearner):
    def encoder(self, problem: Problem) -> str:
        return "distances" if has_positions(problem) else "momenta" if _has_momenta(problem) else "pairs"

    def suits(self, problem: Problem) -> bool:
        sizes = problem.training.source.sizes.astype(np.float64)
        affordable = (
            sizes.max() <= architecture.LARGEST_QUADRATIC and sizes @ sizes <= _MOST_PAIRS_PER_ROW * sizes.sum()
        )
        return bool(sizes.max() > 1 and (affordable or self.encoder(problem) == "pairs"))

    def adjusted(self, recipe: Recipe, problem: Problem, options: Options) -> Recipe:
        if recipe.shape.encoder != "pairs":
            return _on_every_pair(recipe, 64)
        recipe = replace(recipe, shape=replace(recipe.shape, channels=32, waves=32))
        if problem.task.is_amount or options.model != "auto":
            return recipe
        # Thinning a large set saves time and regularises, but a label may hang on a single row. So only the candidate
        # that `auto` sets beside DeepSets is thinned by choice. Each pass then shows it new data, and it can use more.
        sizes = problem.training.source.sizes
        most_rows = int(np.clip(styles.THINNED_SHARE * np.median(sizes), styles.LEAST_THINNED, MOST_BATCH_ROWS))
        saved = min(sizes.sum() / max(np.minimum(sizes, most_rows).sum(), 1), styles.MOST_LENGTHENING)
        return replace(recipe, most_rows=most_rows, steps=round(max(saved, 1) * recipe.steps))


class Distances(Pairwise):
    """`Pairwise` without the features that describe each row's surroundings. Held-out scores weigh the two."""

    def suits(self, problem: Problem) -> bool:
        return super().suits(problem) and _n_surroundings(problem) > 0

    def adjusted(self, recipe: Recipe, problem: Problem, options: Options) -> Recipe:
        shape = replace(recipe.shape, n_features=max(recipe.shape.n_features - _n_surroundings(problem), 1))
        return super().adjusted(replace(recipe, shape=shape), problem, options)


class Shallow(DeepSets):
    """One wide layer on each row, strongly regularised, for few sets of many columns."""

    style = styles.SHALLOW


class Peaks(DeepSets):
    """Max pooling alone, without summary statistics, which would drown a label that hangs on a few rows."""

    style = styles.SHALLOW

    def suits(self, problem: Problem) -> bool:
        several = problem.training.source.sizes.max() > 1
        return bool(several and not (problem.task.is_amount or problem.per_element or has_positions(problem)))

    def check(self, options: Options) -> None:
        if options.pooling not in (None, "max"):
            raise InputError("peaks is DeepSets with max pooling alone. For another pooling, use deepsets.")

    def settings(self, problem: Problem, options: Options, n_train: float) -> Recipe:
        return super().settings(problem, replace(options, pooling="max"), n_train)


class Attention(NetworkLearner):
    def encoder(self, problem: Problem) -> str:
        return "attention"

    def adjusted(self, recipe: Recipe, problem: Problem, options: Options) -> Recipe:
        return _on_every_pair(recipe, 32)


class Measure(NetworkLearner):
    def encoder(self, problem: Problem) -> str:
        return "S1"

    def check(self, options: Options) -> None:
        if options.sparsity or options.pooling not in (None, "mean"):
            raise InputError("A measure network pools by the mean and has its own penalty. Use deepsets.")

    def settings(self, problem: Problem, options: Options, n_train: float) -> Recipe:
        """It pools by the mean anyway, and its head needs at least the size to work on."""
        if problem.per_element:
            raise InputError("A measure network gives one answer for a set, not for each row. Use deepsets.")
        return super().settings(problem, replace(options, pooling=None), n_train)


def has_positions(problem: Problem) -> bool:
    """Atoms in a cell have none to pair up: their rows describe their periodic neighbours."""
    roles = problem.preprocessing.main.roles
    return bool(roles.positions and not roles.cell)


def _has_momenta(problem: Problem) -> bool:
    return bool(problem.preprocessing.main.roles.momentum)


def _n_surroundings(problem: Problem) -> int:
    """Return how many features at the end of each row describe its neighbours."""
    table = problem.training.source.view(problem.sample[:0]).main
    widths = [(kind, kind.vectors(table.cells).shape[1]) for kind in table.features.kinds]
    kind, width = next((each for each in widths[::-1] if each[1]), (None, 0))
    return width if isinstance(kind, Position) else 0


def _on_every_pair(recipe: Recipe, channels: int) -> Recipe:
    """Two layers on pairs take the place of the element network's inner layers."""
    shape = replace(recipe.shape, channels=channels, depth=2, hidden=recipe.shape.hidden[-1:])
    return replace(recipe, shape=shape, most_rows=512, orthogonal=True)
