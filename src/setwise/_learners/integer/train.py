"""Trains an integer network, or its float twin, on one fold."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._columns.view import View
from setwise._learners.integer.inputs import FRACTION, Input, choose_inputs, levels_of, scaled_of
from setwise._learners.integer.member import Link
from setwise._learners.integer.module import Module
from setwise._learners.integer.optimizer import Optimizer
from setwise._learners.integer.recipe import ROW_LAYERS, Progress, Recipe
from setwise._learners.learner import Run, Trained
from setwise._sets import offsets_from_sizes, rows_of
from setwise._tasks.task import Task
from setwise._training.problem import Problem, Split
from setwise.errors import FitError

# The fractions of training after which the network is kept. Held-out sets later choose one.
_STAGES = (0.1, 0.25, 0.5, 1.0)
_RATE, _WARM_UP = 0.02, 50
# Weight decay is this strong, or weaker in a long fit, over all of whose steps it adds up to at most the second.
_DECAY, _TOTAL_DECAY = 0.06, 400
# Grids are chosen anew every so many steps, on so many batches, until this fraction of training.
_REGRID_EVERY, _REGRID_BATCHES, _REGRID_UNTIL = 50, 5, 0.5
_MOST_SAMPLED_ROWS = 500_000


def inputs_of(problem: Problem) -> tuple[Input, ...]:
    source, main = problem.training.source, problem.preprocessing.main
    sample = problem.sample[:: int(source.sizes[problem.sample].sum()) // _MOST_SAMPLED_ROWS + 1]

    def choose() -> tuple[Input, ...]:
        values = source.stacked(lambda view: view.main.cells.values, sample)
        return choose_inputs(main, values, amounts=problem.task.is_amount)

    return source.cached("integer inputs", choose)


def rows_of_problem(problem: Problem, *, rounded: bool) -> np.ndarray:
    """Return the inputs, in levels, of all training rows whose weight is not zero."""
    source, inputs = problem.training.source, inputs_of(problem)

    def rows(view: View) -> np.ndarray:
        values = view.main.cells.values
        return levels_of(inputs, values).astype(np.int8) if rounded else scaled_of(inputs, values).astype(np.float16)

    return source.cached(("integer rows", rounded), lambda: source.stacked(rows, np.arange(len(source.sets))))


def train(recipe: Recipe, split: Split, run: Run) -> Trained:
    """Train until done or told to stop, and return the stages so far."""
    trainer, ends = _Trainer(recipe, split), {math.ceil(share * recipe.steps) for share in _STAGES}
    if run.progress is not None:
        trainer.restore(run.progress)
    while trainer.now.step < recipe.steps and not (trainer.now.step and run.control.should_stop):
        trainer.step()
        if trainer.now.step in ends:
            trainer.now = trainer.with_stage()
        if trainer.now.step % _REGRID_EVERY == 0:
            run.report(trainer.now.step / (recipe.steps + 1), trainer.progress)
    complete = trainer.now.step == recipe.steps
    now = trainer.now if trainer.now.stages else trainer.with_stage()
    outputs = np.stack([split.scored.rows(member.outputs, split.held_out) for member in now.stages])
    return Trained(now.stages, outputs, now.steps, complete=complete, progress=None if complete else trainer.progress())


class _Trainer:
    def __init__(self, recipe: Recipe, split: Split) -> None:
        problem, data = split.problem, split.problem.training
        self.recipe, self.split, self.task, self.now = recipe, split, problem.task, Progress(0, {}, (), ())
        self.rows = rows_of_problem(problem, rounded=recipe.bits is not None)
        self.offsets, weights = offsets_from_sizes(data.source.sizes), data.source.sets.weights
        self.weights = None if weights is None else weights[weights > 0].astype(np.float32)
        self.link = _link(problem.task, data.truth.y[split.train], data.loss_weights[split.train])
        self.y, self.origin = problem.task.loss.standardised(data.truth.y, self.link.offset, self.link.gain)
        # A sum of n rows differs from set to set by about the root of n.
        halvings = round(math.log2(max(data.source.masses[split.train].mean(), 1)) / 2)
        self.module = Module(recipe.widths, ROW_LAYERS, recipe.bits, halvings, split.seed)
        self.optimizers = [Optimizer(matrix.shape) for matrix in self.module.matrices]
        self._epoch, self._order = -1, split.train
        random, filled = np.random.default_rng([split.seed, 2]), split.train[data.source.sizes[split.train] > 0]
        if len(filled):
            self.module.standardise(*self._batch(random.choice(filled, 10 * recipe.batch_size)), random)

    def step(self) -> None:
        recipe, module, step = self.recipe, self.module, self.now.step
        regridding = step < _REGRID_UNTIL * recipe.steps
        if recipe.bits and regridding and step % _REGRID_EVERY == 0:
            random, train = np.random.default_rng([self.split.seed, 1]), self.split.train
            module.forward(*self._batch(random.choice(train, _REGRID_BATCHES * recipe.batch_size)), regrid=True)
        x, pooling = self._batch(chosen := self._chosen(step))
        slopes = self._slopes(module.forward(x, pooling), chosen)
        rate = _RATE * min((step + 1) / min(_WARM_UP, recipe.steps / 4), 1 - step / recipe.steps)
        for matrix, optimizer, gradient in zip(
            module.matrices, self.optimizers, module.backward(slopes, pooling), strict=True
        ):
            if not np.isfinite(gradient).all():
                raise FitError("Training met a gradient that is not finite. Check the targets' and weights' range.")
            matrix -= rate * (
                optimizer.direction(gradient, step + 1) + min(_DECAY, _TOTAL_DECAY / recipe.steps) * matrix
            )
        if not regridding:
            module.confine()
        self.now = replace(self.now, step=step + 1)

    def with_stage(self) -> Progress:
        member, now = self.module.member(inputs_of(self.split.problem), self.link, self.recipe.max_size), self.now
        return replace(now, stages=(*now.stages, member), steps=(*now.steps, now.step))

    def progress(self) -> Progress:
        return replace(self.now, state={name: array.copy() for name, array in self._state().items()})

    def restore(self, progress: Progress) -> None:
        self.now = replace(progress, state={})
        for name, array in self._state().items():
            array[...] = progress.state[name]

    def _state(self) -> dict[str, np.ndarray]:
        state = {f"matrix {k}": matrix for k, matrix in enumerate(self.module.matrices)}
        state |= {f"{name} {k}": array for k, each in enumerate(self.optimizers) for name, array in each.state.items()}
        return state | {"fractions": self.module.fractions}

    def _chosen(self, step: int) -> np.ndarray:
        size, train = self.recipe.batch_size, self.split.train
        epoch, place = divmod(step, max(len(train) // size, 1))
        if epoch != self._epoch:
            self._epoch, self._order = epoch, np.random.default_rng([self.split.seed, 0, epoch]).permutation(train)
        return self._order[place * size : (place + 1) * size]

    def _batch(self, chosen: np.ndarray) -> tuple[np.ndarray, Any]:
        from scipy.sparse import csr_array

        rows, offsets = rows_of(self.offsets, chosen)
        weights = np.ones(len(rows), np.float32) if self.weights is None else self.weights[rows]
        pooling = csr_array((weights, np.arange(len(rows)), offsets), (len(chosen), len(rows)))
        return np.take(self.rows, rows, 0).astype(np.float32) * 2.0**-FRACTION, pooling

    def _slopes(self, x: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Return the gradient of the batch's mean loss with respect to the module's outputs."""
        fitted = self.origin + np.pad(x, ((0, 0), (self.task.n_outputs - x.shape[1], 0)))
        weights = self.split.problem.training.loss_weights[chosen, None] / len(chosen)
        slopes = self.task.loss.slopes(fitted, self.y[chosen]) * weights
        return slopes[:, -x.shape[1] :]


def _link(task: Task, y: np.ndarray, weights: np.ndarray) -> Link:
    """Return a link under which zero is the best constant, and which moves only the loss's free outputs."""
    loss, gain = task.loss, np.zeros(task.n_outputs)
    gain[-loss.n_free(task.n_outputs) :] = loss.unit(y)
    return Link(gain, loss.offset(task.constant(y, weights + 1e-12)), loss.logarithmic)
