import itertools
import pickle

import numpy as np
import pytest
import torch
from devices import DEVICES
from torch import nn

from setwise import Sets
from setwise._sets import Column, Roles, offsets_from_sizes
from setwise.errors import InputError
from setwise.nn import (
    MLP,
    DeepSets,
    DistanceLayer,
    JanossyPooling,
    MeasureNetwork,
    PairLayer,
    PairwiseNetwork,
    Pool,
    SelfAttention,
    SetBatch,
)
from setwise.testing import assert_antisymmetric, assert_equivariant, assert_invariant

POOLINGS = ["sum", "mean", "max", "logmeanexp", "attention"]
NETWORKS = {
    **{f"deepsets {kind}": lambda kind=kind: DeepSets(4, 2, pooling=kind) for kind in POOLINGS},
    "deepsets both": lambda: DeepSets(4, 2, pooling=("mean", "max"), activation="gelu"),
    **{kind: lambda kind=kind: MeasureNetwork(4, 2, kind=kind, widths=(20, 10)) for kind in ("S1", "S2", "S3")},
    "pairs": lambda: PairwiseNetwork(4, 2),
    "pairs deep": lambda: PairwiseNetwork(4, 2, hidden=(20, 20), pooling="mean"),
    "pairs apart": lambda: PairwiseNetwork(4, 2, include_self=False, pooling="mean"),
    "pairs tanh apart": lambda: PairwiseNetwork(4, 2, activation="tanh", include_self=False),
    "pairs product": lambda: PairwiseNetwork(4, 2, pooling="product"),
    "janossy": lambda: JanossyPooling(4, 2, order=3, hidden=(8,)),
}
LAYERS = {
    "pair": lambda: PairLayer(4, 4),
    "stacked": lambda: nn.Sequential(PairLayer(4, 6, pooling="sum"), PairLayer(6, 4, hidden=(8, 8))),
    "distance": lambda: DistanceLayer(4, reach=3.0),
    "distance mean": lambda: DistanceLayer(4, reach=3.0, pooling="mean"),
    "attention": lambda: SelfAttention(4, heads=2),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def ragged(sizes=(3, 0, 1, 9, 2, 0), dtype=torch.float32):
    rows = sum(sizes)
    return SetBatch(torch.randn(rows, 4, dtype=dtype), offsets_from_sizes(sizes), positions=torch.randn(rows, 3)).to(
        dtype
    )


def output(module, batch):
    result = module(batch)
    return result.values if isinstance(result, SetBatch) else result


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", [*NETWORKS, *LAYERS])
def test_symmetry(name, dtype, device):
    module, batch = (NETWORKS | LAYERS)[name]().to(device, dtype), ragged().to(device, dtype)
    check = assert_invariant if name in NETWORKS else assert_equivariant
    assert check(module, batch, weights="product" not in name) < 1e-4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", [*NETWORKS, *LAYERS])
def test_fast_float32_gradients_equal_those_in_float64(name, device):
    module, batch, results = (NETWORKS | LAYERS)[name](), ragged(), []
    for place, dtype in ((device, torch.float32), ("cpu", torch.float64)):
        module, given = pickle.loads(pickle.dumps(module)).to(place, dtype), batch.to(place, dtype)
        inputs = [given.values.clone().requires_grad_(), *module.parameters()]
        results.append(torch.autograd.grad(output(module, given.with_values(inputs[0])).square().sum(), inputs))
    for got, expected in zip(*results, strict=True):
        torch.testing.assert_close(
            got.cpu().double(), expected, rtol=1e-3, atol=1e-4 * float(expected.abs().max()) + 1e-7
        )


@pytest.mark.parametrize("name", ["deepsets sum", "pairs", "pairs deep", "pairs tanh apart", "distance"])
def test_second_derivatives_through_kernels(name):
    module, batch, results = (NETWORKS | LAYERS)[name](), ragged(), []
    for dtype in (torch.float32, torch.float64):
        module.to(dtype)

        def loss(values, dtype=dtype):
            return output(module, batch.to(dtype).with_values(values)).square().sum()

        values = batch.values.to(dtype).clone().requires_grad_()
        if dtype == torch.float64:
            results.append(torch.func.grad(lambda x: torch.func.grad(loss)(x).square().sum())(values))
        else:
            (slope,) = torch.autograd.grad(loss(values), values, create_graph=True)
            results.append(torch.autograd.grad(slope.square().sum(), values)[0])
    torch.testing.assert_close(results[0].double(), results[1], rtol=1e-3, atol=1e-4 * results[1].abs().max().item())


@pytest.mark.parametrize("name", [*NETWORKS, *LAYERS])
def test_sizes_2_and_1000_together_and_no_rows_at_all(name):
    module = (NETWORKS | LAYERS)[name]()
    batch = ragged((2, 30 if name in ("janossy", "pairs product") else 1000))
    small = SetBatch(batch.values[:2], [0, 2], positions=batch.positions[:2])
    with torch.no_grad():
        alone = output(module, small)
        torch.testing.assert_close(output(module, batch)[: len(alone)], alone)
        assert output(module, ragged((0, 0))).isfinite().all()


@pytest.mark.parametrize("network", [DeepSets, PairwiseNetwork])
@pytest.mark.parametrize("activation", ["exp", "sin", "square", "tanh"])
def test_complex_networks_are_invariant_and_analytic(network, activation):
    module = network(4, 1, width=2, hidden=(3,), head=(3,), pooling="mean", activation=activation, dtype=torch.cdouble)
    batch = ragged(dtype=torch.cdouble)
    batch = batch.with_values(batch.values / 2)
    assert_invariant(module, batch)
    step = 1e-6 * torch.randn_like(batch.values)
    real, imaginary = (
        module(batch.with_values(batch.values + h)) - module(batch.with_values(batch.values - h))
        for h in (step, 1j * step)
    )
    torch.testing.assert_close(imaginary, 1j * real, rtol=1e-5, atol=1e-14)
    assert torch.autograd.gradcheck(
        lambda x: module(batch.with_values(x)), batch.values.requires_grad_(), fast_mode=True
    )


def test_pooling_against_closed_forms():
    batch = SetBatch(torch.tensor([[1.0], [3.0], [900.0], [-2.0]]), [0, 3, 3, 4, 4], weights=torch.tensor([3, 1, 0, 2]))
    soft = np.log((3 * np.e + np.e**3) / 4)
    for kind, first, third in (("sum", 6, -4), ("mean", 1.5, -2), ("max", 3, -2), ("logmeanexp", soft, -2)):
        assert Pool(kind)(batch).flatten().tolist() == pytest.approx([first, 0, third, 0])
    attention = Pool("attention", features=1)
    nn.init.ones_(attention.score.weight)
    assert attention(batch)[0].item() == pytest.approx((3 * np.e + 3 * np.e**3) / (3 * np.e + np.e**3))
    assert Pool("max")(SetBatch(torch.tensor([[torch.inf], [-torch.inf]]), [0, 1, 2])).isinf().all()


@pytest.mark.parametrize("name", ["deepsets sum", "deepsets max", "deepsets attention", "pairs", "pairs deep"])
def test_a_repeated_element_shares_the_gradient_of_its_weight(name):
    module, rows = NETWORKS[name](), torch.randn(3, 4, requires_grad=True)
    (weighted,) = torch.autograd.grad(module(SetBatch(rows, [0, 3], weights=torch.tensor([2, 1, 1]))).sum(), rows)
    repeated = rows.detach()[[0, 1, 2, 0]].requires_grad_()
    (shared,) = torch.autograd.grad(module(SetBatch(repeated, [0, 4])).sum(), repeated)
    torch.testing.assert_close(shared, weighted[[0, 1, 2, 0]] * torch.tensor([[0.5], [1], [1], [0.5]]))


class Gap(nn.Module):
    def __init__(self):
        super().__init__()
        self.shift = nn.Parameter(torch.tensor(0.0))

    def forward(self, a, b):
        return a - 2 * b + self.shift


@pytest.mark.parametrize("include_self", [True, False])
@pytest.mark.parametrize("points", [[1.0, 3.0, -2.5], [1.0, 2.0, 5.0], [1.0, 2.0, 4.0]])
def test_products_with_signs_and_zeros(points, include_self):
    x = torch.tensor(points, dtype=torch.float64)[:, None].requires_grad_()
    network = PairwiseNetwork(1, 1, psi=Gap(), rho=nn.Identity(), pooling="product", include_self=include_self)
    got = network(SetBatch(x, [0, 3, 3]))
    pairs = [(i, j) for i in range(3) for j in range(3) if include_self or i != j]
    expected = torch.stack([network.psi(x[i], x[j]) for i, j in pairs]).prod()
    assert got.flatten().tolist() == pytest.approx([expected.item(), 1])
    inputs = x, network.psi.shift
    torch.testing.assert_close(torch.autograd.grad(got[0], inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("hidden", [(8,), (8, 8)])
def test_fused_networks_equal_their_definitions(hidden):
    x = torch.randn(5, 4)
    single, pairs = DeepSets(4, 2, hidden=hidden), PairwiseNetwork(4, 2, hidden=hidden)
    torch.testing.assert_close(single(SetBatch(x, [0, 5]))[0], single.rho(single.psi(x).sum(0)))
    pooled = sum(pairs.psi(torch.cat([a, b])) for a in x for b in x)
    torch.testing.assert_close(pairs(SetBatch(x, [0, 5]))[0], pairs.rho(pooled))


def test_hooks_are_not_skipped_by_kernels():
    network, calls = DeepSets(4, 2), []
    network.psi.layers[0].register_forward_hook(lambda *_: calls.append(1))
    network(ragged())
    assert calls == [1]


@pytest.mark.parametrize("device", DEVICES)
def test_janossy_is_the_mean_over_tuples_and_sampling_is_unbiased(device):
    exact, x = JanossyPooling(4, 2, order=3).to(device), torch.randn(4, 4, device=device)
    expected = torch.stack([exact.psi(torch.cat(rows)) for rows in itertools.product(x, repeat=3)]).mean(0)
    torch.testing.assert_close(exact(SetBatch(x, [0, 4]))[0], expected)
    batch = SetBatch(x, [0, 3, 3, 4], weights=torch.tensor([3.0, 1.0, 0.5, 0.0]))
    sampled = JanossyPooling(4, 2, order=3, samples=20_000, psi=exact.psi)
    first, again = (sampled(batch, generator=torch.Generator(device).manual_seed(1)) for _ in range(2))
    torch.testing.assert_close(first, again)
    torch.testing.assert_close(first, exact(batch), rtol=0, atol=0.005)


def test_attention_equals_torchs_encoder_layer():
    ours, x = SelfAttention(8, heads=2), torch.randn(5, 8)
    theirs = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, norm_first=True)
    theirs.self_attn.in_proj_weight, theirs.self_attn.in_proj_bias = ours.project.weight, ours.project.bias
    theirs.self_attn.out_proj, (theirs.linear1, theirs.linear2) = ours.merge, ours.update.layers
    torch.testing.assert_close(ours(SetBatch(x, [0, 5])).values, theirs(x))


def test_distance_layer_gives_forces_and_ignores_far_elements():
    layer, batch = DistanceLayer(4, reach=3.0).double(), ragged((3, 2), torch.float64)

    def energy(positions):
        return layer(SetBatch(batch.values, batch.offsets, positions=positions)).values

    assert torch.autograd.gradcheck(energy, batch.positions.clone().requires_grad_(), fast_mode=True)
    assert torch.autograd.gradgradcheck(energy, batch.positions.clone().requires_grad_(), fast_mode=True)
    apart = 3.0 * torch.arange(5.0, dtype=torch.float64)[:, None]
    torch.testing.assert_close(energy(apart), layer(SetBatch(batch.values, range(6), positions=apart)).values)


@pytest.mark.parametrize(("kind", "trained"), [("S1", ["w1", "w2", "w3"]), ("S2", ["w2", "w3"]), ("S3", ["w3"])])
def test_path_norms_have_gradients_and_follow_the_function(kind, trained):
    network, batch = MeasureNetwork(4, 1, kind=kind, widths=(6, 5)), ragged()
    norm, values = network.path_norm(), network(batch)
    norm.backward()
    assert [name for name, weight in network.named_parameters() if weight.grad.abs().sum() > 0] == trained
    with torch.no_grad():
        for name, factor in {"S1": {"w1": 2, "w2": 0.025, "w3": 10}, "S2": {"w2": 0.1, "w3": 10}}.get(kind, {}).items():
            getattr(network, name).mul_(factor)
    torch.testing.assert_close((network(batch), network.path_norm()), (values, norm))


def test_path_norms_by_hand():
    matrices = {"w1": [[3.0, 4.0], [0.0, 1.0]], "w2": [[3.0, -4.0], [0.0, 2.0]], "w3": [[-3.0, 4.0]]}
    for kind, expected in (("S1", 3 * (3 * 25 + 4) + 4 * 2), ("S2", 3 * 5 + 4 * 2), ("S3", 5)):
        network = MeasureNetwork(1, 1, kind=kind, widths=(2, 2))
        network.load_state_dict({name: torch.tensor(matrix) for name, matrix in matrices.items()})
        assert network.path_norm().item() == expected
    assert network(SetBatch(torch.tensor([[0.0], [-2.0]]), [0, 2])).item() == -3 * (3 * 8 - 4) + 4 * 2


def test_batches_from_interleaved_rows_stacks_and_sets():
    batch = SetBatch.from_index(torch.tensor([[1.0], [10.0], [20.0], [2.0]]), torch.tensor([0, 1, 1, 0]), n_sets=3)
    assert Pool("sum")(batch).flatten().tolist() == [3, 30, 0]
    assert SetBatch.from_list(torch.ones(2, 3, 1)).offsets.tolist() == [0, 3, 6]
    sets = Sets.from_list([[[1, 2]]], columns=(Column("x"), Column("q")), roles=Roles(positions=("x",)))
    assert (SetBatch.from_sets(sets).positions.item(), SetBatch.from_sets(sets).values.item()) == (1, 2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: DeepSets(3, 1)(ragged()), "built for 3 features"),
        (lambda: DeepSets(4, 1)(torch.ones(2, 3, 4)), "SetBatch.from_list"),
        (lambda: DeepSets(4, 1, pooling="median"), "must be one of"),
        (lambda: MLP(4, 1, dtype=torch.cfloat), "analytic"),
        (lambda: DeepSets(4, 1, pooling="max", activation="exp", dtype=torch.cfloat), "no order"),
        (lambda: PairwiseNetwork(4, 1, psi=torch.add), "Wrap the function"),
        (
            lambda: PairwiseNetwork(1, 1, pooling="product")(SetBatch(torch.ones(1, 1), [0, 1], weights=torch.ones(1))),
            "no weights",
        ),
        (lambda: DistanceLayer(1, reach=1)(SetBatch(torch.ones(1, 1), [0, 1])), "needs coordinates"),
    ],
)
def test_misuse_is_named(call, words):
    with pytest.raises(InputError, match=words):
        call()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda b: b.values[b.offsets[:-1]], "Reordering"),
        (lambda b: b.sum(b.values - b.values.mean(0)), "out of its batch"),
        (lambda b: b.sum(b.positions), "rigid motion"),
        (lambda b: SetBatch(b.values, b.offsets).sum(b.values), "in place of weights"),
        (lambda b: b.sum(b.values) * torch.nan, "nan"),
    ],
)
def test_the_assertion_catches_each_broken_symmetry(function, words):
    with pytest.raises(AssertionError, match=words):
        assert_invariant(function, ragged((3, 4)))


def test_antisymmetry_assertion():
    x = torch.randn(5, 3, 3, dtype=torch.float64)
    assert assert_antisymmetric(torch.linalg.det, x) < 1e-12
    assert assert_antisymmetric(torch.linalg.slogdet, x) < 1e-12
    assert assert_antisymmetric(lambda x: x[:, :2, :2].det() * x[:, 2, 0], x, n_up=2) < 1e-12
    for broken in (lambda x: x.det().abs(), lambda x: x[:, :2, :2].det(), lambda x: 0 * x.det()):
        with pytest.raises(AssertionError):
            assert_antisymmetric(broken, x)
