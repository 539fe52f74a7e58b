"""A crystal's prediction does not depend on how the crystal is written down."""

import ase
import numpy as np
import pytest
from ase.build import make_supercell
from ase.neighborlist import neighbor_list
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre

import setwise
from setwise._columns.neighbourhoods import BONDING, N_DEGREES, N_SHELLS, Lens, Structure

DEPTH = {"Cu": 1.0, "Ag": 0.7, "Au": 1.5, "Ni": 1.2}


def crystal(random, pbc=True):
    repeats = random.integers(1, 3, 3)
    grid = np.indices(repeats).reshape(3, -1).T
    cell = (np.eye(3) + random.normal(0, 0.05, (3, 3))) * random.uniform(2.4, 2.9) * repeats[:, None]
    atoms = ase.Atoms(random.choice(list(DEPTH), len(grid)), scaled_positions=grid / repeats, cell=cell, pbc=pbc)
    atoms.positions += random.normal(0, 0.1, (len(grid), 3))
    return atoms


def energy(atoms):
    """A pair potential, by ASE's own list of neighbours."""
    own, other, distance = neighbor_list("ijd", atoms, 5.0)
    depth = np.array([DEPTH[symbol] for symbol in atoms.symbols])
    return -float((depth[own] * depth[other] * (1 - distance / 5) ** 2).sum())


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    crystals = [crystal(random, pbc=(True, True, k % 5 > 0)) for k in range(130)]
    totals = np.array([energy(atoms) for atoms in crystals])
    both = np.column_stack([totals, totals / [len(atoms) for atoms in crystals]])
    model = setwise.SetRegressor(model="matern", members=2, threads=1).fit(crystals[:100], both[:100])
    return model.model_, crystals[100:], both[100:]


def rewritten(atoms, random):
    atoms = atoms[random.permutation(len(atoms))]
    atoms.set_cell(np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]]) @ atoms.cell.array)
    atoms.translate(random.normal(0, 20, 3))
    atoms.wrap()
    turn = Rotation.random(rng=random).as_matrix()
    return ase.Atoms(atoms.symbols, atoms.positions @ turn, cell=atoms.cell.array @ turn, pbc=atoms.pbc)


def test_totals_and_means_are_told_apart_and_learned(fitted):
    model, crystals, y = fitted
    assert model.roles.extensive == (True, False)
    assert (np.abs(model.predict(crystals) - y).mean(0) < 0.15 * y.std(0)).all()
    assert model.summary.scores["model"]["r2"].value > 0.95


def test_a_supercell_multiplies_the_total_alone(fitted):
    model, crystals, _ = fitted
    random = np.random.default_rng(1)
    larger = [rewritten(make_supercell(atoms, [[2, 1, 0], [-1, 1, 0], [0, 0, 1]]), random) for atoms in crystals]
    np.testing.assert_allclose(model.predict(larger), model.predict(crystals) * [3, 1], rtol=1e-6)


@pytest.mark.parametrize("name", ["linear", "trees", "kernel", "tokens", "spectrum", "laplace", "pairwise"])
def test_every_learner_is_invariant(fitted, name):
    _, crystals, y = fitted
    epochs = 2 if name == "pairwise" else None
    model = setwise.SetRegressor(model=name, members=1, epochs=epochs, threads=1).fit(crystals, y[:, 1])
    random = np.random.default_rng(2)
    fresh = [crystal(random) for _ in range(6)]
    others = [rewritten(atoms.repeat((3, 1, 1)), random) for atoms in fresh]
    assert np.ptp(model.predict(fresh)) > 0
    np.testing.assert_allclose(model.predict(others), model.predict(fresh), rtol=1e-5)


def test_saved_exported_and_explained(fitted, tmp_path):
    model, crystals, _ = fitted
    model.save(tmp_path / "model")
    model.export(tmp_path / "model.onnx")
    expected = model.predict(crystals)
    np.testing.assert_array_equal(setwise.load(tmp_path / "model").predict(crystals), expected)
    np.testing.assert_allclose(setwise.load(tmp_path / "model.onnx").predict(crystals), expected, rtol=1e-4)
    view = model._preprocessing.view(setwise.read_sets(crystals, like=model))
    assert len(set(view.names)) == view.statistics.shape[1]
    assert len(model.explain(crystals[:3])) == sum(map(len, crystals[:3]))


def test_an_unseen_element_is_like_its_neighbour_in_the_table(fitted):
    model = fitted[0]

    def pure(symbol):
        return ase.Atoms(symbol, cell=np.eye(3) * 2.6, pbc=True)

    with pytest.warns(setwise.errors.SetwiseWarning, match="tabulated properties"):
        gold, silver, platinum = model.predict([pure("Au"), pure("Ag"), pure("Pt")])[:, 1]
    assert abs(platinum - gold) < abs(platinum - silver)


def test_close_packing_has_steinhardts_value():
    """Steinhardt, Nelson and Ronchetti give Q4 = 0.19094 for the face-centred cubic lattice."""
    cell = (1 - np.eye(3)) / np.sqrt(2)
    lens = Lens(1.0, 1.3, np.ones((1, 1)), np.ones((1, 5)))
    bonding = lens.describe(Structure(np.zeros((1, 3)), cell, np.zeros(1, int), np.ones(1)))[0][0]
    assert np.sqrt(bonding[BONDING.index("bond order parameter 4")]) == pytest.approx(0.19094, abs=1e-5)
    assert bonding[BONDING.index("distance to neighbour 12")] == pytest.approx(0, abs=1e-12)


def test_the_spectrum_is_a_sum_over_pairs_of_neighbours():
    atoms = crystal(np.random.default_rng(3), pbc=(True, False, True))
    lens = Lens(2.5, 5.0, np.ones((1, 1)), np.ones((1, 5)))
    cell = atoms.cell.array * atoms.pbc[:, None]
    got = lens.describe(Structure(atoms.positions, cell, np.zeros(len(atoms), int), np.ones(len(atoms))))[2]
    own, distance, vector = neighbor_list("idD", atoms, 5.0)
    centres, step = np.linspace(0.65 * 2.5, 4.5, N_SHELLS, retstep=True)
    shells = (
        np.exp(-(((distance - centres[:, None]) / step) ** 2)) * (1 - distance**2 / 25) ** 2 * 2.5 / (distance + 0.25)
    )
    cosines = vector @ vector.T / np.outer(distance, distance)
    sums = [shells @ (eval_legendre(n, cosines) * (own == own[:, None])) @ shells.T for n in range(N_DEGREES)]
    expected = np.concatenate([each[np.triu_indices(N_SHELLS)] for each in sums]) / len(atoms)
    np.testing.assert_allclose(got[: len(expected)], expected, atol=1e-10)
