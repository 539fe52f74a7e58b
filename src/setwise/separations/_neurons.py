"""The two targets of the experiment in section 3.6, on sets drawn from ``[-3, 3]^dim``."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..errors import FitError, InputError
from ..symfunc._common import Result, array, real, whole, within
from ..symfunc._sampling import Seed, generator


@dataclass(frozen=True, eq=False)
class Neuron(Result):
    """The set function ``relu(outer · mean_n relu(inner [x_n, 1])²)``, with ``inner`` of shape ``(width, dim + 1)``."""

    inner: np.ndarray
    outer: np.ndarray

    def __call__(self, x: ArrayLike) -> np.ndarray:
        """Evaluate on sets of shape ``(..., elements, dim)``."""
        points = array("x", x, None, self.inner.shape[1] - 1, dtype=float)
        if not points.shape[-2]:
            raise InputError("An empty set is not a probability measure. Pass at least one element.")
        hidden = np.maximum(points @ self.inner[:, :-1].T + self.inner[:, -1], 0) ** 2
        return np.maximum(hidden.mean(axis=-2) @ self.outer, 0)


def planted_neuron(dim: int = 10, *, norm: float | None = None, seed: Seed = 0) -> Neuron:
    """Return one squared ReLU with weights ``±1 + N(0, 1/4)``, rescaled to ``norm`` if given, and outer weight 1/2.

    Examples:
        >>> planted_neuron(10)(np.ones((5, 3, 10))).shape
        (5,)
    """
    rng, size = generator(seed), whole("dim", dim) + 1
    weights = rng.choice([-1.0, 1.0], (1, size)) + rng.normal(0, 0.5, (1, size))
    if norm is not None:
        weights *= real("norm", norm, 0, strict=True) / np.linalg.norm(weights)
    return Neuron(weights, np.array([0.5]))


def smooth_neuron(dim: int = 10, *, width: int = 100, seed: Seed = 0) -> Neuron:
    """Return a neuron whose weights follow a network's initial law, uniform on ``±1 / √fan_in``.

    It is redrawn until it is positive on 30 to 90% of sets of four. Copy the normalised rows of ``inner`` into the
    frozen layer of an S2 network to let that network represent it exactly.

    Examples:
        >>> smooth_neuron(10)(np.ones((5, 3, 10))).shape
        (5,)
    """
    rng, dim, width = generator(seed), whole("dim", dim), whole("width", width, 2)
    within(dim * width, 10**6, "weights", "Use a smaller width.")
    sets = rng.uniform(-3, 3, (500, 4, dim))
    for _ in range(1000):
        neuron = Neuron(rng.uniform(-1, 1, (width, dim + 1)) / (dim + 1) ** 0.5, rng.uniform(-1, 1, width) / width**0.5)
        if 0.3 <= (neuron(sets) > 0).mean() <= 0.9:
            return neuron
    raise FitError("None of 1,000 neurons was positive on 30 to 90% of the sets. Try another seed or width.")
