"""Structures and formulas as people store them."""

import ase.build
import ase.io
import numpy as np
import polars as pl
import pytest

import setwise
from setwise import read_sets
from setwise._sources.formulas import parse
from setwise.errors import InputError

CELL = [f"cell_{k}" for k in range(9)]
MIXED = """data_x
_cell_length_a 4\n_cell_length_b 4\n_cell_length_c 4\n_cell_angle_alpha 90\n_cell_angle_beta 90\n_cell_angle_gamma 90
_symmetry_space_group_name_H-M 'P m -3 m'
loop_
_atom_site_label\n_atom_site_type_symbol\n_atom_site_fract_x\n_atom_site_fract_y\n_atom_site_fract_z\n_atom_site_occupancy
Ba1 Ba 0 0 0 0.7\nSr1 Sr 0 0 0 0.3\nTi1 Ti 0.5 0.5 0.5 1\nO1 O 0.5 0.5 0 1
"""


def salts():
    pairs = [metal + halogen for metal in ("Li", "Na", "K", "Rb") for halogen in ("F", "Cl", "Br", "I")]
    return {name: ase.build.bulk(name, "rocksalt", 4 + k / 6) for k, name in enumerate(pairs)}


@pytest.fixture(scope="module")
def model():
    crystals = list(salts().values())
    return setwise.SetRegressor(model="matern", members=1, threads=1).fit(crystals, np.arange(16.0)).model_


@pytest.mark.parametrize("pattern", ["{}.cif", "{}.vasp", "{}/POSCAR", "POSCAR_{}", "{}.extxyz"])
def test_a_folder_of_files_gives_what_the_atoms_do(model, tmp_path, pattern):
    for name, atoms in salts().items():
        path = tmp_path / pattern.format(name)
        path.parent.mkdir(exist_ok=True)
        ase.io.write(path, atoms)
    (tmp_path / "labels.csv").write_text("material,gap\n" + "".join(f"{name},1\n" for name in salts()))
    table = model.predict_table(tmp_path)
    expected = dict(zip(salts(), model.predict(list(salts().values())), strict=True))
    assert dict(zip(table["set_id"], table["prediction"], strict=True)) == pytest.approx(expected, abs=1e-4)
    assert len(read_sets(tmp_path, set="material", targets=tmp_path / "labels.csv").target) == 16


def test_partial_occupancy_is_a_weight(model, tmp_path):
    (tmp_path / "mixed.cif").write_text(MIXED)
    sets = read_sets(tmp_path / "mixed.cif", like=model)
    assert sorted(sets.weights) == [0.3, 0.7, 1, 1, 1, 1]


def test_molecules_and_crystals_do_not_pass_for_each_other(model):
    molecules = [ase.build.molecule(name) for name in ("H2O", "NH3", "CH4")]
    for given in (molecules, [*molecules, *salts().values()]):
        with pytest.raises(InputError, match="without a cell"):
            model.predict(given)
    with pytest.raises(InputError, match="gives a periodic cell"):
        read_sets(list(salts().values()), like=read_sets(molecules))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (pl.col("cell_0") + pl.int_range(pl.len()), "differs between the rows"),
        (pl.lit(None, pl.Float64).alias("cell_4"), "lacks a coordinate"),
        ([pl.col("cell_0").alias("cell_3"), pl.lit(0.0).alias("cell_4")], "lie in a plane"),
        (pl.col("x", "y", "z") / 5, "fractional"),
    ],
)
def test_impossible_cells_are_refused(change, message):
    points = np.random.default_rng(0).uniform(0, 5, (3, 8))
    columns = dict(zip("xyz", points, strict=True)) | dict(zip(CELL, np.eye(3).ravel() * 5, strict=True))
    with pytest.raises(InputError, match=message):
        read_sets(pl.DataFrame(columns | {"set_id": 1}).with_columns(change), positions="x,y,z", cell=CELL)


@pytest.mark.parametrize(
    ("formula", "amounts"),
    [
        ("K4[Fe(CN)6]", {"K": 4, "Fe": 1, "C": 6, "N": 6}),
        ("CuSO4·5H2O", {"Cu": 1, "S": 1, "O": 9, "H": 10}),
        ("CaSO4*1/2H2O", {"Ca": 1, "S": 1, "O": 4.5, "H": 1}),
        ("Na2CO3.H2O", {"Na": 2, "C": 1, "O": 4, "H": 2}),
        ("LiNi1/3Co0.5O2", {"Li": 1, "Ni": 1 / 3, "Co": 0.5, "O": 2}),
        ("Fe₂O₃", {"Fe": 2, "O": 3}),
        (" Ba1 Ti1 O3", {"Ba": 1, "Ti": 1, "O": 3}),
        ("D2O", {"H": 2, "O": 1}),
    ],
)
def test_formulas(formula, amounts):
    assert parse(formula) == pytest.approx(amounts)


@pytest.mark.parametrize("formula", ["Fe2(O3", "Fe2O3]", "Xx2", "fe2o3", "", None, "La1-xSrxO3", "CuSO4.5H2O"])
def test_a_bad_formula_is_named_with_its_row(formula):
    with pytest.raises(InputError, match=r"row 2.*is no formula"):
        read_sets(pl.DataFrame({"f": ["NaCl", formula]}), formula="f")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_molar_mass_grows_with_the_formula(tmp_path):
    masses, random = {"Fe": 55.845, "O": 15.999, "Ti": 47.867}, np.random.default_rng(0)
    counts = random.integers(1, 9, (80, 3))
    formulas = ["".join(f"{name}{n}" for name, n in zip(masses, row, strict=True)) for row in counts]
    frame = pl.DataFrame({"formula": formulas, "target": counts @ list(masses.values())})
    fitted = setwise.SetRegressor(model="linear", formula="formula", threads=1).fit(frame, report=tmp_path / "fit.html")
    new = pl.DataFrame({"formula": ["FeTiO3", "Fe20Ti20O60"]})
    assert fitted.predict(new) == pytest.approx([151.709, 3034.18], rel=1e-3)


@pytest.mark.parametrize(
    ("name", "words", "meaning"),
    [
        ("kind", "Fe O Ti C", "element"),
        ("element", "C H", "element"),
        ("state", "CA CO IN NE", ""),
        ("grade", "B C F", ""),
    ],
)
def test_which_columns_hold_elements(name, words, meaning):
    sets = read_sets(pl.DataFrame({"set_id": 1, name: words.split()}))
    assert sets.columns[0].meaning == meaning


def test_charges_balance_in_a_salt_and_export(tmp_path):
    frame = pl.DataFrame({"f": ["Al2O3", "NaCl", "AlO3", "Na2Cl", "MgO", "MgO2"] * 4, "target": np.arange(24.0)})
    model = setwise.SetRegressor(model="laplace", formula="f", members=1, threads=1).fit(frame).model_
    view = model._preprocessing.view(read_sets(frame[:4], like=model))
    place = [name.text for name in view.names].index("net charge of f element with one anion and high cations")
    assert view.statistics[:, place] == pytest.approx([0, 0, (3 - 6) / 4, (2 - 1) / 3], abs=1e-6)
    assert model.export(tmp_path / "model.onnx").largest_difference < 1e-3
