"""One or several numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from setwise._arrays import Array
from setwise._records import record
from setwise._tasks.losses import Absolute, Deviance, Loss, Squared
from setwise._tasks.metrics import TINY, TWEEDIE_POWER, deviance
from setwise._tasks.task import ClassWeight, Task, WeightedTargets
from setwise.errors import InputError

_LOSSES = {"mae": Absolute(), "poisson": Deviance(1), "tweedie": Deviance(TWEEDIE_POWER)}
_DEVIANCES = ("poisson", "tweedie")
_LARGEST = 1e30
_LEAST_SETS = 20
# Under normal errors the worst hundredth of the sets holds 8% of the squared error.
_MOST_FROM_FEW = 0.4
# So many sets hold one of the worst hundredth nineteen times in twenty.
_ENOUGH_FOR_TAIL = 300


@record("regression", "metric unit floor")
@dataclass(frozen=True, eq=False)
class Regression(Task):
    """Outputs are in the targets' own units. ``unit`` is each target's deviation, which losses are measured in.

    ``floor`` is 0 for a target that was never negative, which is then not predicted negative, and else minus infinity.
    """

    name = "regression"
    metrics = ("rmse", "mae", "r2", *_DEVIANCES)
    lower_is_better = ("rmse", "mae", *_DEVIANCES)
    link_name = "identity"
    is_amount = True

    unit: np.ndarray
    floor: np.ndarray | None = None

    @classmethod
    def of(cls, target: np.ndarray, metric: str | None, class_weight: ClassWeight = None) -> Self:
        y = checked_numbers(target)
        floor = np.where((y >= 0).all(0), 0, -np.inf)
        if metric in _DEVIANCES and (floor.any() or not y.any(0).all()):
            raise InputError(f"The {metric} loss needs a target that is never negative and not always 0. Use rmse.")
        # Several targets may have any scales, so only a relative error can rank models on all of them.
        return cls(metric or ("rmse" if y.shape[1] == 1 else "r2"), np.where(y.std(0) > 0, y.std(0), 1), floor)

    @property
    def n_outputs(self) -> int:
        return len(self.unit)

    @property
    def loss(self) -> Loss:
        return _LOSSES.get(self.metric, Squared())

    @property
    def never_negative(self) -> list[bool]:
        return super().never_negative if self.floor is None else (self.floor == 0).tolist()

    def encode(self, target: np.ndarray, *, lenient: bool = False) -> np.ndarray:
        y = checked_numbers(target)
        if y.shape[1] != self.n_outputs:
            raise InputError(f"The model predicts {self.n_outputs} targets, got {y.shape[1]}. Give the same ones.")
        return y

    def constant(self, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.metric == "mae":
            return np.quantile(y, 0.5, axis=0, weights=weights, method="inverted_cdf")
        return np.average(y, axis=0, weights=weights)

    def link(self, outputs: Array) -> Array:
        return outputs if self.floor is None or self.floor.all() else np.where(outputs < self.floor, 0, outputs)

    def doubts(self, truth: WeightedTargets, predicted: np.ndarray, training: WeightedTargets, unit: str) -> list[str]:
        """A few held-out sets may miss the tail altogether, so the training targets are looked at too."""
        if len(truth.y) < _LEAST_SETS:
            return [f"too few {unit} ({len(truth.y)}) to trust its standard error. Raise --members, or add sets."]
        constant = np.broadcast_to(self.constant(training.y, training.weights), training.y.shape)
        looks = [("loss", "held-out", self.losses(predicted, truth.y) * truth.weights)]
        if len(truth.y) < min(len(training.y) / 2, _ENOUGH_FOR_TAIL):
            looks.append(("target's spread", "training", self.losses(constant, training.y) * training.weights))
        for what, where, losses in looks:
            few = max(len(losses) // 100, 1)
            if (worst := np.sort(losses)[-few:].sum()) > _MOST_FROM_FEW * losses.sum() > 1e-9:
                cure = "" if self.metric == "mae" else " --metric mae, or the logarithm of the target, is steadier."
                return [
                    f"too heavy a tail: {worst / losses.sum():.0%} of the {what} comes from {few} of the "
                    f"{len(losses):,} {where} {unit}, so fresh sets may score far outside the standard error.{cure}"
                ]
        return []

    def losses(self, predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
        if self.metric in _DEVIANCES:
            return deviance(self.metric, y / self.unit, predicted / self.unit).mean(1)
        return (np.abs((predicted - y) / self.unit) ** self._power).mean(1)

    def blend_loss(self, stacked: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], float]:
        """The likelihood is that of normal or Laplace errors, whose scale is fitted too.

        Where a few sets hold most of the loss, they count only as so many sets as would give as steady a total.
        """
        total = super().blend_loss(stacked, y, weights)
        losses = self.losses(stacked.mean(-1), y) * weights + TINY**2
        # The mean square of those errors' losses is 3 or 2 times their squared mean.
        n_effective = min((self._power + 1) / ((losses / losses.sum()) ** 2).sum(), len(y))
        return lambda shares: n_effective * np.log(total(shares) + TINY**2) / self._power

    @property
    def _power(self) -> int:
        return 1 if self.metric == "mae" else 2


def checked_numbers(target: np.ndarray) -> np.ndarray:
    """Return numeric targets with shape (sets, targets)."""
    try:
        if np.iscomplexobj(target):
            raise TypeError("Complex data not supported")
        numbers = target.astype(np.float64).reshape(len(target), -1)
    except (TypeError, ValueError) as error:
        raise InputError(f"Regression needs numbers as targets ({error}). For labels, use classification.") from error
    if not np.isfinite(numbers).all():
        index = int(np.flatnonzero(~np.isfinite(numbers).all(1))[0])
        raise InputError(f"The target of set number {index} is NaN or infinity. Give it one, or leave that set out.")
    if np.abs(numbers).max(initial=0) > _LARGEST:
        reach = np.abs(numbers).max()
        raise InputError(f"The target reaches {reach:.3g}, and the limit is {_LARGEST:g}. Give it in a larger unit.")
    return numbers
