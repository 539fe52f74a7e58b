"""Trains one network on one fold.

All randomness is a function of the seed and the step, so a resumed or a data-parallel run repeats a plain one.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice, pairwise

import numpy as np
import torch
from torch import Tensor

from setwise._estimators.baselines import fit_ridge
from setwise._estimators.control import Control
from setwise._estimators.optimizer import Optimizer
from setwise._estimators.problem import Labelled, Problem
from setwise._estimators.quantize import Quantizer, switch_off
from setwise._estimators.recipes import Recipe
from setwise._model.features import Prepared
from setwise._model.model import Member
from setwise._model.network import Inputs, Network, TableNetwork
from setwise._model.preprocessing import chunks
from setwise._sets import offsets_from_sizes
from setwise.errors import FitError

# The fractions of training after which the network is kept. Held-out sets later choose one: early stopping.
STAGES = (0.05, 0.12, 0.25, 0.45, 0.7, 1.0)
_WARM_UP = 0.08
_MOST_RETREATS = 8
_ROUNDING_FROM = 0.2
_GRIDS_FIXED = 0.6


@dataclass(frozen=True)
class Split:
    """One round: the training sets to learn from, and the sets of ``scored`` to predict."""

    problem: Problem
    train: np.ndarray
    scored: Labelled
    held_out: np.ndarray
    seed: int

    @property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The training sets within the bounded sample, and their summary statistics."""
        inside = np.isin(self.problem.sample, self.train)
        if inside.any():
            return self.problem.sample[inside], self.problem.sample_summary[inside]
        return self.train[:8], self.problem.training.source.take(self.train[:8])[0].summary

    def outputs(self, members: list[Member], device: torch.device) -> np.ndarray:
        """Return what each member gives on the held-out sets, with shape (members, sets, outputs)."""
        source, results = self.scored.source, []
        for chunk in chunks(source.sets, self.held_out):
            prepared = source.take(chunk)[0]
            results.append([member.outputs(prepared, source.preprocessing.scales, device) for member in members])
        return np.concatenate(results, axis=1)


@dataclass(frozen=True)
class Trained:
    """A candidate after one round: its member at each stage, their held-out outputs, and the steps that they took."""

    stages: tuple[Member, ...]
    outputs: np.ndarray
    steps: tuple[int, ...] = ()
    training_loss: tuple[float, ...] = ()


@dataclass(frozen=True)
class Progress:
    """All that a `Trainer` needs to go on."""

    step: int
    state: dict[str, np.ndarray]
    stages: tuple[Network, ...]
    steps: tuple[int, ...]
    training_loss: tuple[float, ...]
    smoothed_loss: float
    retreats: int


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
        self.data = split.problem.training
        self.classify = split.problem.task == "classification"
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
        outputs = self.split.outputs([replace(stage) for stage in kept.stages], self.control.device)
        return Trained(kept.stages, outputs, kept.steps, kept.training_loss)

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
        """Return the whole team's gradient and loss on a batch, and whether any process wants to stop."""
        recipe, device, team = self.recipe, self.control.device, self.control.team
        random = np.random.default_rng([self.split.seed, 1, self.now.step])
        set_seeds = random.integers(2**63, size=len(chosen), dtype=np.uint64)
        keep = _dropout_mask(random, (len(chosen), self.module.skip.in_features), recipe.dropout)
        mine = team.share(recipe.costs(self.data.source.sizes[chosen]))
        sets, context = self.data.source.take(chosen[mine])
        sets = _perturbed(sets, set_seeds[mine], recipe)
        mask = torch.from_numpy(keep[mine]).to(device) if recipe.dropout else None
        losses = self._losses(self.module(Inputs.of(sets, context, device), mask), chosen[mine], sets)
        emphasis = torch.from_numpy((self.data.emphasis[chosen[mine]] / recipe.batch_size).astype(np.float32))
        loss = objective = losses @ emphasis.to(device)
        if not self.classify and recipe.loss == "squared" and self.now.smoothed_loss > 0:
            objective = loss / self.now.smoothed_loss**0.5  # Gradients keep their size as the error shrinks.
        if self.module.measure is not None:
            objective = objective + recipe.penalty / team.size * self.module.measure.path_norm()
        extra = torch.stack([loss.detach(), loss.new_tensor(float(self.control.should_stop))])
        flat = team.add_up(self.optimizer.gradient(objective, extra))
        total, stop = flat[-2:].tolist()
        return flat[:-2], total, stop > 0

    def _losses(self, outputs: Tensor, chosen: np.ndarray, sets: Prepared) -> Tensor:
        y = self.data.truth.y[chosen]
        if self.classify:
            return torch.nn.functional.cross_entropy(outputs, torch.from_numpy(y).to(outputs.device), reduction="none")
        residual = (y - self.blank.offset(sets.summary, self.data.source.preprocessing.scales)) / self.blank.spread
        errors = outputs - torch.from_numpy(residual).to(outputs)
        return (errors.square() if self.recipe.loss == "squared" else errors.abs()).mean(1)

    def _update(self, gradient: Tensor, loss: float) -> None:
        now, steps, norm = self.now, self.recipe.steps, float(gradient.norm())
        if not np.isfinite(loss + norm):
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
        self.optimizer.step(gradient / max(norm, 1), rate, now.step + 1)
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
        sets, context = self.data.source.take(chosen)
        sets = _perturbed(sets, np.arange(len(chosen), dtype=np.uint64), replace(self.recipe, input_dropout=0))
        pooled = self.module.pooled(Inputs.of(sets, context, self.control.device))
        spread = pooled.std(0, correction=0).view(len(self.recipe.shape.pooling), -1)
        floor = spread.mean(1, keepdim=True) + 1e-3 * pooled.abs().mean() + 1e-12
        self.module.shift.copy_(pooled.mean(0))
        gain = 1 / (spread + floor)
        if self.recipe.bits:  # One power of two for each kind of pooling folds into a grid exactly.
            gain = (1 / (2 * floor)).log2().round().exp2().expand_as(gain)
        self.module.gain.copy_(gain.flatten())


