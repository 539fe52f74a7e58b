"""What learners minimise. A task names one of these losses, or subclasses `Loss` in its own file.

``fitted`` is what a learner adds up, of shape (sets, outputs): the task's outputs, or their logarithms.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._arrays import Array

# An exponential stops this far above its offset.
MOST_LOGARITHM = 30.0


@dataclass(frozen=True)
class Objective:
    """A LightGBM model with a built-in objective: the ``outputs`` that it adds to, its label and its first scores."""

    options: dict[str, Any]
    outputs: list[int]
    label: np.ndarray
    start: np.ndarray


class Loss:
    """A subclass needs ``words``, `on_tensors`, `slopes` and `curvatures`."""

    # What a report calls it.
    words: str
    # Whether learners fit the logarithms of the outputs.
    logarithmic = False
    # Whether only the outputs' differences from each other matter, so that all must be shrunk alike.
    is_relative = False
    # Whether it depends on the error alone, so that a learner may fit what another leaves over, in any unit.
    is_of_errors = False
    # How many times the linear model fits what `linearised` gives. With none, it fits the task's `as_numbers`.
    reweightings = 0

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        """Return the loss of each row of a torch tensor."""
        raise NotImplementedError

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the gradient of `on_tensors`, shaped like ``fitted``."""
        raise NotImplementedError

    def curvatures(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Return the second derivative in each output, or a positive bound on it. `objectives` makes it needless."""
        raise NotImplementedError

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        """Return LightGBM's own models for this loss, if it has any. Trees otherwise follow `slopes`."""
        return []

    def linearised(self, fitted: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets and weights whose least-squares fit is a Newton step from ``fitted``."""
        raise NotImplementedError

    def n_free(self, n_outputs: int) -> int:
        """Return how many outputs, counted from the last, a learner has to move."""
        return n_outputs

    def offset(self, constant: np.ndarray) -> np.ndarray:
        """Return the fitted values that give a constant output."""
        return np.log(constant + 1e-30) if self.logarithmic else constant

    def unit(self, y: np.ndarray) -> np.ndarray | float:
        """Return the scale of the fitted values."""
        return 1.0

    def standardised(self, y: np.ndarray, offset: np.ndarray, unit: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return targets and an origin, such that ``origin + x`` is to those as ``offset + unit * x`` is to ``y``."""
        return y, offset

    def gradient_unit(self, loss: float) -> float:
        """Return the size of the gradient at this mean loss, if that fades as the fit improves."""
        return 1.0


class Softmax(Loss):
    """The log loss of one class out of several. ``y`` is its place."""

    words = "log loss"
    is_relative = True

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        return -fitted.log_softmax(1).gather(1, y[:, None])[:, 0]

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return softmax(fitted) - (y[:, None] == np.arange(fitted.shape[1]))

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        if len(origin) == 2:
            return [Objective({"objective": "binary"}, [1], y, np.full(len(y), origin[1] - origin[0]))]
        options = {"objective": "multiclass", "num_class": len(origin)}
        return [Objective(options, list(range(len(origin))), y, np.tile(origin, (len(y), 1)))]

    def n_free(self, n_outputs: int) -> int:
        """Two classes need only the difference of their logits."""
        return 1 if n_outputs == 2 else n_outputs


class Logistic(Loss):
    """The sum of the log losses of several labels, each 0 or 1."""

    words = "log loss"

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        return (fitted.logaddexp(fitted.new_zeros(())) - fitted * y).sum(1)

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return sigmoid(fitted) - y

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        return _one_for_each({"objective": "binary"}, y, origin)


class _OfErrors(Loss):
    is_of_errors = True

    def unit(self, y: np.ndarray) -> np.ndarray:
        return np.maximum(y.std(0), 1e-14 * np.abs(y).max(0) + 1e-30)

    def standardised(self, y: np.ndarray, offset: np.ndarray, unit: Any) -> tuple[np.ndarray, np.ndarray]:
        return (y - offset) / unit, np.zeros(y.shape[1])


class Squared(_OfErrors):
    words = "squared error, standardised"

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        return (fitted - y).square().mean(1)

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return 2 * (fitted - y) / y.shape[1]

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        return _one_for_each({"objective": "l2"}, y, origin)

    def gradient_unit(self, loss: float) -> float:
        return loss**0.5 if loss > 0 else 1.0


class Absolute(_OfErrors):
    words = "absolute error, standardised"

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        return (fitted - y).abs().mean(1)

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.sign(fitted - y) / y.shape[1]

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        return _one_for_each({"objective": "l1"}, y, origin)


class Deviance(Loss):
    """Of a target whose variance grows as its mean to a ``power``: 1 is Poisson's, and from there to 2 Tweedie's."""

    words = "deviance, standardised"
    logarithmic = True

    def __init__(self, power: float) -> None:
        self.power = power

    def on_tensors(self, fitted: Any, y: Any) -> Any:
        if self.power == 1:
            return (fitted.exp() - y * fitted).mean(1)
        low, high = self.power - 1, 2 - self.power
        return (y * (-low * fitted).exp() / low + (high * fitted).exp() / high).mean(1)

    def slopes(self, fitted: np.ndarray, y: np.ndarray) -> np.ndarray:
        mean = np.exp(np.clip(fitted, -MOST_LOGARITHM, MOST_LOGARITHM))
        return (mean - y) * mean ** (1 - self.power) / y.shape[1]

    def objectives(self, y: np.ndarray, origin: np.ndarray) -> list[Objective]:
        """LightGBM refuses a target that is 0 throughout, as one fold's may be."""
        options = {"objective": "poisson" if self.power == 1 else "tweedie", "tweedie_variance_power": self.power}
        return _one_for_each(options, y + 1e-12, origin)

    def standardised(self, y: np.ndarray, offset: np.ndarray, unit: Any) -> tuple[np.ndarray, np.ndarray]:
        return y / np.exp(offset), np.zeros(y.shape[1])


def softmax(logits: Array) -> Array:
    if isinstance(logits, np.ndarray) and logits.shape[-1] == 2:  # NumPy is slow to reduce so short an axis.
        terms = np.exp(logits - np.maximum(logits[..., :1], logits[..., 1:]))
        return terms / (terms[..., :1] + terms[..., 1:])
    terms = np.exp(logits - np.max(logits, axis=-1, keepdims=True))
    return terms / np.sum(terms, axis=-1, keepdims=True)


def sigmoid(logits: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(logits, -50, 50)))


def _one_for_each(options: dict[str, Any], y: np.ndarray, origin: np.ndarray) -> list[Objective]:
    return [Objective(options, [k], y[:, k], np.full(len(y), origin[k])) for k in range(y.shape[1])]
