"""A multilayer perceptron in NumPy, trained by AdamW with dropout, of which an average over the steps is kept."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from setwise._arrays import Array

_RATE, _DECAY, _DROPOUT, _LONGEST_GRADIENT = 2e-3, 0.05, 0.15, 2.0
_FAST, _SLOW = 0.9, 0.999  # What Adam keeps of the gradient's mean, and of its square's.


def forward(layers: Sequence[np.ndarray], x: Array) -> Array:
    """``layers`` holds each layer's weight and then its bias. Hidden layers apply SiLU."""
    for weight, bias in zip(layers[:-2:2], layers[1:-2:2], strict=True):
        x = x @ weight + bias
        x = x * _gate(x)
    return x @ layers[-2] + layers[-1]


def _gate(x: Array) -> Array:
    return 1 / (1 + np.exp(-np.clip(x, -30, 30)))


class Perceptron:
    """Its output starts as zero. All parameters are views of one flat array."""

    def __init__(self, widths: Sequence[int], random: np.random.Generator) -> None:
        self._shapes = [shape for before, after in pairwise(widths) for shape in ((before, after), (after,))]
        size = sum(int(np.prod(shape)) for shape in self._shapes)
        self._flat, self._average, self.gradient, self._mean, self._square = np.zeros((5, size), np.float32)
        self.layers, self._gradients = self._views(self._flat), self._views(self.gradient)
        for weight in self.layers[:-2:2]:
            weight[:] = random.uniform(-1, 1, weight.shape) / len(weight) ** 0.5
        self._random, self._step = random, 0
        self._inputs: list[np.ndarray] = []
        self._slopes: list[np.ndarray] = []

    def forward(self, x: np.ndarray) -> np.ndarray:
        """Return a batch's outputs under dropout, and keep what `learn` needs."""
        self._inputs, self._slopes = [x], []
        for weight, bias in zip(self.layers[:-2:2], self.layers[1:-2:2], strict=True):
            sums = x @ weight + bias
            gate, kept = _gate(sums), self._dropout(sums.shape) if not self._slopes else 1
            x = sums * gate * kept
            self._inputs.append(x)
            self._slopes.append(gate * (1 + sums * (1 - gate)) * kept)
        return x @ self.layers[-2] + self.layers[-1]

    def learn(self, slopes: np.ndarray) -> None:
        """Take a step, given the loss's gradient in the outputs of the last `forward`."""
        back = slopes.astype(np.float32)
        for depth in reversed(range(len(self._inputs))):
            np.matmul(self._inputs[depth].T, back, out=self._gradients[2 * depth])
            self._gradients[2 * depth + 1][:] = back.sum(0)
            if depth:
                back = back @ self.layers[2 * depth].T * self._slopes[depth - 1]
        self._step += 1
        gradient = self.gradient * min(_LONGEST_GRADIENT / (float(np.linalg.norm(self.gradient)) + 1e-12), 1)
        self._mean += (1 - _FAST) * (gradient - self._mean)
        self._square += (1 - _SLOW) * (gradient**2 - self._square)
        rate = _RATE * (1 - _SLOW**self._step) ** 0.5 / (1 - _FAST**self._step)
        self._flat *= 1 - _RATE * _DECAY
        self._flat -= rate * self._mean / (np.sqrt(self._square) + 1e-8)
        self._average += 4 / (self._step + 3) * (self._flat - self._average)

    def averaged(self) -> tuple[np.ndarray, ...]:
        """Return the layers averaged over the steps so far, with most weight on the last quarter."""
        return tuple(layer.copy() for layer in self._views(self._average))

    def _dropout(self, shape: tuple[int, ...]) -> np.ndarray:
        return (self._random.random(shape, np.float32) >= _DROPOUT) / np.float32(1 - _DROPOUT)

    def _views(self, flat: np.ndarray) -> list[np.ndarray]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes])
        return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), self._shapes, strict=True)]
