"""A stack of linear layers with ReLUs between them, run forward and backward on one tile by one thread."""

from collections.abc import Sequence

import torch
from torch import Tensor

from setwise._pooling import dense_kernels
from setwise._pooling.dispatch import as_array

Layer = tuple[Tensor, Tensor]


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
    """One thread's view of the layers, with its own running gradients."""

    def __init__(self, parameters: Sequence[Tensor], *, gradients: bool = False) -> None:
        self.weights = [weight.detach() for weight in parameters[::2]]
        self.biases = [as_array(bias)[None] for bias in parameters[1::2]]
        self.gradients = [parameter.new_zeros(parameter.shape) for parameter in parameters] if gradients else []
        self.bias_gradients = [gradient.numpy()[None] for gradient in self.gradients[1::2]]

    def forward(self, tile: Tensor) -> list[Tensor]:
        """Return the tile and each layer's output. The last still lacks its bias and ReLU."""
        outputs = [tile]
        for depth, weight in enumerate(self.weights):
            if depth:
                dense_kernels.bias_relu(outputs[-1].numpy(), self.biases[depth - 1])
            outputs.append(torch.nn.functional.linear(outputs[-1], weight))
        return outputs

    def backward(self, outputs: Sequence[Tensor], gradient: Tensor) -> Tensor:
        """Take the gradient at the last layer's product down to the first layer's, adding to the running gradients."""
        for depth in reversed(range(len(self.weights))):
            self.gradients[2 * depth].addmm_(gradient.T, outputs[depth])
            if depth:
                gradient = torch.mm(gradient, self.weights[depth])
                dense_kernels.mask_gradient(gradient.numpy(), outputs[depth].numpy(), self.bias_gradients[depth - 1])
        return gradient


def summed_gradients(stacks: Sequence[Stack]) -> list[Tensor]:
    """Add up the threads' gradients, in a fixed order."""
    for stack in stacks[1:]:
        torch._foreach_add_(stacks[0].gradients, stack.gradients)
    return stacks[0].gradients
