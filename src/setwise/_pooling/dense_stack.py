"""A stack of linear layers with ReLUs between them, run forward and backward on one tile by one thread."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from setwise._pooling import dense_kernels, dense_products
from setwise._pooling.dispatch import as_array

Layer = tuple[Tensor, Tensor]

_NO_MASK = np.empty((0, 0), np.float32)


def relu_stack(values: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    """The plain form: a ReLU after each layer. ``parameters`` alternates weights and biases."""
    for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
        values = torch.relu(torch.nn.functional.linear(values, weight, bias))
    return values


def pad_to_lanes(values: Tensor) -> Tensor:
    """Add zero columns until the width suits the kernels."""
    spare = -values.shape[-1] % dense_kernels.LANES
    return torch.nn.functional.pad(values, (0, spare)) if spare else values


def padded_parameters(layers: Sequence[Layer], in_features: int) -> list[Tensor]:
    """Return weights and biases in turn, with dead neurons added until every width suits the kernels."""
    parameters = []
    for weight, bias in layers:
        bias = pad_to_lanes(bias)
        if weight.shape != (len(bias), in_features):
            weight = torch.nn.functional.pad(weight, (0, in_features - weight.shape[1], 0, len(bias) - len(weight)))
        parameters += [weight, bias]
        in_features = len(bias)
    return parameters


class Stack:
    """The layers as arrays, which threads share."""

    def __init__(self, parameters: Sequence[Tensor]) -> None:
        self.weights = [as_array(weight) for weight in parameters[::2]]
        self.transposed = [np.ascontiguousarray(weight.T) for weight in self.weights]
        self.biases = [as_array(bias)[None] for bias in parameters[1::2]]

    def forward(self, tile: np.ndarray) -> list[np.ndarray]:
        """Return the tile and each layer's output."""
        outputs = [tile]
        for transposed, bias in zip(self.transposed, self.biases, strict=True):
            outputs.append(dense_products.layer(outputs[-1], transposed, bias))
        return outputs


class Gradients:
    """One thread's running gradients of a `Stack`, transposed like its weights."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.arrays = [
            np.zeros_like(array) for pair in zip(stack.transposed, stack.biases, strict=True) for array in pair
        ]

    def backward(self, outputs: Sequence[np.ndarray], grad: np.ndarray) -> np.ndarray:
        """Take the gradient from before the last ReLU to before the first, adding to the running gradients."""
        for depth in reversed(range(len(self.stack.weights))):
            dense_products.add_parameter_gradients(outputs[depth], grad, *self.arrays[2 * depth : 2 * depth + 2])
            if depth:
                grad = dense_products.input_gradient(grad, self.stack.weights[depth], outputs[depth])
        return grad


def unmasked_product(grad: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return grad @ weight, for a weight whose width suits the kernels."""
    return dense_products.input_gradient(grad, weight, _NO_MASK)


def summed_gradients(threads: Sequence[Gradients]) -> list[Tensor]:
    """Add up the threads' gradients in a fixed order, and shape them like the parameters."""
    totals = [sum(rest, first) for first, *rest in zip(*(thread.arrays for thread in threads), strict=True)]
    return [torch.from_numpy(total[0] if place % 2 else total.T) for place, total in enumerate(totals)]
