"""Starts a narrow DeepSets from the features that a trained wide one leans on most.

From a random start, a network with barely enough features often never finds the last one. Its error then measures the
luck of training, and not its width.
"""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from setwise._learners.networks.batches import take
from setwise._learners.networks.member import Network
from setwise._learners.networks.module import Inputs, TableNetwork
from setwise._training.problem import Split

_MOST_ROWS = 30_000
# A new feature's mean, in deviations above ReLU's kink.
_LIFT = 2.0


def narrow_start(wide: Network, split: Split, width: int) -> dict[str, Tensor]:
    """Return ``wide``'s element layers, and after them, if ``width`` is less, a layer onto that many features.

    With G the second moment of the output's gradient in an element's features, and C their covariance, the leading
    eigenvectors of GC are the linear features whose loss would change the output most.
    """
    state = {name: torch.tensor(array) for name, array in wide.state.items() if name.startswith(("elements", "embed"))}
    if width >= wide.shape.hidden[-1]:
        return state
    with torch.enable_grad():
        features, slopes = _features_and_slopes(wide, split)
    centre = features.mean(0)
    centred = features - centre
    variances, axes = torch.linalg.eigh(centred.T @ centred)
    root = axes * variances.clamp(min=0).sqrt()
    pulls = slopes @ root
    pulls = pulls @ torch.linalg.eigh(pulls.T @ pulls)[1].flip(1)[:, :width]
    weight = pulls.T @ slopes
    values = centred @ weight.T
    # A maximum sees only a feature's high end, so the elements that matter are turned to that end.
    signs = torch.where((pulls.abs() * values).sum(0) < 0, -1.0, 1.0)
    spread = values.square().mean(0).sqrt()
    weight = weight * torch.where(spread > 0, signs / spread, 0)[:, None]
    layer = f"elements.{len(wide.shape.hidden)}"
    return state | {f"{layer}.weight": weight.float(), f"{layer}.bias": (_LIFT - weight @ centre).float()}


def _features_and_slopes(wide: Network, split: Split) -> tuple[Tensor, Tensor]:
    """Return some training rows' last features, and the gradient in them of a random mixture of the outputs."""
    source, random = split.problem.training.source, np.random.default_rng(split.seed)
    order = random.permutation(split.train)
    chosen = order[: np.searchsorted(np.cumsum(source.sizes[order]), _MOST_ROWS) + 1]
    inputs = Inputs.of(take(source, np.sort(chosen)), "cpu")
    module = TableNetwork.holding(wide.shape, wide.state)
    features = module.embedded(inputs).values
    for layer in module.elements:
        features = layer(features).relu()
    # What is left of the network takes the features as its rows.
    identity = nn.utils.skip_init(nn.Linear, features.shape[1], features.shape[1]).requires_grad_(False)
    nn.init.eye_(identity.weight)
    nn.init.zeros_(identity.bias)
    module.embeddings, module.elements = nn.ModuleList(), nn.ModuleList([identity])
    module.shape = replace(module.shape, n_features=features.shape[1])
    outputs = module(replace(inputs, batch=inputs.batch.with_values(features.requires_grad_())))
    mixture = torch.from_numpy(random.choice([-1.0, 1.0], outputs.shape)).to(outputs)
    return features.detach().double(), torch.autograd.grad(outputs, features, mixture)[0].double()
