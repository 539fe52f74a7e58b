"""Trains the models that the questions compare, all on the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from setwise._diagnosis.evidence import Trial
from setwise._diagnosis.narrowing import narrow_start
from setwise._estimators.baselines import fit_linear
from setwise._estimators.choose import Chooser
from setwise._estimators.control import Control
from setwise._estimators.options import Options
from setwise._estimators.problem import Problem
from setwise._estimators.recipes import Recipe, make_recipe
from setwise._estimators.rounds import splits, train_baseline
from setwise._estimators.train import Split, Trained, Trainer
from setwise._model.network import Inputs
from setwise._model.preprocessing import chunks

_FOLDS = 5
_EPOCHS = 16
_LEAST_STEPS = 300
# Modelled seconds for one network in one round.
_MOST_SECONDS = 6.0


class OutOfTime(Exception):
    """The time limit has passed, or the user pressed Ctrl-C."""


class Laboratory:
    """Small tables use all five folds, and larger ones three."""

    def __init__(self, problem: Problem, control: Control, seed: int, min_gain: float) -> None:
        self.problem, self.control, self.min_gain = problem, control, min_gain
        self.sizes = problem.training.source.sizes
        self.splits = list(splits(problem, _FOLDS, _FOLDS if len(self.sizes) < 1000 else 3, seed))
        self.on_round: Callable[[str], None] = lambda name: None

    def recipe(self, model: str, *, effort: int = 1, **options: Any) -> Recipe:
        """Return ``fit``'s recipe for a model, with a diagnosis's number of steps times ``effort``."""
        n_train = len(self.splits[0].train)
        recipe = make_recipe(model, self.problem, Options(**options), n_train)
        steps = min(_EPOCHS * n_train / recipe.batch_size, _MOST_SECONDS / recipe.step_seconds)
        return replace(recipe, steps=effort * max(round(steps), _LEAST_STEPS))

    def network(self, name: str, recipe: Recipe, on: list[Split] | None = None) -> Trial:
        return self._trial(name, lambda split: self._finish(Trainer(recipe, split, self.control)).result(), on)

    def narrowed(self, recipe: Recipe, widths: Sequence[int]) -> dict[str, Trial]:
        """Train a wide DeepSets, and from its features one of each width."""
        wide = {}
        for split in self.splits:
            self.on_round("features")
            wide[id(split)] = self._finish(Trainer(recipe, split, self.control)).now.stages[-1]

        def train(width: int, split: Split) -> Trained:
            hidden = recipe.shape.hidden + (width,) * (width < recipe.shape.hidden[-1])
            narrow = replace(recipe, shape=replace(recipe.shape, hidden=hidden))
            start = narrow_start(wide[id(split)], split, width)
            return self._finish(Trainer(narrow, split, self.control, start=start)).result()

        return {str(width): self._trial(f"width {width}", partial(train, width), None) for width in widths}

    def baseline(self, name: str, on: list[Split] | None = None) -> Trial:
        return self._trial(name, lambda split: train_baseline(name, split, median=False), on)

    def random_features(self, name: str, recipe: Recipe) -> Trial:
        """S3 trains only its last layer, under a Euclidean penalty. That is ridge regression, and is solved exactly."""
        data = self.problem.training

        def train(split: Split) -> Trained:
            module, parts = Trainer(recipe, split, self.control).module.requires_grad_(False), []
            assert module.measure is not None
            for chunk in chunks(data.source.sets):
                for part in np.array_split(chunk, 8):  # A thousand neurons a row take room.
                    sets, context = data.source.take(part)
                    pooled = module.measure.features(module.embedded(Inputs.of(sets, context, self.control.device)))
                    hidden = (pooled @ module.measure.w2.T).relu().cpu().numpy()
                    parts.append(np.hstack([hidden, context[:, : recipe.shape.n_context]], dtype=np.float64))
            x, width = np.concatenate(parts), recipe.shape.hidden[-1]
            x[:, :width] /= x[split.train, :width].std(0).mean() + 1e-12
            chosen = split.train[:4000]
            linear = fit_linear(x[chosen], data.truth.y[chosen], data.emphasis[chosen], len(self.problem.classes))
            return Trained((), (x[split.held_out] @ linear.weight + linear.bias)[None])

        return self._trial(name, train, None)

    def _finish(self, trainer: Trainer) -> Trainer:
        if not trainer.run(lambda: None):
            raise OutOfTime
        return trainer

    def _trial(self, name: str, train: Callable[[Split], Trained], on: list[Split] | None) -> Trial:
        results, used = [], on or self.splits
        for split in used:
            if self.control.should_stop:
                raise OutOfTime
            self.on_round(name)
            results.append(train(split))
        data, held_out = self.problem.training, np.concatenate([split.held_out for split in used])
        outputs, truth = np.concatenate([result.outputs for result in results], axis=1), data.truth[held_out]
        table = Chooser({name: outputs}, [name], truth, truth.weights, "default").losses[name]
        losses = table[np.arange(len(table)), (table @ truth.weights).argmin(1)]  # Each stage at its best temperature.
        if truth.task == "regression" and truth.y.shape[1] == 1:
            losses = ((outputs - truth.y) ** 2)[:, :, 0]  # In the target's own units.
        folds = np.repeat(np.arange(len(used)), [len(split.held_out) for split in used])
        return Trial(losses, results[0].steps, truth, folds, len(held_out) / len(used[0].train))
