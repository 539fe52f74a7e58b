"""Trains one network on one fold.

All randomness is a function of the seed and the step, so a resumed or a data-parallel run repeats a plain one.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, islice, pairwise

import numpy as np
import torch
from torch import Tensor

from setwise._columns.preprocessing import chunks
from setwise._learners.learner import Run, Trained
from setwise._learners.networks.batches import blank, draw, sums_of, take
from setwise._learners.networks.member import Network
from setwise._learners.networks.module import Inputs, TableNetwork
from setwise._learners.networks.optimizer import Optimizer
from setwise._learners.networks.quantize import Quantizer, switch_off
from setwise._learners.networks.recipe import STAGES, Progress, Recipe
from setwise._learners.ridge import fit_ridge
from setwise._training.control import Control
from setwise._training.problem import Split
from setwise.errors import FitError

_WARM_UP = 0.08
_MOST_RETREATS = 8
_ROUNDING_FROM = 0.2
_GRIDS_FIXED = 0.6


def train(recipe: Recipe, split: Split, run: Run, start: dict[str, Tensor] | None = None) -> Trained:
    """Train on the fit's threads until done or told to stop, and return the stages so far."""
    before = torch.get_num_threads()
    torch.set_num_threads(run.control.threads)
    try:
        with torch.enable_grad():
            trainer = Trainer(recipe, split, run.control, run.progress, start=start)
            complete = trainer.run(lambda: run.report(trainer.now.step / recipe.steps, trainer.progress))
        return replace(trainer.result(), complete=complete, progress=None if complete else trainer.progress())
    finally:
        torch.set_num_threads(before)


