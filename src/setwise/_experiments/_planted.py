"""The training and testing of section 3.6: S1, S2 and S3 networks on a planted neuron."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from setwise import separations
from setwise._experiments._experiment import Row, column
from setwise._render.figures import series_style
from setwise.nn import MeasureNetwork, SetBatch

DIM, TRAIN_SIZE, SIZES = 10, 4, (2, 4, 8, 16, 32, 64)
KINDS = ("S1", "S2", "S3")
PREDICTORS = (*KINDS, "constant")
_TRAIN_SETS = 100
# The thesis's training. A quick run takes fewer and larger steps.
_STEPS, _RATE = 5000, 0.0005
Law = Callable[[np.random.Generator, int, int], np.ndarray]


def independent(rng: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Return sets of independent elements, uniform on the cube."""
    return rng.uniform(-3, 3, (count, size, DIM))


def _batch(sets: np.ndarray) -> SetBatch:
    return SetBatch.from_list(torch.tensor(sets, dtype=torch.float32))


def _network(kind: str, m: int, shared: np.ndarray | None, seed: int) -> MeasureNetwork:
    widths = {"S1": (m, m), "S2": (10 * m, m), "S3": (10 * m, 10 * m)}[kind]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = MeasureNetwork(DIM, 1, kind=kind, widths=widths)
    if shared is not None and kind != "S1":
        network.w1[: len(shared)] = torch.tensor(shared / np.linalg.norm(shared, axis=1, keepdims=True))
    return network


def _forward(network: MeasureNetwork, batch: SetBatch) -> Callable[[], Tensor]:
    """Return the network's output on one batch, with the frozen layers computed once."""
    if network.kind == "S1":
        return lambda: network(batch)
    first = network.features(batch)
    if network.kind == "S2":
        return lambda: torch.relu(first @ network.w2.T) @ network.w3.T
    second = torch.relu(first @ network.w2.T)
    return lambda: second @ network.w3.T


def _train(network: MeasureNetwork, sets: np.ndarray, y: np.ndarray, steps: int, rate: float, penalty: float) -> float:
    """Fit by Adam, and return the squared error on the training sets."""
    forward, target = _forward(network, _batch(sets)), torch.tensor(y, dtype=torch.float32)[:, None]
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        loss = (forward() - target).square().mean()
        (loss + penalty * network.path_norm() if penalty else loss).backward()
        optimiser.step()
    return _error(network, sets, y)


@torch.no_grad()
def _error(network: MeasureNetwork, sets: np.ndarray, y: np.ndarray) -> float:
    blocks = np.array_split(sets, 1 + sets[..., 0].size // 256)  # Small enough to stay in the cache.
    features = torch.cat([network.features(_batch(block)) for block in blocks])
    return float(np.mean(((torch.relu(features @ network.w2.T) @ network.w3[0]).numpy() - y) ** 2))


def run(
    neuron: separations.Neuron,
    m: int,
    quick: bool,
    rng: np.random.Generator,
    *,
    penalty: float = 0,
    law: Law = independent,
) -> Iterator[Row]:
    """Train each kind of network, and test it at each size. Errors are over the target's variance at the training size.

    A neuron with several rows shares them with the frozen layers. The constant is the mean of the training targets.
    """
    seeds = rng.integers(2**32, size=len(KINDS)).tolist()
    train, fresh = law(rng, _TRAIN_SETS, TRAIN_SIZE), law(rng, 2000, TRAIN_SIZE)
    tests = [law(rng, (800 if quick else 2400) // min(size, 16), size) for size in SIZES]
    y, truths, variance = neuron(train), [neuron(sets) for sets in tests], neuron(fresh).var()
    errors = {"constant": [y.var(), *(np.mean((truth - y.mean()) ** 2) for truth in truths)]}
    for kind, seed in zip(KINDS, seeds, strict=True):
        network = _network(kind, m, neuron.inner if len(neuron.inner) > 1 else None, seed)
        # A step of Adam moves a neuron of S2 by the rate times all 10 m features. A higher rate kills its ReLUs.
        rate = 0.05 / m if kind == "S2" else 0.003
        # S3's steps cost little, and a penalty needs them all to undo its random start.
        steps = _STEPS if kind == "S3" and penalty else 200
        if not quick:
            steps, rate = _STEPS, _RATE
        errors[kind] = [_train(network, train, y, steps, rate, penalty)]
        errors[kind] += [_error(network, sets, truth) for sets, truth in zip(tests, truths, strict=True)]
    for name, (fitted, *tested) in errors.items():
        for size, error in zip(SIZES, tested, strict=True):
            yield {"network": name, "test_size": size, "train_error": fitted / variance, "test_error": error / variance}


def medians(rows: list[Row], **wanted: Any) -> Row:
    """Return ``wanted``, with each predictor's median test error over the runs that match it."""
    return wanted | {name: np.median(column(rows, "test_error", network=name, **wanted)) for name in PREDICTORS}


def draw_errors(axis: Any, rows: list[Row], title: str, **wanted: Any) -> None:
    """Plot each predictor's test error against the set size: the median, in a band that spans the runs."""
    for index, name in enumerate(PREDICTORS):
        errors, style = column(rows, "test_error", network=name, **wanted).reshape(-1, len(SIZES)), series_style(index)
        axis.loglog(SIZES, np.median(errors, axis=0), label=name, **style)
        axis.fill_between(SIZES, errors.min(axis=0), errors.max(axis=0), color=style["color"], alpha=0.1, lw=0)
    axis.set(xlabel="test set size N")
    axis.set_title(title, fontsize="medium")
    axis.set_xticks(SIZES, map(str, SIZES))
    axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
