import math

import pytest
import torch

from setwise import fermions
from setwise.errors import InputError


class Formula(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        value = self.function(x)
        return value.sgn(), value.abs().log()


def gaps(x):
    first, second = torch.triu_indices(x.shape[1], x.shape[1], 1)
    return x[:, first] - x[:, second]


def sutherland(x, coupling):
    sines = (gaps(x)[..., 0] / 2).sin()
    return (sines * sines.abs() ** (coupling - 1)).prod(-1)


def springs(x):
    omega = math.sqrt(6)
    return (
        gaps(x).prod(1).squeeze(-1)
        * (-omega / 2 * x.square().sum((1, 2)) + (omega - 1) / 10 * x.sum((1, 2)) ** 2).exp()
    )


def hooke(x, cusp, omega):
    return (1 + cusp * gaps(x)[:, 0].norm(dim=-1)) * (-omega / 2 * x.square().sum((1, 2))).exp()


def energies(system, wavefunction):
    shape = (6, system.space.n_particles, system.space.dim)
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    return fermions.local_energy(system, wavefunction, x).tolist()


@pytest.mark.parametrize(
    ("system", "function", "energy"),
    [
        (fermions.calogero_sutherland(7, 2), lambda x: sutherland(x, 2), 56),
        (fermions.calogero_sutherland(4, 3, antiperiodic=True), lambda x: sutherland(x, 3), 22.5),
        (fermions.calogero_sutherland(4, 3), lambda x: sutherland(x, 3) * (0.5j * x.sum((1, 2))).exp(), 23),
        (fermions.trap(5, coupling=1), springs, 29.893876913),
        (fermions.quantum_dot(2), lambda x: hooke(x, 1, 1), 3),
        (fermions.quantum_dot(2, dim=3, frequency=0.5), lambda x: hooke(x, 0.5, 0.5), 2),
        (
            fermions.molecule("He 1 2 3", units="bohr", charge=1),
            lambda x: (-2 * (x[:, 0] - torch.tensor([1, 2, 3])).norm(dim=-1)).exp(),
            -2,
        ),
        (
            fermions.custom(5, one_body=lambda x: x[..., 0] ** 2 / 2, two_body=lambda a, b: (a - b)[..., 0] ** 2 / 2),
            springs,
            29.893876913,
        ),
    ],
)
def test_known_eigenstates_have_a_constant_local_energy(system, function, energy):
    assert energies(system, Formula(function)) == pytest.approx([energy] * 6, abs=1e-6)
    assert system.exact_energy in (None, pytest.approx(energy))


@pytest.mark.parametrize(
    ("system", "energy"),
    [
        (fermions.ring(5), 5),
        (fermions.ring(4), 3),
        (fermions.ring(4, antiperiodic=True), 2.5),
        (fermions.ring(6, spin=0), 2),
        (fermions.trap(6, dim=2, spin=0, frequency=3), 30),
        (fermions.trap(4, dim=3), 9),
    ],
)
def test_the_starting_determinant_solves_free_particles(system, energy):
    assert energies(system, fermions.Slater(system)) == pytest.approx([energy] * 6, abs=1e-5)
    assert system.exact_energy == pytest.approx(energy)


def test_a_molecules_potential_units_and_default_spin(tmp_path):
    (tmp_path / "h2.xyz").write_bytes(b"2\r\n\r\nh 0 0 0\r\n1 0 0 1.058354421806 0.5\r\n\r\n")
    system = fermions.molecule(tmp_path / "h2.xyz")
    assert "H 0 0 1.058354 (angstrom) = H 0 0 0; H 0 0 2 (bohr)" in system.description
    x = torch.tensor([[[0, 0, 1.0], [0, 0, 4.0]]], dtype=torch.float64)
    assert system.potential(x).item() == pytest.approx(1 / 2 + 1 / 3 - 2 - 1 / 4 - 1 / 2)
    spaces = [fermions.molecule(name).space for name in ("H", "Be", "C", "N", "O", "Ar")]
    assert [space.n_up - space.n_down for space in spaces] == [1, 0, 2, 3, 2, 0]


@pytest.mark.parametrize(
    ("atoms", "options"),
    [("H", {}), ("H", {"charge": -1}), ("He", {"spin": 2}), ("Ar", {}), ("O 0 0 0; H 0.76 0.59 0; H -0.76 0.59 0", {})],
)
def test_any_small_molecule_gets_a_finite_start(atoms, options):
    system = fermions.molecule(atoms, **options)
    assert all(map(math.isfinite, energies(system, fermions.Backflow(system, n_determinants=2))))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: fermions.molecule("Li", spin=0), "Spin 0 is impossible for 3 particles"),
        (lambda: fermions.molecule("He", spin=4), "impossible"),
        (lambda: fermions.molecule("He", charge=2), "leaves no electron"),
        (lambda: fermions.molecule("H 0 0 1; H 0 0 1"), "Atoms 1 and 2 coincide"),
        (lambda: fermions.molecule("Xx 0 0 0"), "'Xx' is not an element"),
        (lambda: fermions.molecule("Fe"), "H to Ar"),
        (lambda: fermions.molecule("H 0 0 0 H 0 0 1"), "';' between atoms"),
        (lambda: fermions.molecule("H 0 0 nan"), "three coordinates"),
        (lambda: fermions.molecule(" ; "), "no atoms"),
        (lambda: fermions.molecule("H", units="nm"), "angstrom"),
        (lambda: fermions.molecule("missing.xyz"), "Cannot read"),
        (lambda: fermions.calogero_sutherland(3, 0.5), "at least 1"),
        (lambda: fermions.trap(5, coupling=-0.2), "bound state"),
        (lambda: fermions.trap(2, dim=4), "at most 3"),
        (lambda: fermions.ground_state(fermions.calogero_sutherland(30), "slater"), "plane waves"),
        (lambda: fermions.ring(0), "at least 1"),
        (lambda: fermions.ring(1000), "limit"),
        (lambda: fermions.ground_state(fermions.custom(2, one_body=lambda x: x**2)), "one energy a position"),
        (lambda: fermions.ground_state(fermions.ring(3), fermions.Slater(fermions.ring(2))), "built for n_up = 2"),
        (lambda: fermions.ground_state("He"), "Expected a system"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(InputError, match=message):
        build()
