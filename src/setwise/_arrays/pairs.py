"""Sums over the pairs of rows within each set, in float32, for a network's forward pass.

Each is first a formula on the list of all pairs, which a graph records and a small batch computes. For a large batch a
loop gives the same in linear memory: a kernel that also trains, or for attention a product in blocks.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_info

from setwise._arrays.operations import Array, linear, relu, scatter
from setwise._arrays.segments import Segments
from setwise._jit import map_threads
from setwise._pooling.pair_terms import MIDDLES, SORTED_FROM, pair_features

# The kernels take channels in multiples of this.
_LANES = 16
_MOST_SCORES = 2**20


def relu_sums(sets: Segments, u: Array, v: Array) -> Array:
    """Return the weighted sum over j of ``relu(u[i] + v[j])``."""
    weights = sets.weights.astype(np.float32)
    if sets.has_few_pairs(u.shape[1]):
        own, other = sets.pairs
        return scatter(relu(u[own] + v[other]) * weights[other], own, u.shape[0])
    from setwise._pooling import relu_direct, relu_sorted

    a, b, w, out = _padded(u), _padded(v), weights.ravel(), _padded(np.zeros_like(u))

    def run(offsets: np.ndarray) -> None:
        relu_direct.forward(a, b, w, offsets, SORTED_FROM, out)
        for large in np.flatnonzero(np.diff(offsets) > SORTED_FROM):
            rows = slice(offsets[large], offsets[large + 1])
            order = np.empty((a.shape[1], 2 * len(w[rows])), np.uint32)
            relu_sorted.forward(a[rows], b[rows], w[rows], 0, a.shape[1] // relu_sorted.LANES, out[rows], order)

    _on_threads(run, sets)
    return out[:, : u.shape[1]]


def distance_sums(sets: Segments, positions: Array, messages: Array, table: Array, last: int) -> Array:
    """Return the sum over j of ``messages[j]`` times the B-spline ``table`` at the distance, up to knot ``last``."""
    if sets.has_few_pairs(4 * messages.shape[1]):
        own, other = sets.pairs
        gaps = positions[own] - positions[other]
        distance = np.minimum(np.sqrt(np.sum(gaps * gaps, axis=1)), last)
        knot = np.floor(distance)
        t, first = (distance - knot)[:, None], knot.astype(np.int64)
        splines = (1 - t) * (1 - t) * (1 - t), (t * 3 - 6) * t * t + 4, ((3 - t * 3) * t + 3) * t + 1, t * t * t
        terms = [table[first + k] * (spline / 6) for k, spline in enumerate(splines)]
        return scatter(sum(terms[1:], terms[0]) * messages[other], own, messages.shape[0])
    from setwise._pooling import distance_kernels

    given = np.ascontiguousarray(positions.T), _padded(messages), _padded(table)
    out = _padded(np.zeros_like(messages))
    _on_threads(lambda offsets: distance_kernels.forward(*given, offsets, out), sets)
    return out[:, : messages.shape[1]]


def momentum_sums(sets: Segments, kinematics: Array, messages: Array, weight: Array, bias: np.ndarray) -> Array:
    """Return the sum over j of ``messages[j]`` times a ReLU layer on the centred `pair_features`."""
    if sets.has_few_pairs(messages.shape[1]):
        own, other = sets.pairs
        features = pair_features(kinematics[own], kinematics[other], np) - MIDDLES
        return scatter(relu(linear(features, weight, bias)) * messages[other], own, messages.shape[0])
    from setwise._pooling.momentum_kernels import gated_sums

    places, gate = np.ascontiguousarray(kinematics), _padded(np.vstack([weight.T, bias - weight @ MIDDLES]))
    sent, out, nothing = _padded(messages), _padded(np.zeros_like(messages)), np.empty((0, 0), np.float32)
    _on_threads(lambda offsets: gated_sums(places, gate, offsets, sent, out, nothing, nothing), sets)
    return out[:, : messages.shape[1]]


def attended(sets: Segments, queries: Array, keys: Array, values: Array, heads: int) -> Array:
    """Return scaled dot-product attention, in which a row's weight multiplies the attention that it receives."""
    weights, count, width = sets.weights.astype(np.float32), queries.shape[0], queries.shape[1]
    queries = queries / (width / heads) ** 0.5
    if sets.has_few_pairs(4 * width):
        own, other = sets.pairs
        scores = np.sum((queries[own] * keys[other]).reshape(-1, heads, width // heads), axis=2)
        scores = np.where(weights[other] > 0, scores, -1e30)
        shares = np.exp(scores - scatter(scores, own, count, "max")[own]) * weights[other]
        shares = (shares / (scatter(shares, own, count)[own] + 1e-30))[:, np.arange(width) // (width // heads)]
        return scatter(shares * values[other], own, count)
    queries, keys, values = (each.reshape(count, heads, -1).swapaxes(0, 1) for each in (queries, keys, values))
    out = np.zeros(queries.shape, np.float32)
    for start, stop in pairwise(sets.offsets):
        heard = start + np.flatnonzero(weights[start:stop, 0])
        if not len(heard):
            continue
        theirs, sent = keys[:, heard].swapaxes(1, 2), values[:, heard] * weights[heard]
        step = _MOST_SCORES // (heads * len(heard)) + 1
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            scores = queries[:, rows] @ theirs
            scores -= scores.max(2, keepdims=True)
            shares = np.exp(scores, out=scores)
            out[:, rows] = shares @ sent / (shares @ weights[heard])
    return out.swapaxes(0, 1).reshape(count, width)


def _padded(values: np.ndarray) -> np.ndarray:
    spare = -values.shape[1] % _LANES
    return np.ascontiguousarray(np.pad(values, ((0, 0), (0, spare))) if spare else values, np.float32)


def _on_threads(run: Callable[[np.ndarray], None], sets: Segments) -> None:
    """Give ``run`` the offsets of runs of sets with equally many pairs, on as many threads as NumPy may use."""
    threads = min((pool["num_threads"] for pool in threadpool_info()), default=1)
    pairs = np.cumsum(np.diff(sets.offsets) ** 2)
    cuts = [0, *np.searchsorted(pairs, pairs[-1] * np.arange(1, threads) / threads), sets.count]
    map_threads(run, [sets.offsets[first : last + 1] for first, last in pairwise(cuts)], threads)
