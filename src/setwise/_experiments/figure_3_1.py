"""Figure 3.1 of the thesis: S1, S2 and S3 networks trained on planted neurons."""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor

from setwise import separations
from setwise._experiments._experiment import (
    Check,
    Experiment,
    Row,
    Tables,
    at_least,
    at_most,
    column,
    where,
)
from setwise._render.figures import new_figure, series_style
from setwise.nn import MeasureNetwork, SetBatch

_DIM, _TRAIN_SETS, _TRAIN_SIZE = 10, 100, 4
_SIZES = (2, 4, 8, 16, 32, 64)
_KINDS = ("S1", "S2", "S3")
_TARGETS = ("neuron", "smooth neuron")


def _batch(sets: np.ndarray) -> SetBatch:
    return SetBatch.from_list(torch.tensor(sets, dtype=torch.float32))


def _network(kind: str, m: int, shared: np.ndarray | None, seed: int) -> MeasureNetwork:
    widths = {"S1": (m, m), "S2": (10 * m, m), "S3": (10 * m, 10 * m)}[kind]
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = MeasureNetwork(_DIM, 1, kind=kind, widths=widths)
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


def _train(network: MeasureNetwork, sets: np.ndarray, y: np.ndarray, steps: int, rate: float) -> float:
    """Fit by Adam, and return the squared error on the training sets."""
    forward, target = _forward(network, _batch(sets)), torch.tensor(y, dtype=torch.float32)[:, None]
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        (forward() - target).square().mean().backward()
        optimiser.step()
    return _error(network, sets, y)


@torch.no_grad()
def _error(network: MeasureNetwork, sets: np.ndarray, y: np.ndarray) -> float:
    blocks = np.array_split(sets, 1 + sets[..., 0].size // 256)  # Small enough to stay in the cache.
    features = torch.cat([network.features(_batch(block)) for block in blocks])
    return float(np.mean(((torch.relu(features @ network.w2.T) @ network.w3[0]).numpy() - y) ** 2))


def _run(target: str, m: int, quick: bool, rng: np.random.Generator) -> Iterator[Row]:
    smooth = target == "smooth neuron"
    neuron = (
        separations.smooth_neuron(_DIM, width=m, seed=rng) if smooth else separations.planted_neuron(_DIM, seed=rng)
    )
    train = rng.uniform(-3, 3, (_TRAIN_SETS, _TRAIN_SIZE, _DIM))
    tests = [rng.uniform(-3, 3, ((800 if quick else 4000) // min(size, 16), size, _DIM)) for size in _SIZES]
    variance = neuron(rng.uniform(-3, 3, (2000, _TRAIN_SIZE, _DIM))).var()
    for kind in _KINDS:
        network = _network(kind, m, neuron.inner if smooth else None, int(rng.integers(2**32)))
        # A step of Adam moves a neuron of S2 by the rate times all 10 m features. A higher rate kills its ReLUs.
        rate = 0.05 / m if kind == "S2" else 0.003
        fitted = _train(network, train, neuron(train), 200 if quick else 1500, rate) / variance
        for size, sets in zip(_SIZES, tests, strict=True):
            error = _error(network, sets, neuron(sets)) / variance
            yield {"network": kind, "test_size": size, "train_error": fitted, "test_error": error}


def measure(quick: bool, seed: int) -> Tables:
    runs = [
        {"target": target, "m": m, "run": run} | row
        for m, target, run in product((100, 200), _TARGETS, range(2 if quick else 5))
        for row in _run(target, m, quick, np.random.default_rng([seed, m, _TARGETS.index(target), run]))
    ]
    medians = [
        {"target": target, "m": m, "test_size": size}
        | {
            kind: np.median(column(runs, "test_error", target=target, m=m, test_size=size, network=kind))
            for kind in _KINDS
        }
        for target, m, size in product(_TARGETS, (100, 200), (_TRAIN_SIZE, _SIZES[-1]))
    ]
    return {"runs": runs, "medians": medians}


def check(tables: Tables) -> list[Check]:
    neuron = where(tables["medians"], target="neuron")
    smooth = where(tables["medians"], target="smooth neuron", test_size=_TRAIN_SIZE)
    runs = where(tables["runs"], test_size=_TRAIN_SIZE)
    groups = [
        where(runs, target=target, m=m, network=kind) for target, m, kind in product(_TARGETS, (100, 200), _KINDS)
    ]
    ratios = [column(group, "train_error") / column(group, "test_error") for group in groups]
    return [
        at_most(
            "Training works: the largest median of training over test error",
            [np.median(ratio) for ratio in ratios],
            0.5,
        ),
        at_most(
            "Neuron: the error of S1 over the better of S2 and S3", [r["S1"] / min(r["S2"], r["S3"]) for r in neuron], 1
        ),
        at_least(
            "Smooth neuron, N = 4: the error of S3 over the worse of S1 and S2",
            [r["S3"] / max(r["S1"], r["S2"]) for r in smooth],
            1,
        ),
        at_most(
            "Smooth neuron, N = 4: S1 and S2 are alike, by this factor",
            [max(r["S1"] / r["S2"], r["S2"] / r["S1"]) for r in smooth],
            3,
        ),
    ]


def draw(tables: Tables) -> Figure:
    figure, axes = new_figure(4, width=2.8)
    for axis, (m, target) in zip(axes, product((100, 200), _TARGETS), strict=True):
        for index, kind in enumerate(_KINDS):
            errors = column(tables["runs"], "test_error", target=target, m=m, network=kind).reshape(-1, len(_SIZES))
            style = series_style(index)
            axis.loglog(_SIZES, np.median(errors, axis=0), label=kind, **style)
            axis.fill_between(_SIZES, errors.min(axis=0), errors.max(axis=0), color=style["color"], alpha=0.1, lw=0)
        axis.set(xlabel="test set size N", title=f"{target}, m = {m}")
        axis.set_xticks(_SIZES, map(str, _SIZES))
        axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axes[0].set(ylabel="squared error / variance at N = 4")
    axes[0].legend()
    return figure


EXPERIMENT = Experiment(
    title="Zweig, Figure 3.1: planted neurons",
    claim="Trained on sets of four, S1 learns a planted neuron that S2 and S3 cannot, though their frozen layers are "
    "ten times as wide. On a smooth neuron that S2 can represent, S1 and S2 are alike and S3 is worse.",
    method="Each run draws its own neuron, networks and 100 training sets in [-3, 3]^10; there are 5 runs (quick: 2). "
    "Adam takes 1,500 steps (quick: 200) in place of 5,000, at rate 0.003, or 0.05 / m for S2. There is no penalty, as "
    "the thesis gives no weight for it. The order of S2 and S3 on the first neuron changes with the test size, and is "
    "not checked.",
    measure=measure,
    check=check,
    draw=draw,
    caption="Lines are medians over the runs, and bands span all of them.",
    shown={"medians": "Median squared error on fresh sets, over the target's variance at N = 4."},
)
