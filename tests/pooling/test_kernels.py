"""Every fast path against the plain reference, in values and gradients, with ties, empty sets and single elements."""

import numpy as np
import pytest
import torch
from devices import DEVICES

from setwise._pooling import dense_pairs, dense_rows, dispatch, distance, reference, relu_portable, tiles
from setwise._sets import offsets_from_sizes
from setwise.errors import InputError, LimitError
from setwise.nn import pair_relu_sum

SIZES = [[0, 1, 2, 0, 5, 33, 0], [1], [0], [], [2, 300, 177, 176, 3]]


@pytest.fixture(params=[1, 3], autouse=True)
def threads(request, monkeypatch):
    monkeypatch.setattr(dispatch, "_LEAST_WORK_PER_THREAD", 1)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(before)


def coarse(*shape):
    """Multiples of 1/4: exact in float32, and full of ties."""
    return (torch.randn(shape) * 4).round() / 4


def some_weights(rows, weighted):
    return torch.randint(0, 4, (rows,)) / 2 if weighted else None


def agree(fast, plain, inputs, weights, device="cpu", dtype=torch.float32):
    """Compare with the reference run in float64 on the CPU."""
    results = []
    for function, place, kind in ((fast, device, dtype), (plain, "cpu", torch.float64)):
        given = [tensor.to(place, kind).clone().requires_grad_() for tensor in inputs]
        out = function(None if weights is None else weights.to(place, kind), *given)
        seed = torch.randn(out.shape, generator=torch.Generator().manual_seed(1)).to(out)
        results.append([out.detach(), *torch.autograd.grad(out, given, seed)])
    for got, expected in zip(*results, strict=True):
        scale = float(expected.abs().max()) if expected.numel() else 0
        precision = 1e-5 if dtype == torch.float32 else 1e-12
        torch.testing.assert_close(got.cpu().double(), expected, rtol=0, atol=precision * scale)