class Trainer:
    """The network, its optimiser and its batches. ``start`` holds any parameters that do not begin at random."""

    def __init__(
        self,
        recipe: Recipe,
        split: Split,
        control: Control,
        progress: Progress | None = None,
        *,
        start: dict[str, Tensor] | None = None,
    ) -> None:
        self.recipe, self.split, self.control = recipe, split, control
        self.data, self.task = split.problem.training, split.problem.task
        self.blank = _ridge_start(recipe, split)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(split.seed)
            self.module = TableNetwork(recipe.shape).float().to(control.device)
        if start:
            self.module.load_state_dict(self.module.state_dict() | start)
        self._standardise_pooled()
        memory = max(recipe.steps / 40, 4)
        self.optimizer = Optimizer(self.module, decay=recipe.decay, memory=memory, orthogonal=recipe.orthogonal)
        self.quantizer = Quantizer(self.module, self.optimizer, recipe.bits)
        self._outputs: list[np.ndarray] = []
        self.now = progress or Progress(0, {}, (), (), (), float("nan"), 0)
        for name, array in self.now.state.items():
            self.optimizer.state[name].copy_(torch.tensor(array))

    def run(self, after_step: Callable[[], None]) -> bool:
        """Train until done, and return True, or until told to stop."""
        steps = self.recipe.steps
        # The penalty has not yet done its work at an early stage.
        marks = {max(1, round(fraction * steps)) for fraction in ((1.0,) if self.recipe.sparsity else STAGES)}
        for chosen in islice(self.batches(), self.now.step, steps):
            fraction = self.now.step / steps
            if fraction < _GRIDS_FIXED and self.now.step % 10 == 0:
                self.quantizer.choose_grids()
            with self.quantizer.rounded(active=fraction >= _ROUNDING_FROM):
                gradient, loss, stop = self.gradient(chosen)
            self._update(gradient, loss)
            if self.now.step in marks:
                self._keep("weights" if self.now.step == steps else "average")
                if self._has_ended():
                    return True
            after_step()
            if stop:
                break
        return self.now.step == steps

    def result(self) -> Trained:
        """Return the stages so far, and the present state too if training was cut short."""
        now = self.now
        if now.steps[-1:] != (now.step,):
            self._keep("average")
        kept, self.now = self.now, now
        return Trained(
            kept.stages,
            np.array(self._held_out(kept.stages)),
            kept.steps,
            kept.training_loss,
            now.step / self.recipe.steps,
        )

    def _held_out(self, stages: tuple[Network, ...]) -> list[np.ndarray]:
        """Return each stage's outputs for the held-out units, computing only those that are new."""
        scored, held_out = self.split.scored, self.split.held_out
        for member in stages[len(self._outputs) :]:
            module, parts = TableNetwork.holding(member.shape, member.state).to(self.control.device), []
            for chunk in chunks(scored.source.sets, held_out):
                batch = take(scored.source, chunk)
                parts.append(member.finished(module(Inputs.of(batch, self.control.device)).cpu().numpy(), batch.sums))
            self._outputs.append(np.concatenate(parts)[scored.labelled(held_out)])
        return self._outputs

    def _has_ended(self) -> bool:
        if self.recipe.last_stage is not None:
            return len(self.now.stages) > self.recipe.last_stage
        # Weights that are still being drawn onto their grids get worse before they get better.
        return not self.recipe.bits and self.control.processes.any(
            self.split.has_peaked(self._held_out(self.now.stages))
        )

    def progress(self) -> Progress:
        return replace(self.now, state={name: part.cpu().numpy().copy() for name, part in self.optimizer.state.items()})

    def batches(self) -> Iterator[np.ndarray]:
        """Yield shuffled training sets without end, in batches of equal work: rows or pairs, and not sets."""
        train = self.split.train
        costs = self.recipe.costs(self.data.source.sizes[train])
        n_batches = max(round(len(train) / self.recipe.batch_size), 1)
        for epoch in count():
            order = np.random.default_rng([self.split.seed, 0, epoch]).permutation(len(train))
            running = np.cumsum(costs[order])
            cuts = np.searchsorted(running - costs[order] / 2, running[-1] / n_batches * np.arange(n_batches + 1))
            yield from (train[order[first:last]] for first, last in pairwise(cuts) if last > first)

    def gradient(self, chosen: np.ndarray) -> tuple[Tensor, float, bool]:
        """Return the whole group's clipped gradient and loss on a batch, and whether any process wants to stop."""
        recipe, device, group = self.recipe, self.control.device, self.control.processes
        random = np.random.default_rng([self.split.seed, 1, self.now.step])
        set_seeds = random.integers(2**63, size=len(chosen), dtype=np.uint64)
        keep = _dropout_mask(random, (len(chosen), self.module.skip.in_features), recipe.dropout)
        mine = group.share(recipe.costs(self.data.source.sizes[chosen]))
        batch = draw(self.data.source, chosen[mine], set_seeds[mine], recipe.most_rows, recipe.input_dropout)
        mask = torch.from_numpy(keep[mine]).to(device) if recipe.dropout else None
        losses = self._losses(self.module(Inputs.of(batch, device), mask), chosen[mine], batch.sums)
        per_batch = recipe.batch_size * len(self.data.loss_weights) / len(self.data.source.sets)
        weights = torch.from_numpy(
            (self.data.loss_weights[self.data.units(chosen[mine])] / per_batch).astype(np.float32)
        )
        loss = losses @ weights.to(device)
        objective = loss / self.task.loss.gradient_unit(self.now.smoothed_loss)
        if self.module.measure is not None:
            objective = objective + recipe.penalty / group.size * self.module.measure.path_norm()
        extra = torch.stack([loss.detach(), loss.new_tensor(float(self.control.should_stop))])
        flat = group.add_up(self.optimizer.gradient(objective, extra))
        # The step's one wait for the device. A gradient that is not finite shows as a loss that is not.
        norm = flat[:-2].norm()
        total, stop = (flat[-2:] + norm * 0).tolist()
        return flat[:-2] / norm.clamp(min=1), total, stop > 0

    def _losses(self, outputs: Tensor, chosen: np.ndarray, sums: np.ndarray) -> Tensor:
        y, outputs = self.data.truth.y[self.data.units(chosen)], outputs[self.data.labelled(chosen)]
        y, _ = self.task.loss.standardised(y, self.blank.offset(sums), self.blank.spread)
        y = y.astype(np.float32) if y.dtype.kind == "f" else y
        return self.task.loss.on_tensors(outputs, torch.from_numpy(y).to(outputs.device))

    def _update(self, gradient: Tensor, loss: float) -> None:
        now, steps = self.now, self.recipe.steps
        if not np.isfinite(loss):
            if now.retreats >= _MOST_RETREATS:
                raise FitError(
                    f"Training diverged {now.retreats + 1} times, although the rate was halved each time. "
                    "Look for extreme values with `setwise inspect`, or fit --model trees."
                )
            self.optimizer.retreat()
            self.now = replace(now, step=now.step + 1, retreats=now.retreats + 1)
            return
        schedule = min((now.step + 1) / (_WARM_UP * steps), (steps - now.step) / ((1 - _WARM_UP) * steps), 1)
        rate = self.recipe.rate * schedule / 2**now.retreats
        self.optimizer.step(gradient, rate, now.step + 1)
        if self.recipe.sparsity and now.step > _WARM_UP * steps:
            switch_off(self.module, rate * self.recipe.sparsity)
        before = loss if np.isnan(now.smoothed_loss) else now.smoothed_loss
        smoothed = before + (loss - before) * max(2 / (now.step + 2), 0.02, 20 / max(steps, 20))
        self.now = replace(now, step=now.step + 1, smoothed_loss=smoothed)

    def _keep(self, which: str) -> None:
        weights, now = self.optimizer.state["weights"], self.now
        current = weights.clone()
        weights.copy_(self.optimizer.state[which])
        with self.quantizer.rounded():
            state = {name: tensor.cpu().numpy().copy() for name, tensor in self.module.state_dict().items()}
        weights.copy_(current)
        if not all(np.isfinite(array).all() for array in state.values()):
            raise FitError("Training left weights that are not finite. Fit again with another seed, or --model trees.")
        self.now = replace(
            now,
            stages=(*now.stages, replace(self.blank, state=state, bits=self.recipe.bits, steps=self.quantizer.steps())),
            steps=(*now.steps, now.step),
            training_loss=(*now.training_loss, now.smoothed_loss),
        )

    @torch.no_grad()
    def _standardise_pooled(self) -> None:
        """Pooled features vary little from set to set, so they are centred and scaled once, at the start."""
        if self.module.measure is not None:
            return
        chosen = np.concatenate(list(islice(self.batches(), 1 + 128 // self.recipe.batch_size)))
        batch = draw(self.data.source, chosen, np.arange(len(chosen), dtype=np.uint64), self.recipe.most_rows, 0)
        pooled, gains = self.module.pooled(Inputs.of(batch, self.control.device))[0], []
        size = pooled.abs().mean()
        for spread in pooled.std(0, correction=0).split([width for width, _ in self.recipe.shape.pooled_blocks]):
            # Features that do not vary at all are not magnified: that would only make every step overshoot.
            floor = spread.mean() + size * (1e-3 if spread.mean() > 1e-6 * size else 1) + 1e-12
            # With bits, one power of two for each block folds into a grid exactly.
            gains.append(
                (1 / (2 * floor)).log2().round().exp2().expand_as(spread) if self.recipe.bits else 1 / (spread + floor)
            )
        self.module.shift.copy_(pooled.mean(0))
        self.module.gain.copy_(torch.cat(gains))


def _ridge_start(recipe: Recipe, split: Split) -> Network:
    """Return a network without weights: what its output will be added to, and scaled by."""
    task, (_, y, weights) = split.problem.task, split.sampled()
    weight = np.zeros((blank(split.problem.training.source).sums.shape[1], task.n_outputs))
    if not task.loss.is_of_errors:
        bias = task.loss.offset(task.constant(y, weights)) if task.loss.logarithmic else np.zeros(task.n_outputs)
        return Network(recipe.shape, {}, weight, bias, np.ones(task.n_outputs), logarithmic=task.loss.logarithmic)
    # The network fits what a ridge fit leaves over, in units of that fit's error.
    sums = np.zeros((len(y), len(weight))) if recipe.shape.per_element else split.training_rows("sums", sums_of)[0]
    ridge = fit_ridge(sums, y, weights)
    errors, helps = ridge.errors, (ridge.errors < 0.5 * y.var(0)) & recipe.ridge_start
    spread = np.sqrt(np.where(helps, errors, y.var(0)))
    bias = np.where(helps, ridge.bias, task.constant(y, weights))
    floor = 1e-14 * np.abs(y).max(0) + 1e-30
    return Network(recipe.shape, {}, ridge.weight * helps, bias, np.maximum(spread, floor))


def _dropout_mask(random: np.random.Generator, shape: tuple[int, ...], rate: float) -> np.ndarray:
    return (random.random(shape, np.float32) >= rate) / np.float32(1 - rate) if rate else np.ones((shape[0], 0))
