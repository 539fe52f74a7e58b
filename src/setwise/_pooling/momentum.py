"""Messages between particles, gated by their angular distance, relative transverse momentum and pair mass.

A particle's *kinematics* are eight numbers: its rapidity, its azimuth, the logarithm of its transverse momentum, its
energy, its squared mass over its energy, and the three components of its velocity.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise._pooling.messages import Filter
from setwise._pooling.momentum_kernels import gated_sums
from setwise._pooling.pair_terms import pair_features

_NOTHING = np.empty((0, 0), np.float32)


def momentum_sum(kinematics: Tensor, messages: Tensor, gate: Tensor, offsets: np.ndarray) -> Tensor:
    """Return the sum over j in i's set of ``messages[j] * relu(pair_features(i, j) @ gate[:3] + gate[3])``."""
    return _FILTER.sum(kinematics, messages, gate, offsets)


def _message(parameters: Sequence[Tensor], first: Tensor, second: Tensor) -> Tensor:
    (gate,) = parameters
    width = gate.shape[1]
    return second[:, :width] * (pair_features(first[:, width:], second[:, width:], torch) @ gate[:3] + gate[3]).relu()


def _forward(kinematics: Any, messages: Any, gate: Any, offsets: Any, sums: Any) -> None:
    gated_sums(kinematics, gate, offsets, messages, sums, _NOTHING, _NOTHING)


def _backward(
    kinematics: Any, messages: Any, gate: Any, offsets: Any, grad: Any, of_messages: Any, of_gate: Any
) -> None:
    """The gates are symmetric in the two particles, so the gradient travels back as a message does."""
    gated_sums(kinematics, gate, offsets, grad, of_messages, messages, of_gate)


_FILTER = Filter(_message, lambda kinematics: kinematics, _forward, _backward)
plain = _FILTER.plain
