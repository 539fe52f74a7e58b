"""DeepSets and a deep pair network beside torch-geometric: forward and backward, ragged, warm, with equal results.

python benchmarks/networks.py [--device cuda]
"""

import argparse

import numpy as np
import torch
from peers import edge_list, message_passing
from timing import in_turns, peak_bytes, ragged_sizes, two_thread_gain
from torch import nn

from setwise.nn import DeepSets, PairLayer, SetBatch

FEATURES = 16


def step(function, module):
    parameters = list(module.parameters())

    def work():
        out = function()
        return out.detach(), *torch.autograd.grad(out.square().mean(), parameters)

    return work


def deep_sets(batch, sizes):
    """Returns both steps, and the floating-point operations that ours really does in matrix products."""
    from torch_geometric.nn.aggr import DeepSetsAggregation

    network = DeepSets(FEATURES, 1, width=128, hidden=(128, 128), head=(128,), pooling="sum").to(batch.values.device)
    peer, index = DeepSetsAggregation(network.psi, network.rho), batch.index
    flops = 2 * len(index) * (2 * FEATURES * 128 + 3 * 128 * 128) + 2 * len(sizes) * 3 * 2 * 128 * 128
    return (
        step(lambda: network(batch), network),
        step(lambda: peer(batch.values, index, dim_size=len(sizes)), network),
        flops,
    )


def deep_pairs(batch, sizes):
    """The peer also applies the first layer to rows, and the last after the sum, which is its best form."""
    layer = PairLayer(FEATURES, 64, hidden=(64, 64), pooling="sum").to(batch.values.device)
    first, middle, last = layer.psi.layers
    messages, edges = message_passing(lambda hidden: middle(hidden).relu()), edge_list(sizes, batch.values.device)
    counts = batch.counts[batch.index]

    def peer():
        left, right = first.weight.chunk(2, 1)
        u, v = nn.functional.linear(batch.values, left, first.bias), nn.functional.linear(batch.values, right)
        return torch.addmm(counts * last.bias, messages(u, v, edges), last.weight.T)

    return step(lambda: layer(batch).values, layer), step(peer, layer), 2 * edges.shape[1] * 4 * 64 * 64


CASES = [
    ("DeepSets, 256 sets of 50", deep_sets, 50, 12_800, 1.3),
    ("DeepSets, 32 sets of 1,000", deep_sets, 1000, 32_000, 1.3),
    ("Deep pairs, N = 32", deep_pairs, 32, 4096, 3),
    ("Deep pairs, N = 256", deep_pairs, 256, 2048, 3),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    device = parser.parse_args().device
    square = torch.randn(2048, 2048, device=device)
    for name, build, size, rows, target in CASES:
        torch.manual_seed(0)
        sizes = ragged_sizes(size, rows if device == "cpu" else 16 * rows)
        batch = SetBatch(torch.randn(int(sizes.sum()), FEATURES, device=device), np.r_[0, sizes.cumsum()])
        ours, peer, flops = build(batch, sizes)
        for got, wanted in zip(ours(), peer(), strict=True):
            torch.testing.assert_close(got, wanted, rtol=0, atol=2e-3 * float(wanted.abs().max()))
        for threads in (1, 2) if device == "cpu" else (1,):
            torch.set_num_threads(threads)
            mine, theirs, product = in_turns([ours, peer, lambda: square @ square])
            rate = 2 * 2048**3 / product
            print(
                f"{name}, {threads} threads: {1e3 * mine:.2f} ms against {1e3 * theirs:.2f}, {theirs / mine:.2f} times "
                f"(target {target}); {flops / mine / rate:.0%} of the product rate of {rate / 1e9:.0f} GFLOP/s"
                + (" (target 75%)" if build is deep_sets else "")
            )
        memory = " against ".join(f"{peak_bytes(work, device) / 1e6:.0f}" for work in (ours, peer))
        print(
            f"  peak MB: {memory}"
            + (f"; two threads are {two_thread_gain(ours):.2f} times one (target 1.7)" if device == "cpu" else "")
        )


if __name__ == "__main__":
    main()
