import dataclasses
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from setwise import fermions
from setwise.errors import FitError, FormatError, InputError, SetwiseWarning
from setwise.fermions._estimate import sample_energy, summarise
from setwise.fermions._gain import measure_gain
from setwise.fermions._optimiser import Optimiser
from setwise.fermions._plane_waves import SlaterEnergy
from setwise.fermions._result import judge
from setwise.fermions._sampler import Walkers

DATA = Path(__file__).parent / "data"
SMALL = {"walkers": 32, "samples": 128}


class Screened(torch.nn.Module):
    """exp(-ζ Σ r). For helium its energy is ζ² - 27ζ/8."""

    def __init__(self, exponent):
        super().__init__()
        self.exponent = torch.nn.Parameter(torch.tensor(exponent, dtype=torch.float64))

    def forward(self, x):
        return x.new_ones(x.shape[0]), -self.exponent * x.norm(dim=-1).sum(-1)


def test_error_bars_cover_a_known_energy_at_their_rate():
    helium, state = fermions.molecule("He"), Screened(27 / 16)
    runs = [fermions.estimate_energy(helium, state, samples=2048, seed=seed) for seed in range(50)]
    misses = np.array([(run.energy + (27 / 16) ** 2) / run.standard_error for run in runs])
    assert 27 <= (abs(misses) <= 1).sum() <= 41 and (abs(misses) <= 2).sum() >= 44
    assert abs(misses.mean()) < 0.5


@pytest.mark.parametrize(("share", "samples"), [(1.01, 512), (0.99, 1024)])
def test_a_final_run_goes_on_if_its_error_is_too_large(share, samples):
    problem = fermions.molecule("He"), Screened(27 / 16)
    short = fermions.estimate_energy(*problem, samples=512, walkers=32)
    found = sample_energy(*problem, 512, 32, 0, None, share * short.standard_error)
    plain = fermions.estimate_energy(*problem, samples=samples, walkers=32)
    assert (found.samples, found.energy, found.standard_error) == (samples, plain.energy, plain.standard_error)


def test_statistics_of_an_autoregressive_chain():
    noise = np.random.default_rng(0).normal(size=(700, 1000))
    chains = torch.tensor(lfilter([0.8], [1, -0.6], noise, axis=0)[100:])
    estimate = summarise(chains, 0.5, chains)
    assert (estimate.variance, estimate.autocorrelation_time) == pytest.approx((1, 4), rel=0.12)
    assert estimate.r_hat < 1.01 and judge(fermions.ring(3), estimate, [0.0] * 200)[1].count("standard error") == 1
    chains[:, :500] += 2
    chains[0, 0] = math.nan
    stuck = summarise(chains, 0.5, chains)
    assert stuck.discarded == 1 and "not mixed" in judge(fermions.ring(3), stuck, [0.0] * 200)[1]
    sharp = dataclasses.replace(estimate, standard_error=1e-5)
    assert judge(fermions.ring(3), sharp, [0.0] * 200)[0]
    assert "still moved" in judge(fermions.ring(3), sharp, list(np.linspace(1, 0, 200)))[1]


@pytest.mark.parametrize(("settles_at", "steps"), [(0, 200), (300, 675), (10**6, 3000)])
def test_a_default_run_trains_until_the_energy_settles(monkeypatch, tmp_path, settles_at, steps):
    def step(self):
        self.history.append((5 - 1e-4 * min(len(self.history), settles_at), 0.01))

    monkeypatch.setattr(Optimiser, "step", step)
    for _ in range(2):  # A finished checkpoint trains no further.
        result = fermions.ground_state(fermions.trap(2), checkpoint=tmp_path / "run", **SMALL)
        assert (result.steps, "still moved" in result.statement) == (steps, steps == 3000)


def test_a_final_run_goes_on_while_more_is_needed():
    problem = fermions.molecule("He"), Screened(27 / 16)
    found = sample_energy(*problem, 256, 32, 0, None, 0, lambda estimate: estimate.samples < 1000)
    assert found.energy == fermions.estimate_energy(*problem, samples=1024, walkers=32).energy


def test_a_users_own_module_trains():
    state = Screened(1.2)
    fermions.ground_state(fermions.molecule("He"), state, steps=60, walkers=128, samples=1)
    assert state.exponent.item() == pytest.approx(27 / 16, abs=0.08)


@pytest.mark.parametrize(
    ("system", "ansatz", "exact", "allowed"),
    [
        (fermions.molecule("He"), None, -2.903724, 5e-3),
        (fermions.calogero_sutherland(3), None, 4, 4e-3),
        (fermions.trap(3, coupling=1), "pfaffian", 8.5, 1e-2),
        (fermions.trap(2, coupling=1), fermions.Jastrow(fermions.trap(2), complex=True), 3.098076, 4e-3),
    ],
)
def test_training_reaches_known_energies(system, ansatz, exact, allowed):
    result = fermions.ground_state(system, ansatz, steps=80, walkers=64, samples=2048)
    assert result.energy == pytest.approx(exact, abs=allowed)
    assert not result.converged and "too few" in result.statement


def test_plane_wave_energy_equals_quadrature():
    system = fermions.calogero_sutherland(3, 2.5)
    slater = fermions.Slater(system, n_determinants=3, complex=True, n_basis=5)
    with torch.no_grad():
        slater.coefficients[0] += torch.randn(5, 18, generator=torch.Generator().manual_seed(0))
    # The integrand is a trigonometric polynomial, so staggered grids are exact.
    axes = [(torch.arange(10).double() + k / 3) * math.pi / 5 for k in range(3)]
    x = torch.cartesian_prod(*axes)[..., None]
    weights = (2 * slater(x)[1]).exp().detach()
    expected = (weights * fermions.local_energy(system, slater, x).real).sum() / weights.sum()
    assert SlaterEnergy(slater)().item() == pytest.approx(expected.item(), rel=1e-9)


