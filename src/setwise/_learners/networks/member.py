"""`Network`: a trained network as arrays."""

from dataclasses import dataclass, field

import numpy as np

from setwise._arrays import Array
from setwise._arrays.operations import is_traced
from setwise._columns.view import View
from setwise._learners.learner import Member
from setwise._learners.networks.architecture import Architecture
from setwise._learners.networks.forward import Forward
from setwise._records import record
from setwise._tasks.losses import MOST_LOGARITHM


@record("network", "shape state weight bias spread bits steps logarithmic")
@dataclass(frozen=True, eq=False)
class Network(Member):
    """A trained `TableNetwork` as arrays. Its outputs are ``additive @ weight + bias + spread * network``.

    The first two terms are a ridge fit on the additive statistics, which the network only has to correct.
    If it is ``logarithmic``, the outputs are the exponential of all that.
    With ``bits``, each matrix named in ``steps`` holds whole multiples of that power of two, of at most that many bits.
    """

    shape: Architecture
    state: dict[str, np.ndarray]
    weight: np.ndarray
    bias: np.ndarray
    spread: np.ndarray
    bits: int | None = None
    steps: dict[str, float] = field(default_factory=dict)
    logarithmic: bool = False

    def offset(self, sums: Array) -> Array:
        return sums @ self.weight + self.bias if self.weight.any() else self.bias

    def outputs(self, view: View) -> Array:
        if not is_traced(view.main.sets.index):
            self.shape.check_sizes(np.diff(view.main.sets.offsets))
        return self.finished(Forward(self, view).outputs(), view.scales.sums(view.summary))

    def finished(self, outputs: Array, sums: Array) -> Array:
        """Return the task's outputs, given the network's own and the standardised additive statistics."""
        outputs = outputs * self.spread + self.offset(sums)
        return np.exp(np.minimum(outputs, self.bias + MOST_LOGARITHM)) if self.logarithmic else outputs
