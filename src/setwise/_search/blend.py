"""Chooses each candidate's stage, temperature and share from held-out outputs, and scores that choice honestly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from setwise._learners.learner import Trained
from setwise._tasks.losses import softmax
from setwise._tasks.metrics import summarise
from setwise._tasks.task import WeightedTargets
from setwise._training.folds import assign_folds
from setwise._training.problem import Split

# The strength of a prior that pulls the shares together, in sets. It is spread over the candidates,
# decides on small tables and fades on large ones.
_PRIOR = 6.0
# A candidate is left out if its share is below this part of the largest.
_LEAST_SHARE = 0.06


@dataclass(frozen=True)
class Choice:
    """How to turn candidates' outputs into one prediction. ``factors`` are each one's rule for `Task.decide`."""

    stage: dict[str, int]
    temperature: dict[str, float]
    shares: dict[str, float]
    factors: dict[str, np.ndarray]


class Chooser:
    """Holds every candidate's outputs, of shape (stages, sets, outputs), on the same held-out sets."""

    def __init__(
        self, outputs: Mapping[str, np.ndarray], eligible: list[str], truth: WeightedTargets, weights: np.ndarray
    ) -> None:
        self.outputs, self.eligible, self.truth, self.weights, self.task = outputs, eligible, truth, weights, truth.task
        self._temperatures = {name: np.ones(1) if name == "constant" else self.task.temperatures for name in outputs}
        # A temperature sharpens what a candidate adds to the classes' prior, and leaves the prior as it is.
        self._prior = outputs["constant"][0, 0] if "constant" in outputs else np.zeros(self.task.n_outputs)
        self.losses = {
            name: np.array(
                [[self.task.losses(self._linked(out, t), truth.y) for t in self._temperatures[name]] for out in stages]
            )
            for name, stages in outputs.items()
        }

    @classmethod
    def of(cls, results: Mapping[str, Sequence[Trained]], eligible: list[str], splits: Sequence[Split]) -> "Chooser":
        """Join the folds' held-out outputs: side by side, or averaged for validation sets."""
        scored, stacks = splits[0].scored, {name: same_stages(each[: len(splits)]) for name, each in results.items()}
        if splits[0].problem.validation is not None:
            return cls(
                {name: np.mean(stack, 0) for name, stack in stacks.items()}, eligible, scored.truth, scored.loss_weights
            )
        shifts = scored.truth.task.prior_shifts(np.array([constant[0, 0] for constant in stacks["constant"]]))
        outputs = {
            name: np.concatenate([out + shift for out, shift in zip(stack, shifts, strict=True)], axis=1)
            for name, stack in stacks.items()
        }
        if shifts.any():  # Outputs that were constant are now equal but for rounding, which an AUC would rank.
            outputs = {name: out.round(9) for name, out in outputs.items()}
        held_out = scored.units(np.concatenate([split.held_out for split in splits]))
        return cls(outputs, eligible, scored.truth[held_out], scored.loss_weights[held_out])

    def offset(self, temperature: float) -> np.ndarray:
        """Return what is added to outputs once they have been divided by a temperature."""
        return self._prior * (1 - 1 / temperature)

    def chosen_losses(self, name: str, choice: Choice) -> np.ndarray:
        return self.losses[name][choice.stage[name], self._temperatures[name].tolist().index(choice.temperature[name])]

    def _linked(self, outputs: np.ndarray, temperature: float) -> np.ndarray:
        return self.task.link(outputs if temperature == 1 else (outputs - self._prior) / temperature + self._prior)

    def choose(self, among: np.ndarray | None = None) -> Choice:
        """Make every choice on the sets ``among``, or on all."""
        among = np.arange(len(self.weights)) if among is None else among
        stage, temperature, truth, weights = {}, {}, self.truth[among], self.weights[among]
        for name, losses in self.losses.items():
            # Ties go to the later stage, and a weak prior keeps a few easy sets from making the model overconfident.
            totals = losses[::-1, :, among] @ weights + np.log(self._temperatures[name]) ** 2
            latest_first, place = np.unravel_index(totals.argmin(), totals.shape)
            stage[name], temperature[name] = len(losses) - 1 - int(latest_first), float(self._temperatures[name][place])
        each = self._predictions(stage, temperature, among)
        shares = self._shares(each, truth, weights)
        each["model"] = _mixed(each, shares)
        factors = {name: self.task.decision_factors(predicted, truth, weights) for name, predicted in each.items()}
        if len(shares) > 1 and (better := self._clearly_better(each, factors, truth)):
            shares, factors["model"] = {better: 1.0}, factors[better]
        return Choice(stage, temperature, shares, factors)

    def cross_fitted(self, seed: int) -> tuple[dict[str, tuple[np.ndarray, np.ndarray]], bool]:
        """Return each candidate's and the model's predictions and decisions, and whether they are optimistic.

        Each fifth of the sets is predicted under a choice made on the other four, unless all are in one group.
        """
        folds, pieces = assign_folds(self.truth, 5, seed + 1), []
        for fold in np.unique(folds):
            inside = np.flatnonzero(folds == fold)
            choice = self.choose(np.flatnonzero(folds != fold) if folds.any() else inside)
            each = self._predictions(choice.stage, choice.temperature, inside)
            each = {"model": _mixed(each, choice.shares)} | each
            pieces.append({name: (p, self.task.decide(p, choice.factors[name])) for name, p in each.items()})
        back = np.argsort(np.argsort(folds, kind="stable"))
        joined = {
            name: [np.concatenate([piece[name][k] for piece in pieces])[back] for k in (0, 1)] for name in pieces[0]
        }
        return {name: (predicted, decided) for name, (predicted, decided) in joined.items()}, not folds.any()

    def _predictions(
        self, stage: dict[str, int], temperature: dict[str, float], among: np.ndarray
    ) -> dict[str, np.ndarray]:
        return {name: self._linked(out[stage[name], among], temperature[name]) for name, out in self.outputs.items()}

    def _shares(self, each: Mapping[str, np.ndarray], truth: WeightedTargets, weights: np.ndarray) -> dict[str, float]:
        """Maximise the likelihood of the blend, under a Dirichlet prior."""
        if len(self.eligible) == 1:
            return {self.eligible[0]: 1.0}
        loss = self.task.blend_loss(np.stack([each[name] for name in self.eligible], -1), truth.y, weights)

        def objective(logits: np.ndarray) -> float:
            shares = softmax(logits)
            return float(loss(shares) - _PRIOR * np.log(shares).mean()) / len(weights)

        start = np.zeros(len(self.eligible))
        shares = softmax(minimize(objective, start, method="L-BFGS-B", bounds=[(-15, 15)] * len(start)).x)
        kept = shares >= _LEAST_SHARE * shares.max()
        order = np.argsort(-shares, kind="stable")
        return {self.eligible[k]: float(shares[k] / shares[kept].sum()) for k in order if kept[k]}

    def _clearly_better(
        self, each: Mapping[str, np.ndarray], factors: Mapping[str, np.ndarray], truth: WeightedTargets
    ) -> str | None:
        """Return a candidate that beats the blend on the metric itself by two standard errors, if one does."""
        draws, names = truth.draws(40), ("model", *self.eligible)

        def merit(name: str, draws: np.ndarray) -> np.ndarray:
            return truth.merit(each[name], self.task.decide(each[name], factors[name]), draws)

        best = max(names, key=lambda name: merit(name, draws[:1])[0])
        gain = summarise(merit(best, draws) - merit("model", draws))
        return best if gain.value > 2 * gain.standard_error else None


def same_stages(results: Sequence[Trained]) -> list[np.ndarray]:
    """Return each fold's outputs. Where a learner stopped early, its last stage stands in for the later ones."""
    stages = np.arange(max(len(result.outputs) for result in results))
    return [result.outputs[np.minimum(stages, len(result.outputs) - 1)] for result in results]


def _mixed(each: Mapping[str, np.ndarray], shares: Mapping[str, float]) -> np.ndarray:
    return np.sum([share * each[name] for name, share in shares.items()], 0)
