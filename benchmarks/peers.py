"""Each peer's best form of the pair sums. Indices, padding and masks are built beforehand and are not timed.

A builder takes u, v, the output's gradient and the set sizes. It returns the work to time, forward and backward, and a
function that turns that work's result into (out, grad_u, grad_v) with one row an element.
"""

import numpy as np
import torch

from setwise.nn import pair_relu_sum


def with_gradients(function, inputs, gradient):
    def work():
        out = function(*inputs)
        return out.detach(), *torch.autograd.grad(out, inputs, gradient)

    return work


def edge_list(sizes, device):
    starts = np.cumsum(sizes) - sizes
    blocks = [start + np.indices((size, size)).reshape(2, -1)[::-1] for start, size in zip(starts, sizes, strict=True)]
    return torch.as_tensor(np.concatenate(blocks, 1), device=device)


def message_passing(after=lambda hidden: hidden):
    """Return a torch-geometric layer that sums after(relu(u_i + v_j)) over edges."""
    from torch_geometric.nn import MessagePassing

    class Pairs(MessagePassing):
        def forward(self, u, v, edges):
            return self.propagate(edges, u=u, v=v)

        def message(self, u_i, v_j):
            return after(torch.relu(u_i + v_j))

    return Pairs(aggr="sum")


def setwise(u, v, gradient, sizes):
    offsets = np.r_[0, np.cumsum(sizes)]
    return with_gradients(lambda u, v: pair_relu_sum(u, v, offsets), (u, v), gradient), tuple


def geometric(u, v, gradient, sizes):
    layer, edges = message_passing(), edge_list(sizes, u.device)
    return with_gradients(lambda u, v: layer(u, v, edges), (u, v), gradient), tuple


def compiled(u, v, gradient, sizes):
    real = torch.as_tensor(np.arange(sizes.max()) < sizes[:, None], device=u.device)

    def padded(rows, fill):
        return rows.new_full((*real.shape, rows.shape[1]), fill).index_put((real,), rows.detach())

    # Padding v with a very negative number masks for free. The backward pass is written out, because autograd under
    # torch.compile may store the mask of every pair.
    def both(u, v, g):
        pairs = u[:, :, None] + v[:, None]
        return pairs.relu().sum(2), g * (pairs > 0).to(g.dtype).sum(2), torch.where(pairs > 0, g[:, :, None], 0).sum(1)

    torch.compiler.reset()
    function, inputs = torch.compile(both, dynamic=False), (padded(u, 0), padded(v, -1e30), padded(gradient, 0))
    return lambda: function(*inputs), lambda parts: tuple(part[real] for part in parts)


def keops(u, v, gradient, sizes):
    from pykeops.torch import LazyTensor

    ends = torch.as_tensor(np.cumsum(sizes), dtype=torch.int32)
    spans = torch.stack([ends - torch.as_tensor(sizes, dtype=torch.int32), ends], 1)
    blocks = torch.arange(1, len(sizes) + 1, dtype=torch.int32)

    def function(u, v):
        pairs = (LazyTensor(u[:, None]) + LazyTensor(v[None])).relu()
        pairs.ranges = tuple(part.to(u.device) for part in (spans, blocks, spans) * 2)
        return pairs.sum(1)

    return with_gradients(function, (u, v), gradient), tuple


PAIR_SUMS = {"setwise": setwise, "torch-geometric": geometric, "torch.compile": compiled, "KeOps": keops}