def _ridge_start(recipe: Recipe, split: Split) -> Network:
    """Return a network without weights: what its output will be added to, and scaled by."""
    problem = split.problem
    scales, n_outputs = problem.training.source.preprocessing.scales, problem.n_outputs
    weight = np.zeros((len(scales.additive), n_outputs))
    if problem.task == "classification":
        return Network(recipe.shape, {}, weight, np.zeros(n_outputs), np.ones(n_outputs))
    chosen, summary = split.sample
    y, emphasis = problem.training.truth.y[chosen], problem.training.emphasis[chosen]
    ridge, _, errors = fit_ridge(scales.standard(summary)[:, scales.additive], y, emphasis)
    helps = (errors < 0.5 * y.var(0)) & recipe.ridge_start
    spread = np.sqrt(np.where(helps, errors, y.var(0)))
    bias = np.where(helps, ridge.bias, y.mean(0))
    floor = 1e-14 * np.abs(y).max(0) + 1e-30
    return Network(recipe.shape, {}, ridge.weight * helps, bias, np.maximum(spread, floor))


def _dropout_mask(random: np.random.Generator, shape: tuple[int, ...], rate: float) -> np.ndarray:
    return (random.random(shape, np.float32) >= rate) / np.float32(1 - rate) if rate else np.ones((shape[0], 0))


def _perturbed(sets: Prepared, set_seeds: np.ndarray, recipe: Recipe) -> Prepared:
    """Thin out large sets, keeping every sum's expectation, and drop single inputs at random."""
    sizes = np.diff(sets.offsets)
    if sizes.max(initial=0) > recipe.most_rows:
        kept = np.minimum(sizes, recipe.most_rows)
        offsets, thinned = offsets_from_sizes(kept), np.repeat(kept < sizes, kept)
        # One row from each of `kept` stretches of equal weight, which then carries its stretch's weight.
        running = np.concatenate([[0], np.cumsum(sets.weights, dtype=np.float64)])
        stretch = np.repeat(np.diff(running[sets.offsets]) / np.maximum(kept, 1), kept)
        first, place = np.repeat(sets.offsets[:-1], kept), np.arange(offsets[-1]) - np.repeat(offsets[:-1], kept)
        marks = running[first] + (place + _uniform(set_seeds, offsets, 1)[:, 0]) * stretch
        picked = np.clip(running.searchsorted(marks, side="right") - 1, first, np.repeat(sets.offsets[1:], kept) - 1)
        sets = sets.with_rows(np.where(thinned, picked, first + place), offsets)
        sets = replace(sets, weights=np.where(thinned, stretch, sets.weights).astype(np.float32))
    if recipe.input_dropout:
        alive = _uniform(set_seeds + np.uint64(1), sets.offsets, sets.rows.shape[1]) >= recipe.input_dropout
        sets = replace(sets, rows=sets.rows * (alive / np.float32(1 - recipe.input_dropout)))
    return sets


def _uniform(set_seeds: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    """Random numbers of shape (rows, width) that depend on a row's set seed and place alone, and not on the shard."""
    starts = set_seeds - (offsets[:-1] * width).astype(np.uint64)
    mixed = np.repeat(starts, np.diff(offsets) * width) + np.arange(offsets[-1] * width, dtype=np.uint64)
    for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed ^= mixed >> np.uint64(31)
        mixed *= np.uint64(multiplier)
    return ((mixed >> np.uint64(40)).astype(np.float32) * np.float32(2.0**-24)).reshape(-1, width)
