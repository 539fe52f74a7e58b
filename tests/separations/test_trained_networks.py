"""Trained networks against their certificate, on fresh sets."""

import pytest
import torch
from torch import nn

from setwise import separations as sep
from setwise.nn import DeepSets, PairwiseNetwork, SetBatch
from setwise.symfunc import multi_indices

COMPLEX = torch.complex128


class Monomials(nn.Module):
    """A trainable polynomial of an element, or of the entrywise product of a pair."""

    def __init__(self, g, width):
        super().__init__()
        self.indices = multi_indices(g.dim or 1, g.n // 2)
        self.linear = nn.Linear(len(self.indices), width, bias=False, dtype=COMPLEX)

    def forward(self, x, other=1):
        x = x * other
        columns = [x[:, [axis for axis, power in enumerate(index) for _ in range(power)]] for index in self.indices]
        return self.linear(torch.stack([column.prod(dim=1) for column in columns], dim=1)) / 8


def trained_error(network, g, sets):
    """Return the mean squared error and its standard error."""

    def data(count, seed):
        x = g.sample(count, seed=seed)
        return SetBatch.from_list(torch.tensor(x.reshape(count, -1, g.dim or 1))), torch.tensor(g(x))

    (batch, y), (fresh, truth) = data(sets, 1), data(4 * sets, 2)
    optimiser = torch.optim.LBFGS(network.parameters(), max_iter=60, history_size=10, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = (network(batch)[:, 0] - y).abs().square().mean()
        value.backward()
        return value

    optimiser.step(loss)
    with torch.no_grad():
        errors = (network(fresh)[:, 0] - truth).abs().square()
    return float(errors.mean()), float(errors.std()) / len(errors) ** 0.5


@pytest.mark.parametrize("g", [sep.scalar_hard_function(6), sep.flat_hard_function(4, 3)], ids=["V", "A"])
def test_deepsets_never_beat_the_certificate_and_one_pairwise_feature_does(g):
    torch.manual_seed(0)
    certificate, dim = sep.width_certificate(g.polynomial(), n=g.n), g.dim or 1
    for width, activation in ((1, "square"), (2, "square"), (2, "sinh")):
        network = DeepSets(
            dim, 1, width=width, head=(6,), activation=activation, psi=Monomials(g, width), dtype=COMPLEX
        )
        error, noise = trained_error(network, g, 1500)
        assert error + 3 * noise > certificate.error(width) > 0.2
        if activation == "square":  # Training works: it comes close to the truncation.
            assert error < g.error(width).upper + 0.1
    pairwise = PairwiseNetwork(dim, 1, width=1, psi=Monomials(g, 1), rho=nn.Identity(), dtype=COMPLEX)
    assert trained_error(pairwise, g, 100)[0] < 1e-3 * certificate.error(1)