def test_more_determinants_lower_the_unsampled_energy():
    system = fermions.calogero_sutherland(3)
    one, four = (fermions.ground_state(system, "slater", n_determinants=n, steps=60, **SMALL) for n in (1, 4))
    assert one.samples == 0 and one.energy / 4 - 1 == pytest.approx(0.18, abs=0.01)
    assert 0 < four.energy / 4 - 1 < 0.02


def test_training_survives_a_walker_on_a_node():
    system = fermions.calogero_sutherland(3)
    optimiser = Optimiser(system, fermions.Jastrow(system), 32, 0)
    optimiser.step()
    optimiser.walkers.x[0], optimiser.walkers.step, before = 0, 0.0, optimiser.vector
    optimiser.step()
    assert optimiser.vector.isfinite().all() and not optimiser.vector.equal(before)
    assert np.isfinite(optimiser.history).all()
    with pytest.raises(FitError, match="not finite"):
        fermions.ground_state(fermions.custom(2, one_body=lambda x: x[..., 0] * math.nan), **SMALL)


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    system, path = fermions.quantum_dot(2), tmp_path / "run"
    assert fermions.ground_state(system, steps=6, time_limit=0, checkpoint=path, **SMALL).steps == 1
    resumed, whole = (fermions.ground_state(system, steps=6, checkpoint=file, **SMALL) for file in (path, None))
    assert (resumed.history, resumed.energy) == (whole.history, whole.energy)
    saved = path.read_bytes()
    with pytest.raises(InputError, match="another potential"):
        fermions.ground_state(dataclasses.replace(system, potential=lambda x: x.sum((1, 2))), checkpoint=path, **SMALL)
    with pytest.raises(InputError, match="another seed"):
        fermions.ground_state(system, seed=1, checkpoint=path, **SMALL)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("kind", [fermions.Slater, fermions.Jastrow, fermions.Backflow, fermions.Pfaffian])
def test_a_saved_wavefunction_loads_again(kind, tmp_path):
    system, path = fermions.molecule("Li"), tmp_path / "li"
    result = fermions.ground_state(system, kind(system, complex=True, width=3), steps=1, **SMALL)
    fermions.save_wavefunction(result.wavefunction, path)
    torch.testing.assert_close(
        fermions.load_wavefunction(path)(result.positions), result.wavefunction(result.positions)
    )
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(FormatError):
        fermions.load_wavefunction(path)


def test_files_of_format_1_still_mean_the_same(tmp_path):
    helium = fermions.molecule("He")
    estimate = fermions.estimate_energy(
        helium, fermions.load_wavefunction(DATA / "helium_v1.wavefunction"), samples=2048
    )
    assert estimate.energy == pytest.approx(-2.9037, abs=5e-3) and estimate.variance < 0.01
    (tmp_path / "run").write_bytes((DATA / "helium_v1.checkpoint").read_bytes())
    result = fermions.ground_state(helium, steps=101, checkpoint=tmp_path / "run", time_limit=0, **SMALL)
    assert result.steps == 101 and result.variance < 0.05


def test_a_large_system_gets_a_warning():
    with pytest.warns(SetwiseWarning, match="tested"):
        assert fermions.ground_state(fermions.ring(9), "slater", steps=0, **SMALL).energy == pytest.approx(30)


def test_correlated_sampling_sees_a_fall_that_the_energies_hide():
    """A particle in a trap has the energy (a + 1/a) / 4 in the state exp(-a x² / 2)."""

    class Gaussian(torch.nn.Module):
        def __init__(self, sharpness):
            super().__init__()
            self.sharpness = sharpness

        def forward(self, x):
            return torch.ones(len(x), dtype=x.dtype), -self.sharpness * x.square().sum((1, 2)) / 2

    system = fermions.trap(1)
    chain = Walkers(system.space, 256, torch.Generator().manual_seed(0))
    gain = measure_gain(system, Gaussian(1.5), Gaussian(1.51), chain, 1e-3, bool)
    exact = (1.51 + 1 / 1.51 - 1.5 - 1 / 1.5) / 4
    assert abs(gain.fall - exact) < 3 * gain.standard_error < 1e-3
    assert not gain.is_within(1e-3) and gain.is_within(5e-3)
    assert fermions.estimate_energy(system, Gaussian(1.5), samples=2048).standard_error > 3 * exact


def test_a_first_format_keeps_its_single_p_exponent(tmp_path):
    stored = fermions.load_wavefunction(DATA / "boron_v1.wavefunction")
    assert stored.basis.size == fermions.Backflow(fermions.molecule("B")).basis.size - 3
    checkpoint = shutil.copy(DATA / "boron_v1.checkpoint", tmp_path)
    settings = {"n_determinants": 1, "walkers": 16, "samples": 64, "checkpoint": checkpoint}
    resumed = fermions.ground_state(fermions.molecule("B"), steps=1, **settings).wavefunction
    torch.testing.assert_close(resumed.state_dict(), stored.state_dict())


def test_the_second_format_resumes_to_its_stored_wavefunction(tmp_path):
    checkpoint = shutil.copy(DATA / "boron_v2.checkpoint", tmp_path)
    settings = {"n_determinants": 1, "walkers": 16, "samples": 64, "checkpoint": checkpoint}
    resumed = fermions.ground_state(fermions.molecule("B"), steps=1, **settings).wavefunction
    stored = fermions.load_wavefunction(DATA / "boron_v2.wavefunction")
    torch.testing.assert_close(resumed.state_dict(), stored.state_dict())
