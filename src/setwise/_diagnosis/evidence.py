"""Held-out losses of trained models, and paired comparisons between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from setwise._diagnosis.results import Effect
from setwise._tasks.metrics import TINY
from setwise._tasks.task import WeightedTargets

NOT_CONVERGED = "training not converged"


@dataclass(frozen=True)
class Trial:
    """One model's loss on each held-out set after each stage of training, of shape (stages, sets).

    Attributes:
        folds: The round that held each set out.
        overlap: The held-out sets of all rounds, over one round's training sets.
    """

    losses: np.ndarray
    steps: tuple[int, ...]
    truth: WeightedTargets
    folds: np.ndarray
    overlap: float

    def errors(self, weights: np.ndarray) -> np.ndarray:
        """Return the error of each stage (rows) under each row of ``weights`` (columns)."""
        mean = np.maximum(self.losses @ weights.T / weights.sum(1), TINY)
        return np.sqrt(mean) if self.truth.task.is_amount else mean

    @property
    def curve(self) -> np.ndarray:
        return self.errors(self.truth.weights[None])[:, 0]

    @property
    def error(self) -> float:
        """At the best stage."""
        return float(self.curve.min())

    @property
    def late_gain(self) -> float:
        """The share of the error that the second half of training removed: a guess at what doubling it would."""
        early = [error for step, error in zip(self.steps, self.curve, strict=False) if 2 * step <= self.steps[-1]]
        return 1 - self.error / min(early) if early else 0.0


def gain(plain: Trial, rich: Trial) -> Effect:
    """Return the share of ``plain``'s error that ``rich`` removes, on the same held-out sets.

    The variance of the log ratio has two parts: which sets were held out, from a bootstrap over groups; and any
    further scatter between rounds, which is the luck of training. Rounds share training sets, so the total is widened
    as Nadeau and Bengio propose for resampled t-tests. The degrees of freedom are Satterthwaite's.
    """

    def log_ratio(weights: np.ndarray) -> np.ndarray:
        first, second = (np.log(trial.errors(weights)[trial.curve.argmin()]) for trial in (plain, rich))
        return first - second

    truth, rounds = plain.truth, np.unique(plain.folds)
    value, *draws = log_ratio(truth.draws())
    sampling = np.var(draws, ddof=1) + TINY
    between = np.var(log_ratio((plain.folds == rounds[:, None]) * truth.weights), ddof=1) / len(rounds)
    training, n_groups = max(between - sampling, 0), len(np.unique(truth.groups))
    freedom = (sampling + training) ** 2 / (sampling**2 / (n_groups - 1) + training**2 / (len(rounds) - 1))
    reach = stats.t.ppf(0.975, freedom) * np.sqrt((sampling + training) * (1 + plain.overlap))
    return Effect(*(float(1 - np.exp(-bound)) for bound in (value, value - reach, value + reach)))


def judge(plain: Trial, rich: Trial, min_gain: float) -> tuple[str, str | None, Effect]:
    """Return whether ``rich`` is better, the reason if that is inconclusive, and the effect.

    A short run can rank networks backwards. So the verdict is inconclusive unless it would also hold if the loser
    improved once more by its `Trial.late_gain`.
    """
    effect = gain(plain, rich)
    if effect.low > 0 and effect.value >= min_gain:
        safe = effect.low > plain.late_gain
        return ("yes", None, effect) if safe else ("inconclusive", NOT_CONVERGED, effect)
    if effect.high < min_gain:
        if 1 - (1 - effect.high) * (1 - rich.late_gain) < min_gain:
            return "no", None, effect
        if rich.late_gain > min_gain / 2:
            return "inconclusive", NOT_CONVERGED, effect
    return "inconclusive", "too few sets", effect


def least_enough(trials: dict[str, Trial], min_gain: float) -> tuple[str, str | None, Effect]:
    """Return the first of ever richer trials that is enough, the reason if that is inconclusive, and the effect.

    Each is compared with the best of those after it. It is enough if that gain is within noise or below ``min_gain``,
    and three times ``min_gain`` is ruled out. Where only the last condition fails, the next trial may stand in.
    """
    names = list(trials)
    effects = [gain(trials[name], trials[best_of(trials, names[k + 1 :] or [name])]) for k, name in enumerate(names)]
    close = [effect.low <= 0 or effect.value < min_gain for effect in effects]
    first, best = close.index(True), trials[best_of(trials, names)]
    for k in range(first, max(min(first + 2, len(names) - 1), first + 1)):
        if close[k] and effects[k].high <= 3 * min_gain:
            catching_up = any(trials[name].late_gain > gain(trials[name], best).value for name in names[:first])
            return names[k], NOT_CONVERGED if catching_up else None, effects[k]
    unsettled = any(trials[name].late_gain > min_gain for name in names[first : first + 2])
    return names[first], NOT_CONVERGED if unsettled else "too few sets", effects[first]


def curves_of(trials: dict[str, Trial]) -> dict[str, tuple[list[int], list[float]]]:
    return {name: (list(trial.steps), trial.curve.tolist()) for name, trial in trials.items() if trial.steps}


def best_of(trials: dict[str, Trial], names: Sequence[str]) -> str:
    return min(names, key=lambda name: trials[name].error)
