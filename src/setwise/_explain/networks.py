"""Traces a network's outputs back through its head and its pooling to the rows.

The head's gradient is averaged on the way from the typical training set's inputs to the set's own. A sum or a mean is
then the rows' to share exactly. A maximum is shared by all the rows that come near it, so that none hides another.
"""

import numpy as np

from setwise._arrays import Segments, scatter
from setwise._columns.view import View
from setwise._explain.removals import Value
from setwise._learners.networks.forward import Forward, counts
from setwise._learners.networks.member import Network

_STEPS = 8


def head_inputs(member: Network, view: View) -> np.ndarray:
    """Return the standardised pooled features and statistics of each set."""
    net = Forward(member, view)
    return _standardised(member, _pooled(net, net.row_features()), view)


def traced_network(member: Network, view: View, slopes: np.ndarray) -> tuple[dict[int, np.ndarray], Value | None]:
    """Return the effects of rows through the pooled features, and the part of the outputs that statistics carry."""
    net, shape = Forward(member, view), member.shape
    if member.logarithmic:
        rise = np.log(np.maximum(member.outputs(view), 1e-300)) - member.bias
        slopes = slopes * (np.exp(member.bias) * np.expm1(rise + 1e-12) / (rise + 1e-12))[:, None]
    features = net.row_features()
    pooled = _pooled(net, features)
    gradients = _head_gradients(
        member, _standardised(member, pooled, view), (slopes * member.spread).astype(np.float32)
    )
    on_pooled, on_context = np.split(gradients, [pooled.shape[1]], 2)
    cuts = np.cumsum([width for width, _ in shape.pooled_blocks])[:-1]
    parts = on_pooled * member.state["gain"], pooled, member.state["shift"]
    blocks = zip(*(np.split(each, cuts, -1) for each in parts), strict=True)
    typical_sizes = [shape.typical_size, *(size for _, _, size in shape.branches)]
    rows = {}
    for table, own in features.items():
        pooling = {kind: next(blocks) for kind in shape.pooling}
        rows[table] = _through_pooling(own, view.tables[table].sets, pooling, typical_sizes[table])
    on_sums = slopes @ member.weight.T

    def rest(part: View, owners: np.ndarray) -> np.ndarray:
        found = np.einsum("sqc,sc->sq", on_context[owners], part.context[:, : shape.n_context])
        if on_sums.any():
            found = found + np.einsum("sqc,sc->sq", on_sums[owners], part.scales.sums(part.summary))
        return found

    # A head that sees only the size has nothing there to tell rows apart by.
    return rows, rest if shape.n_context > 1 or member.weight.any() else None


def _pooled(net: Forward, features: dict[int, np.ndarray]) -> np.ndarray:
    blocks = zip(net.pooled(features), net.shape.pooled_blocks, strict=True)
    return np.hstack([block / divisor for block, (_, divisor) in blocks])


def _standardised(member: Network, pooled: np.ndarray, view: View) -> np.ndarray:
    standard = (pooled - member.state["shift"]) * member.state["gain"]
    return np.hstack([standard, view.context[:, : member.shape.n_context]])


def _head_gradients(member: Network, features: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return the mean gradients of ``asked @ outputs``, of shape (sets, questions, features)."""
    state, names = member.state, [f"head.{depth + 1}" for depth in range(len(member.shape.head))]
    ahead, total = features @ state["head.0.weight"].T, np.float32(0)
    for step in range(_STEPS):
        hidden, active, back = ahead * (step + 0.5) / _STEPS + state["head.0.bias"], [], asked
        for name in names:
            active.append(hidden > 0)
            hidden = np.maximum(hidden, 0) @ state[f"{name}.weight"].T + state[f"{name}.bias"]
        for name, mask in zip(names[::-1], active[::-1], strict=True):
            back = (back @ state[f"{name}.weight"]) * mask[:, None]
        total = total + back / _STEPS
    return total @ state["head.0.weight"] + asked @ state["skip.weight"]


def _through_pooling(
    features: np.ndarray, sets: Segments, blocks: dict[str, tuple[np.ndarray, ...]], typical_size: float
) -> np.ndarray:
    """``blocks`` holds each pooling's gradients, its results, and those of the typical training set."""
    weights, share = sets.weights.astype(np.float32), 1 / counts(sets)

    def total(rows: np.ndarray) -> np.ndarray:
        return scatter(rows * weights, sets.index, sets.count)

    def product(rows: np.ndarray, pulls: np.ndarray) -> np.ndarray:
        return np.column_stack([np.einsum("rc,rc->r", rows, sets.spread(each)) for each in pulls.swapaxes(0, 1)])

    linear = np.zeros_like(next(iter(blocks.values()))[0])
    even, found = linear[:, :, 0].copy(), linear[sets.index, :, 0]
    if "sum" in blocks:
        linear += blocks["sum"][0] / typical_size
    if "mean" in blocks:
        pulls, _, typical = blocks["mean"]
        linear += pulls * share[:, :, None]
        even -= pulls @ typical * share
    if "max" in blocks:
        pulls, peak, typical = blocks["max"]
        mean = total(features) * share
        lead = np.where(peak - mean > 1e-5 * peak, peak - mean, 0)
        nearness = np.maximum(features - sets.spread(mean), 0) / sets.spread(np.where(lead > 0, lead, np.inf))
        # A row halfway from its set's mean to the maximum has an eighth of the claim of a row at the maximum.
        claims = nearness * nearness * nearness
        found += product(claims, pulls * (lead / np.maximum(total(claims), 1e-30))[:, None])
        even += (pulls * (peak - lead - typical)[:, None]).sum(2) * share
    return (found + product(features, linear) + sets.spread(even)) * sets.weights
