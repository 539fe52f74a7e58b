"""`IntegerNetwork`: a DeepSets whose every value between the inputs and the link is an integer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from setwise._arrays import Array
from setwise._columns.view import View
from setwise._learners.integer.inputs import Input, levels_of, scaled_of
from setwise._learners.learner import Member
from setwise._records import record
from setwise._tasks.losses import MOST_LOGARITHM

# An activation is a whole number from 0 to this.
TOP = 255
# So many activations add up to less than 2^24, below which float32 holds every integer.
LARGEST_MAX_SIZE = 65_536


@record("integer_layer", "weight bias fraction shift")
@dataclass(frozen=True, eq=False)
class Layer:
    """The accumulators ``weight @ x + bias``, in integers. A weight stands for itself times 2^-``fraction``.

    Its activations are the accumulators shifted right by ``shift``, and held between 0 and `TOP`. The last layer has
    none.
    """

    weight: np.ndarray
    bias: np.ndarray
    fraction: int
    shift: int

    def accumulators(self, x: Array) -> Array:
        return x @ self.weight.T.astype(np.float64) + self.bias.astype(np.float64)


@record("integer_link", "gain offset logarithmic")
@dataclass(frozen=True, eq=False)
class Link:
    """A task's outputs are ``gain * x + offset``, or the exponential of that. Two classes share one ``x``."""

    gain: np.ndarray
    offset: np.ndarray
    logarithmic: bool

    def __call__(self, x: Array) -> Array:
        if self.logarithmic:
            return np.exp(np.minimum(x * self.gain, MOST_LOGARITHM) + self.offset)
        return x * self.gain + self.offset


@record("integer_network", "inputs rows sum_shift head link bits max_size")
@dataclass(frozen=True, eq=False)
class IntegerNetwork(Member):
    """The layers ``rows`` act on each row. Their sum, shifted right by ``sum_shift`` and saturated, goes to ``head``.

    The integers are held in float64, which is exact up to 2^53, and so for any set that fits in memory. The same code
    is then the ordinary ONNX export. ``max_size`` is what an export allows unless it is told otherwise.
    """

    inputs: tuple[Input, ...]
    rows: tuple[Layer, ...]
    sum_shift: int
    head: tuple[Layer, ...]
    link: Link
    bits: int
    max_size: int

    def pooled(self, view: View) -> Array:
        """Return the activations that the head reads."""
        x = levels_of(self.inputs, view.main.cells.values)
        for layer in self.rows:
            x = _activations(layer.accumulators(x), layer.shift)
        return _activations(view.main.sets.total(x), self.sum_shift)

    def integers(self, view: View) -> Array:
        """Return the last layer's accumulators."""
        x = self.pooled(view)
        for layer in self.head[:-1]:
            x = _activations(layer.accumulators(x), layer.shift)
        return self.head[-1].accumulators(x)

    def outputs(self, view: View) -> Array:
        return self.link(self.integers(view))


@record("float_twin", "inputs rows head link")
@dataclass(frozen=True, eq=False)
class FloatTwin(Member):
    """The same network with nothing rounded, for comparison. Each layer is a weight and a bias."""

    inputs: tuple[Input, ...]
    rows: tuple[Any, ...]
    head: tuple[Any, ...]
    link: Link

    def outputs(self, view: View) -> np.ndarray:
        x = scaled_of(self.inputs, view.main.cells.values)
        for weight, bias in self.rows:
            x = np.maximum(x @ weight.T + bias, 0)
        x = view.main.sets.total(x)
        for weight, bias in self.head:
            x = np.maximum(x, 0) @ weight.T + bias
        return self.link(x)


def _activations(accumulators: Array, shift: int) -> Array:
    return np.floor(np.clip(accumulators * 2.0**-shift, 0, TOP))
