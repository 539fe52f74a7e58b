import math

import numpy as np
import pytest
import torch

from setwise import fermions, separations
from setwise.errors import InputError
from setwise.fermions._atomic import slater_exponents
from setwise.fermions._derivatives import scores
from setwise.testing import assert_antisymmetric

KINDS = [fermions.Slater, fermions.Jastrow, fermions.Backflow, fermions.Pfaffian]
SYSTEMS = {
    "ring": fermions.calogero_sutherland(4, 2.5, antiperiodic=True),
    "line": fermions.trap(3, coupling=1),
    "dot": fermions.quantum_dot(5),
    "molecule": fermions.molecule("Li 0 0 0; H 0.3 0.2 1.5", spin=2),
}


def shaken(kind, system, **options):
    """A wavefunction with every parameter disturbed, since the network starts at zero."""
    wavefunction = kind(system, n_determinants=1 if kind is fermions.Pfaffian else 2, width=5, **options)
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for parameter in wavefunction.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator)
    return wavefunction


def points(system, count=5):
    shape = (count, system.space.n_particles, system.space.dim)
    return torch.randn(shape, generator=torch.Generator().manual_seed(2), dtype=torch.float64)


def value(wavefunction, x):
    phase, log = wavefunction(x)
    return (phase * log.exp()).detach()


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", SYSTEMS)
@pytest.mark.parametrize("kind", KINDS)
def test_antisymmetry_laplacian_and_scores(kind, name, is_complex):
    system = SYSTEMS[name]
    wavefunction, x = shaken(kind, system, complex=is_complex), points(system)
    assert_antisymmetric(wavefunction, x, n_up=system.space.n_up, tolerance=1e-7)
    twin = fermions.local_energy(system, wavefunction, x, autograd=True)
    torch.testing.assert_close(fermions.local_energy(system, wavefunction, x), twin, rtol=1e-6, atol=1e-6)

    phase, log = wavefunction(x[3:4])
    for row, part in zip(scores(wavefunction, x), [log, phase.angle()][: 1 + is_complex], strict=True):
        plain = torch.autograd.grad(part, list(wavefunction.parameters()), retain_graph=True, materialize_grads=True)
        torch.testing.assert_close(row[3], torch.cat([block.flatten() for block in plain]), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("name", SYSTEMS)
def test_compiled_network_equals_the_plain_one_past_a_tile(name):
    system = SYSTEMS[name]
    wavefunction, x = shaken(fermions.Jastrow, system, relative=True), points(system, 70)
    with torch.inference_mode():
        compiled = wavefunction(x)[1]
    torch.testing.assert_close(compiled, wavefunction(x)[1])
    twin = fermions.local_energy(system, wavefunction, x, autograd=True)
    torch.testing.assert_close(fermions.local_energy(system, wavefunction, x), twin, rtol=1e-6, atol=1e-6)


def test_slater_is_a_sum_of_determinants():
    slater, x = fermions.Slater(fermions.ring(3), n_determinants=2), points(SYSTEMS["line"])
    determinants = np.linalg.det(slater.orbitals(x)[0].detach().numpy())
    np.testing.assert_allclose(value(slater, x), determinants @ slater.weights.detach().numpy()[0])


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("name", SYSTEMS)
def test_any_jastrow_is_a_backflow(name, is_complex):
    jastrow, x = shaken(fermions.Jastrow, SYSTEMS[name], complex=is_complex), points(SYSTEMS[name])
    backflow = fermions.Backflow.from_jastrow(jastrow)
    torch.testing.assert_close(value(backflow, x), value(jastrow, x), rtol=1e-9, atol=0)
    # Plain determinants of the orbitals g(q, w) = f(q) w at Φ(x), with no factor in front.
    moved, roots = backflow.coordinates(x)
    terms = torch.complex(*backflow.weights.chunk(2, -1)) if is_complex else backflow.weights
    for rows, block in zip(backflow.space.spins, backflow.orbitals(moved), strict=True):
        terms = terms * torch.linalg.det(block * roots[:, None, rows, None])
    torch.testing.assert_close(terms.sum(-1), value(jastrow, x), rtol=1e-9, atol=0)


@pytest.mark.parametrize("name", SYSTEMS)
def test_pfaffian_starts_as_the_determinant(name):
    x = points(SYSTEMS[name])
    ratios = value(fermions.Pfaffian(SYSTEMS[name]), x) / value(fermions.Jastrow(SYSTEMS[name]), x)
    torch.testing.assert_close(ratios, ratios[0].sign().expand(5), rtol=1e-6, atol=0)


@pytest.mark.parametrize("system", [fermions.molecule("Li"), fermions.quantum_dot(3), fermions.calogero_sutherland(3)])
def test_cusps_cancel_the_singular_potential(system):
    wavefunction = shaken(fermions.Jastrow, system)
    anchors = [points(system)[:, 1], points(system)[:, 2]] + [0] * (system.space.kind == "atoms")
    for anchor in anchors:
        x = points(system)
        x[:, 0] = anchor + 1e-4
        assert (fermions.local_energy(system, wavefunction, x) / system.potential(x)).abs().median() < 0.02


@pytest.mark.parametrize("kind", KINDS)
def test_a_walker_on_a_node_spoils_no_other(kind):
    system = SYSTEMS["line"]
    wavefunction, x = shaken(kind, system), points(system)
    clean = fermions.local_energy(system, wavefunction, x)
    x[0, 1] = x[0, 0]
    phase, log = wavefunction(x)
    assert phase.isfinite().all() and log[0] < -15
    torch.testing.assert_close(fermions.local_energy(system, wavefunction, x)[1:], clean[1:])
    assert scores(wavefunction, x)[:, 1:].isfinite().all()


def test_a_singular_determinant_drops_out_of_the_sum():
    system = fermions.ring(3)
    slater, x = fermions.Slater(system, n_determinants=2), points(system)
    with torch.no_grad():
        slater.coefficients[0][:, 4] = 0
    torch.testing.assert_close(fermions.local_energy(system, slater, x), torch.ones(5).double())
    assert scores(slater, x).isfinite().all()


def test_slaters_rules_give_the_textbook_exponents():
    assert slater_exponents(6) == pytest.approx([5.7, 1.625])
    assert slater_exponents(11) == pytest.approx([10.7, 3.425, 2.2 / 3])


@pytest.mark.parametrize(("n", "r", "steps"), [(4, 0.9, 120), (6, 0.95, 400)])
def test_one_jastrow_determinant_beats_the_slater_bound(n, r, steps):
    hard, bound = separations.HardWavefunction(n, r), separations.slater_error(n_particles=n, r=r, n_determinants=1)

    def fit(kind, steps):
        wavefunction = kind(fermions.ring(n), complex=True, n_basis=6 * n - 9)
        return fermions.fit_function(wavefunction, lambda x: hard(np.exp(1j * x[..., 0])), steps=steps, samples=20_000)

    slater, jastrow = fit(fermions.Slater, 60), fit(fermions.Jastrow, steps)
    assert jastrow.error + 3 * jastrow.standard_error < bound.lower < slater.error < 1


def test_a_fitted_sum_finds_the_largest_terms_of_the_series():
    """The fourth largest moves the lowest two particles, so a start that only moves the highest two stalls at 0.22."""
    hard, slater = (
        separations.HardWavefunction(4, 0.9),
        fermions.Slater(fermions.ring(4), n_determinants=4, complex=True, n_basis=21),
    )
    fit = fermions.fit_function(slater, lambda x: hard(np.exp(1j * x[..., 0])), steps=300, samples=40_000)
    assert fit.error < separations.slater_error(4, 0.9, 4).upper + 0.025


def test_fit_finds_the_scale_of_a_real_function_in_a_trap():
    def target(x):
        return -7 * (x[:, 0, 0] - x[:, 1, 0]) * np.exp(-(x**2).sum((1, 2)) / 2)

    slater, x = fermions.Slater(fermions.trap(2)), points(fermions.trap(2))
    assert fermions.fit_function(slater, target, steps=60, samples=2000).error < 1e-3
    np.testing.assert_allclose(value(slater, x), target(x.numpy()), atol=0.1)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda x: x, "one finite value a point"),
        (lambda x: 0 * x[:, 0, 0], "nothing to fit"),
        (lambda x: math.nan * x[:, 0, 0], "not all finite"),
        (lambda x: 1j * x[:, 0, 0], "complex=True"),
    ],
)
def test_fit_refuses_a_bad_target(target, message):
    with pytest.raises(InputError, match=message):
        fermions.fit_function(fermions.Slater(fermions.ring(2)), target, samples=100)
