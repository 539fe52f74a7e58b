"""Values that carry their gradient and Laplacian forward, with the few methods of a tensor that the ansätze use.

One piece of code then gives a wavefunction's value from a tensor and its kinetic energy from a `Jet`.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Field = Any  # A Tensor or a Jet.


class Jet:
    """A ``value``, its ``gradient`` with one leading axis of directions, and its ``laplacian`` over those directions.

    Axes count from the end, and an index starts with an ellipsis, so that both mean the same on all three parts.
    """

    __slots__ = ("gradient", "laplacian", "value")

    def __init__(self, value: Tensor, gradient: Tensor, laplacian: Tensor) -> None:
        self.value, self.gradient, self.laplacian = value, gradient, laplacian

    @classmethod
    def variable(cls, value: Tensor, directions: Tensor) -> "Jet":
        """Start from coordinates of shape (walkers, rows, dim) and ``directions`` of shape (count, rows or 1, dim)."""
        return cls(value, directions[:, None].expand(-1, *value.shape), torch.zeros_like(value))

    def linear(self, function: Callable[[Tensor], Tensor]) -> "Jet":
        return Jet(function(self.value), function(self.gradient), function(self.laplacian))

    def _chain(self, value: Tensor, slope: Tensor, curvature: Tensor) -> "Jet":
        laplacian = torch.addcmul(slope * self.laplacian, curvature, dot(self.gradient, self.gradient))
        return Jet(value, slope * self.gradient, laplacian)

    def __getitem__(self, key: Any) -> "Jet":
        return self.linear(lambda part: part[key])

    def __matmul__(self, matrix: Tensor) -> "Jet":
        return self.linear(lambda part: part @ matrix)

    def __add__(self, other: Field) -> "Jet":
        if isinstance(other, Jet):
            return Jet(self.value + other.value, self.gradient + other.gradient, self.laplacian + other.laplacian)
        value = self.value + other
        return Jet(value, self.gradient.expand(-1, *value.shape), self.laplacian.expand(value.shape))

    def __mul__(self, other: Field) -> "Jet":
        if not isinstance(other, Jet):
            return self.linear(lambda part: part * other)
        laplacian = self.value * other.laplacian + other.value * self.laplacian
        return Jet(
            self.value * other.value,
            torch.addcmul(self.value * other.gradient, other.value, self.gradient),
            laplacian.add_(dot(self.gradient, other.gradient), alpha=2),
        )

    def __sub__(self, other: Field) -> "Jet":
        return self + other * -1

    def __truediv__(self, other: "Jet") -> "Jet":
        inverse = other.value.reciprocal()
        return self * other._chain(inverse, -inverse.square(), 2 * inverse**3)

    def square(self) -> "Jet":
        return self._chain(self.value.square(), 2 * self.value, self.value.new_full((), 2))

    def sqrt(self) -> "Jet":
        root = self.value.sqrt()
        return self._chain(root, 0.5 / root, -0.25 / (root * self.value))

    def exp(self) -> "Jet":
        value = self.value.exp()
        return self._chain(value, value, value)

    def log(self) -> "Jet":
        inverse = self.value.reciprocal()
        return self._chain(self.value.log(), inverse, -inverse.square())

    def cos(self) -> "Jet":
        value = self.value.cos()
        return self._chain(value, -self.value.sin(), -value)

    def sin(self) -> "Jet":
        value = self.value.sin()
        return self._chain(value, self.value.cos(), -value)


def dot(first: Tensor, second: Tensor) -> Tensor:
    """Sum the products of two gradients over their directions, without conjugating and without a large temporary."""
    total = first[0] * second[0]
    for left, right in zip(first[1:], second[1:], strict=True):
        total = total.addcmul_(left, right)
    return total


def linear(field: Field, function: Callable[[Tensor], Tensor]) -> Field:
    """Apply a linear map that acts on trailing axes to a tensor or a jet."""
    return field.linear(function) if isinstance(field, Jet) else function(field)


def value_of(field: Field) -> Tensor:
    return field.value if isinstance(field, Jet) else field


def join(fields: Sequence[Field], axis: int = -1) -> Field:
    """Concatenate tensors, or jets."""
    if len(fields) == 1:
        return fields[0]
    if not isinstance(fields[0], Jet):
        return torch.cat(list(fields), axis)
    return Jet(*(torch.cat([getattr(f, part) for f in fields], axis) for part in ("value", "gradient", "laplacian")))


def total(field: Field) -> Field:
    """Sum over a short last axis. A matrix product is several times as fast as ``sum`` there."""
    value = value_of(field)
    return field @ value.new_ones(value.shape[-1])


def squared_norm(vectors: Field) -> Field:
    return total(vectors.square())


def as_complex(field: Field) -> Field:
    """Read the halves of the last axis as real and imaginary parts."""
    return linear(field, lambda part: torch.complex(*part.chunk(2, -1)))