def test_the_reference_is_the_double_loop():
    u, v, w, offsets = coarse(6, 2), coarse(6, 2), torch.rand(6), np.array([0, 2, 2, 6])
    members = [range(2)] * 2 + [range(2, 6)] * 4
    expected = torch.stack([sum(w[j] * (u[i] + v[j]).clamp(min=0) for j in members[i]) for i in range(6)])
    torch.testing.assert_close(reference.pair_relu_sum(u, v, offsets, w), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("path", [pair_relu_sum, relu_portable.pair_relu_sum])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", SIZES)
def test_pair_relu_sum(sizes, weighted, dtype, path, device):
    offsets, rows = offsets_from_sizes(sizes), sum(sizes)
    agree(
        lambda w, u, v: path(u, v, offsets, w),
        lambda w, u, v: reference.pair_relu_sum(u, v, offsets, w),
        [coarse(rows, 19), coarse(rows, 19)],
        some_weights(rows, weighted),
        device,
        dtype,
    )


@pytest.mark.parametrize("device", DEVICES)
def test_sorting_is_right_at_sizes_around_every_block_boundary(device):
    sizes = [*range(177, 200), 255, 256, 257, 511, 512, 513, 1025, 2049, 9000]
    offsets = offsets_from_sizes(sizes)
    agree(
        lambda w, u, v: pair_relu_sum(u, v, offsets, w),
        lambda w, u, v: relu_portable.pair_relu_sum(u, v, offsets, w),
        [torch.randn(sum(sizes), 3), torch.randn(sum(sizes), 3)],
        torch.rand(sum(sizes)),
        device,
    )


@pytest.mark.parametrize("size", [20, 400])
def test_a_large_common_offset_costs_no_precision(size):
    x = 1000 + torch.rand(size, 1)
    expected = reference.pair_relu_sum(x.double(), -x.double(), np.array([0, size]))
    torch.testing.assert_close(pair_relu_sum(x, -x, [0, size]).double(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("path", [pair_relu_sum, relu_portable.pair_relu_sum])
@pytest.mark.parametrize("size", [5, 300])
def test_nan_shows_in_its_own_set_and_channel_only(size, path, device):
    u, v = torch.randn(2, 2 * size, 2, device=device)
    v[1, 0] = torch.nan
    spoiled = path(u, v, np.array([0, size, 2 * size])).isnan()
    assert spoiled[:size, 0].all()
    assert spoiled.sum() == size


@pytest.mark.parametrize("device", DEVICES)
def test_pair_relu_sum_has_every_kind_of_derivative(device):
    offsets = np.array([0, 3, 3, 7])
    u, v = (torch.randn(7, 2, dtype=torch.float64, device=device, requires_grad=True) for _ in "uv")
    w = torch.rand(7, dtype=torch.float64, device=device, requires_grad=True)

    def function(u, v, w):
        return pair_relu_sum(u, v, offsets, w) ** 2

    assert torch.autograd.gradcheck(function, (u, v, w), check_forward_ad=True, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(function, (u, v, w), nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(lambda u: function(u, -u + 0.3, None), (u,), nondet_tol=1e-12)
    tangent = torch.randn_like(u)
    got = torch.func.jvp(lambda u: pair_relu_sum(u, v, torch.tensor(offsets)), (u,), (tangent,))[1]
    torch.testing.assert_close(
        got, torch.func.jvp(lambda u: reference.pair_relu_sum(u, v, offsets), (u,), (tangent,))[1]
    )


def test_half_precision_is_summed_in_wider_numbers():
    ones = torch.ones(1024, 1, dtype=torch.bfloat16)
    assert pair_relu_sum(ones, ones, [0, 1024]).unique().tolist() == [2048]
    assert reference.segment_sum(ones, torch.zeros(1024, dtype=torch.long), 1).item() == 1024


@pytest.mark.parametrize("offsets", [[0, 5], [1, 4], [0, 3, 2, 4], [0.0, 4.0], []])
def test_bad_offsets_never_reach_a_kernel(offsets):
    with pytest.raises(InputError, match="offsets"):
        pair_relu_sum(torch.ones(4, 2), torch.ones(4, 2), offsets)


def layers_of(parameters):
    return list(zip(parameters[::2], parameters[1::2], strict=True))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("with_max", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [*SIZES, [1300, 2]])
def test_element_network(sizes, weighted, with_max, device):
    offsets, rows = offsets_from_sizes(sizes), sum(sizes)
    agree(
        lambda w, x, *p: dense_rows.relu_network_pool(x, layers_of(p), offsets, w, with_max=with_max),
        lambda w, x, *p: dense_rows.plain(offsets, with_max, x, w, *p),
        [coarse(rows, 2).round(), coarse(20, 2), coarse(20), coarse(7, 20), coarse(7)],
        some_weights(rows, weighted),
        device,
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [*SIZES[:-1], [70, 2]])
def test_deep_pair_network(sizes, weighted, depth, device, monkeypatch):
    monkeypatch.setattr(dense_pairs, "TILE_PAIRS", 64)
    offsets, rows = offsets_from_sizes(sizes), sum(sizes)
    agree(
        lambda w, u, v, *p: dense_pairs.pair_network_sum(u, v, layers_of(p), offsets, w),
        lambda w, u, v, *p: dense_pairs.plain(offsets, u, v, w, *p),
        [coarse(rows, 5), coarse(rows, 5), *[coarse(18, 5), coarse(18), coarse(3, 18), coarse(3)][: 2 * depth]],
        some_weights(rows, weighted),
        device,
    )


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("sizes", [*SIZES[:-1], [70, 2]])
def test_distance_messages(sizes, device):
    offsets, rows = offsets_from_sizes(sizes), sum(sizes)
    positions = (torch.randn(rows, 2) * 3).round()  # Copies, distances on knots, and distances past the table.
    agree(
        lambda _, h, table: distance.distance_sum(positions.to(h), h, table, offsets),
        lambda _, h, table: distance.plain(offsets, positions.to(h), h, table),
        [coarse(rows, 18), coarse(12, 18)],
        None,
        device,
    )


def full_width(name, offsets):
    """Return a fast path, its plain twin and their inputs, at the widths that a default network has."""
    rows = int(offsets[-1])
    x, places = coarse(rows, 64), (torch.randn(rows, 3) * 20).round()
    return {
        "relu": (
            lambda w, u, v: pair_relu_sum(u, v, offsets, w),
            lambda w, u, v: reference.pair_relu_sum(u, v, offsets, w),
            [x, coarse(rows, 64)],
        ),
        "rows": (
            lambda w, x, *p: dense_rows.relu_network_pool(x, layers_of(p), offsets, w, with_max=True),
            lambda w, x, *p: dense_rows.plain(offsets, True, x, w, *p),
            [x, coarse(128, 64), coarse(128)],
        ),
        "pairs": (
            lambda w, u, v, *p: dense_pairs.pair_network_sum(u, v, layers_of(p), offsets, w),
            lambda w, u, v, *p: dense_pairs.plain(offsets, u, v, w, *p),
            [x, coarse(rows, 64), coarse(64, 64), coarse(64)],
        ),
        "distances": (
            lambda _, h, table: distance.distance_sum(places.to(h), h, table, offsets),
            lambda _, h, table: distance.plain(offsets, places.to(h), h, table),
            [x, coarse(68, 64)],
        ),
    }[name]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["relu", "rows", "pairs", "distances"])
def test_full_widths_with_second_derivatives_and_a_spoiled_set(name, device):
    offsets = offsets_from_sizes([17, 0, 40, 1])
    fast, plain, inputs = full_width(name, offsets)
    weights = torch.randint(1, 4, (58,)) / 2
    agree(fast, plain, inputs, weights, device)

    def slope(function):
        return lambda w, x, *rest: torch.autograd.grad(function(w, x, *rest).square().sum(), x, create_graph=True)[0]

    agree(slope(fast), slope(plain), inputs, weights, device)
    inputs[0][3] = torch.nan
    spoiled = fast(weights.to(device), *(tensor.to(device) for tensor in inputs)).isnan().cpu()
    assert torch.equal(spoiled, plain(weights, *inputs).isnan())


def test_the_distance_filter_is_scipys_spline():
    from scipy.interpolate import BSpline

    table, gaps = torch.randn(12, 1), torch.linspace(0, 8, 41)
    positions = torch.stack([torch.zeros(41), gaps], 1).reshape(-1, 1)
    messages = torch.tensor([[0.0], [1.0]]).repeat(41, 1)
    got = distance.distance_sum(positions, messages, table, np.arange(0, 83, 2))[::2]
    np.testing.assert_allclose(got, BSpline(np.arange(-3, 13), table.numpy(), 3)(gaps), atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("order", "include_self"), [(1, True), (2, True), (2, False), (3, True)])
@pytest.mark.parametrize("sizes", [*SIZES[1:-1], [0, 1, 9, 0, 4]])
def test_tiles_of_any_function(sizes, order, include_self, device, monkeypatch):
    monkeypatch.setattr(tiles, "TILE", {"other": 50})
    offsets, rows, options = offsets_from_sizes(sizes), sum(sizes), {"order": order, "include_self": include_self}

    def function(parameters, *members):
        return torch.tanh(torch.cat(members, 1) @ parameters[0])

    agree(
        lambda _, x, w, a: tiles.tuple_sum(function, [a], x, offsets, w, **options) * w[:, None],
        lambda _, x, w, a: reference.tuple_sum(lambda *m: function([a], *m), x, offsets, w, **options) * w[:, None],
        [coarse(rows, 2), torch.rand(rows), coarse(2 * order, 3)],
        None,
        device,
    )


def test_recomputation_sees_the_same_dropout():
    x = torch.ones(60, 1, requires_grad=True)
    out = tiles.tuple_sum(lambda _, a, b: torch.nn.functional.dropout(a, 0.5), [], x, np.array([0, 60]))
    out.sum().backward()
    torch.testing.assert_close(x.grad, out.detach())


def test_endless_work_is_refused():
    with pytest.raises(LimitError, match="sample the tuples"):
        tiles.tuple_sum(lambda _, *m: m[0], [], torch.ones(1000, 1), np.array([0, 1000]), order=5)


@pytest.mark.parametrize("team", [True, False])
def test_threads_keep_order_and_carry_errors(team, monkeypatch):
    if not team:
        monkeypatch.setattr(dispatch, "_openmp_entry", lambda: None)
    assert dispatch.run_ranges(lambda a, b: a * b, [(k, k + 1) for k in range(7)]) == [k * (k + 1) for k in range(7)]
    with pytest.raises(ZeroDivisionError):
        dispatch.run_ranges(lambda a, b: 1 // a, [(1, 2), (0, 1)])
