"""Trains the models that the questions compare, all on the same folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from setwise._diagnosis.evidence import Trial
from setwise._diagnosis.narrowing import narrow_start
from setwise._diagnosis.random_features import solve_last_layer
from setwise._learners.learner import Run, Trained
from setwise._learners.networks.recipe import Recipe
from setwise._learners.networks.train import STAGES, train
from setwise._learners.registry import LEARNERS
from setwise._search.blend import Chooser, same_stages
from setwise._search.pool.pool import Pool, Work
from setwise._training.options import Options
from setwise._training.problem import Problem, Split

BASELINES = ("trees", "linear", "constant")
_FOLDS = 5
_EPOCHS = 16
_LEAST_STEPS = 300
# Modelled seconds for one network in one round.
_MOST_SECONDS = 6.0


class OutOfTime(Exception):
    """The time limit has passed, or the user pressed Ctrl-C."""


@dataclass(frozen=True, eq=False)
class Planned:
    """A trial that is still to run: a fit for each of its splits, each of so many modelled seconds."""

    name: str
    fits: list[Callable[[Split, Run], Trained]]
    splits: list[Split]
    seconds: float
    prepare: Callable[[], None]


class FoldScorer:
    """Trains and scores the models that a question compares, on the same folds: five, or three of a large table."""

    def __init__(self, problem: Problem, pool: Pool, min_gain: float) -> None:
        self.problem, self.pool, self.min_gain = problem, pool, min_gain
        self.sizes = problem.training.source.sizes
        self.splits = list(problem.splits(_FOLDS))[: _FOLDS if len(self.sizes) < 1000 else 3]
        self.on_round: Callable[[str], None] = lambda name: None
        self._baselines: dict[str, Trial] = {}

    def recipe(self, model: str, /, *, effort: int = 1, **options: Any) -> Recipe:
        """Return ``fit``'s recipe for a model, with a diagnosis's number of steps times ``effort``."""
        n_train = len(self.splits[0].train)
        recipe = LEARNERS[model].settings(self.problem, Options(**options), n_train)
        steps = min(_EPOCHS * n_train / recipe.batch_size, _MOST_SECONDS / recipe.step_seconds(self.sizes))
        # No fold stops early: curves are compared stage by stage, and convergence is judged from their second half.
        return replace(recipe, steps=effort * max(round(steps), _LEAST_STEPS), last_stage=len(STAGES) - 1)

    def network(self, name: str, recipe: Recipe, on: list[Split] | None = None) -> Planned:
        return self._planned(name, partial(train, recipe), "deepsets", recipe, on)

    def baseline(self, name: str, on: list[Split] | None = None) -> Planned | Trial:
        if on is None and name in self._baselines:
            return self._baselines[name]
        settings = LEARNERS[name].settings(self.problem, Options(), len(self.splits[0].train))
        return self._planned(name, partial(LEARNERS[name].fit, settings), name, settings, on)

    def random_features(self, name: str, recipe: Recipe) -> Planned:
        one_pass = replace(recipe, steps=len(self.sizes) // recipe.batch_size)
        return self._planned(name, partial(solve_last_layer, recipe), "deepsets", one_pass, None)

    def narrowed(self, recipe: Recipe, widths: Sequence[int]) -> dict[str, Planned]:
        """Train a wide DeepSets, and plan from its features one of each width."""
        (wide,), planned = self._results([self.network("features", recipe)]), {}
        for width in widths:
            hidden = recipe.shape.hidden + (width,) * (width < recipe.shape.hidden[-1])
            narrow = replace(recipe, shape=replace(recipe.shape, hidden=hidden))
            fits: Any = [partial(_train_narrow, narrow, result.stages[-1], width) for result in wide]
            planned[str(width)] = replace(self.network(f"width {width}", narrow), fits=fits)
        return planned

    def run(self, trials: Mapping[str, Planned | Trial]) -> dict[str, Trial]:
        """Run those trials that are only planned, all side by side."""
        planned = {key: each for key, each in trials.items() if isinstance(each, Planned)}
        found: dict[str, Any] = dict(trials)
        for (key, each), results in zip(planned.items(), self._results(list(planned.values())), strict=True):
            found[key] = self._trial(each.name, results, each.splits)
            if each.name in BASELINES and each.splits is self.splits:
                self._baselines[each.name] = found[key]
        return found

    def _planned(self, name: str, fit: Any, learner: str, settings: Any, on: list[Split] | None) -> Planned:
        used = on or self.splits
        seconds = LEARNERS[learner].seconds(settings, self.problem, len(used[0].train))
        prepare = partial(LEARNERS[learner].prepare, settings, self.problem)
        return Planned(name, [fit] * len(used), used, seconds, prepare)

    def _results(self, planned: list[Planned]) -> list[list[Trained]]:
        """Start the longest fits first, so that short ones fill the end."""
        results: dict[tuple[Planned, Split], Trained] = {}

        def finish(trial: Planned, split: Split, result: Trained) -> None:
            if result.complete:
                results[trial, split] = result
                self.on_round(trial.name)

        works = [
            Work(partial(_fit, fit, split), trial.seconds, partial(finish, trial, split), prepare=trial.prepare)
            for trial in sorted(planned, key=lambda trial: -trial.seconds)
            for fit, split in zip(trial.fits, trial.splits, strict=True)
        ]
        self.pool.run(works)
        if len(results) < len(works):
            raise OutOfTime
        return [[results[trial, split] for split in trial.splits] for trial in planned]

    def _trial(self, name: str, results: list[Trained], used: list[Split]) -> Trial:
        data, held_out = self.problem.training, np.concatenate([split.held_out for split in used])
        outputs, truth = np.concatenate(same_stages(results), axis=1), data.truth[held_out]
        table = Chooser({name: outputs}, [name], truth, truth.weights).losses[name]
        losses = table[np.arange(len(table)), (table @ truth.weights).argmin(1)]  # Each stage at its best temperature.
        if truth.task.is_amount and truth.y.shape[1] == 1:
            losses = ((outputs - truth.y) ** 2)[:, :, 0]  # In the target's own units.
        folds = np.repeat(np.arange(len(used)), [len(split.held_out) for split in used])
        return Trial(losses, results[0].steps, truth, folds, len(held_out) / len(used[0].train))


def _fit(fit: Callable[[Split, Run], Trained], split: Split, run: Run) -> Trained:
    """Keep to the job's threads also in what comes before and after training."""
    before = torch.get_num_threads()
    torch.set_num_threads(run.control.threads)
    try:
        return fit(split, run)
    finally:
        torch.set_num_threads(before)


def _train_narrow(recipe: Recipe, wide: Any, width: int, split: Split, run: Run) -> Trained:
    return train(recipe, split, run, narrow_start(wide, split, width))
