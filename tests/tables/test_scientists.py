"""A file for each set, and events: each format is written by its own library and read back."""

import pickle
import sys

import awkward as ak
import h5py
import numpy as np
import polars as pl
import pytest
import uproot

from setwise import SetRegressor
from setwise._build.align import align_columns
from setwise._reading.read import read_sets
from setwise._reading.summary import summarise
from setwise._sets import Column
from setwise._sources import limits
from setwise.errors import InputError, MissingExtraError, SetwiseWarning

RNG = np.random.default_rng(0)
SLIDES = {name: RNG.normal(size=(size, 3)).astype(np.float16) for name, size in (("007", 4), ("a.1", 2), ("b", 3))}
LABELS = pl.DataFrame({"slide": ["b", "007", "a.1"], "label": ["tumour", "normal", "tumour"]})


def coords(rows):
    return np.arange(2 * len(rows)).reshape(-1, 2) * 256


def write_hdf5(path, rows):
    with h5py.File(path, "w") as file:
        file["coords"], file["feats"] = coords(rows), rows


def write_tensor(path, rows):
    import torch

    torch.save(torch.from_numpy(rows), path)


WRITERS = {
    "h5": write_hdf5,
    "npz": lambda path, rows: np.savez(path, coords=coords(rows), features=rows[None]),
    "npy": np.save,
    "pt": write_tensor,
    "csv": lambda path, rows: pl.DataFrame(rows.astype(float)).write_csv(path),
    "parquet": lambda path, rows: pl.DataFrame(rows.astype(float)).write_parquet(path),
}


def folder(path, ending, slides=SLIDES):
    for name, rows in slides.items():
        WRITERS[ending](path / f"{name}.{ending}", rows)
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_a_file_for_each_set(ending, tmp_path, stream, assert_same):
    sets = read_sets(folder(tmp_path, ending), set="slide", targets=LABELS)
    assert (sets.ids.tolist(), sets.target.tolist()) == (list(SLIDES), ["normal", "tumour", "tumour"])
    np.testing.assert_array_equal(sets.values, np.concatenate(list(SLIDES.values())))
    assert sets.row_numbers.tolist() == [0, 1, 2, 3, 0, 1, 0, 1, 2]
    if ending in ("h5", "npz"):
        np.testing.assert_array_equal(sets[[1]].coordinates, coords(SLIDES["a.1"]))
    np.testing.assert_array_equal(read_sets(tmp_path, like=sets).values, sets.values)
    if ending != "csv":
        assert_same(stream(tmp_path, set="slide", targets=LABELS), sets)


@pytest.mark.parametrize("ending", ["h5", "npy", "pt"])
def test_one_file_of_a_folder_is_one_set(ending, tmp_path):
    sets = read_sets(folder(tmp_path, ending), set="slide", targets=LABELS)
    one = read_sets(tmp_path / f"b.{ending}", like=sets)
    assert (one.ids.tolist(), one.values.tolist()) == (["b"], SLIDES["b"].tolist())


def test_an_event_without_elements_keeps_its_single_values(tmp_path):
    events = {"Jet_pt": [[1.5, 2.5], [], [3.5]], "MET": [10.5, 20.5, 30.5]}
    with uproot.recreate(tmp_path / "events.root") as file:
        file["Events"] = {name: ak.Array(cells) for name, cells in events.items()}
    sets = read_sets(tmp_path / "events.root")
    for each in (sets, read_sets(tmp_path / "events.root", like=sets)):
        assert each.values.ravel().tolist() == [1.5, 2.5, 3.5]
        assert each.tables["events"].values.ravel().tolist() == events["MET"]
    assert read_sets(pl.DataFrame(events)).tables["events"].values.ravel().tolist() == events["MET"]


def test_wide_files_stay_narrow_on_disk_and_come_out_as_float64(tmp_path, stream, assert_same, monkeypatch):
    plain = read_sets(folder(tmp_path, "h5", SLIDES | {"empty": np.empty((0, 3), np.float16)}))
    sets = stream(tmp_path)
    assert (sets._stored.values.dtype, sets[[0]].values.dtype, sets[0].dtype) == (np.float16, float, float)
    assert_same(pickle.loads(pickle.dumps(sets)), plain)
    other = (Column("2"), Column("0", "categorical", (str(plain.values[0, 0]),)), Column("1"))
    assert_same(align_columns(sets, other), align_columns(plain, other))
    for options in ({"features": "2,0"}, {"features": "1,coords"}):
        assert_same(stream(tmp_path, **options), read_sets(tmp_path, **options))
    expected = summarise(tmp_path).columns
    monkeypatch.setattr(limits, "STREAM_CELLS", 0)
    assert summarise(tmp_path).columns == expected


def test_files_without_labels_and_labels_without_files_are_counted(tmp_path):
    folder(tmp_path, "npy")
    with pytest.raises(InputError, match="1 of 3 sets lack one.*--skip-unlabelled"):
        read_sets(tmp_path, set="slide", targets=LABELS[:2])
    with pytest.warns(SetwiseWarning, match="1 of 3 sets have no target"):
        sets = read_sets(tmp_path, set="slide", targets=LABELS[:2], skip_unlabelled=True)
    np.testing.assert_array_equal(sets[1], SLIDES["b"])
    (tmp_path / "b.npy").unlink()
    with pytest.warns(SetwiseWarning, match="1 ids .* 'b', have no file"):
        assert len(read_sets(tmp_path, set="slide", targets=LABELS)) == 2


@pytest.mark.parametrize("ending", ["h5", "npz", "npy", "pt"])
def test_one_bad_file_is_named(ending, tmp_path):
    bad = folder(tmp_path, ending) / f"b.{ending}"
    for spoil in (np.ones((2, 5)), np.full((2, 3), np.inf), None):
        bad.write_bytes(bad.read_bytes()[:60]) if spoil is None else WRITERS[ending](bad, spoil)
        with pytest.raises(InputError, match=rf"b\.{ending}"):
            read_sets(tmp_path)


def test_a_tensor_file_runs_no_code(tmp_path):
    import torch

    class Toucher:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    torch.save(Toucher(), tmp_path / "a.pt")
    with pytest.raises(InputError, match="could run code"):
        read_sets(tmp_path)
    assert not (tmp_path / "touched").exists()


def test_parts_of_one_table_keep_their_own_ids(tmp_path):
    for index in range(2):
        pl.DataFrame({"customer": ["a", "b"], "x": index}).write_csv(tmp_path / f"{index}.csv")
    assert read_sets(tmp_path, set="customer").sizes.tolist() == [2, 2]
    with pytest.raises(InputError, match="Did you mean 'customer'"):
        read_sets(tmp_path, set="custmer")


EVENTS = {
    "Jet_pt": [[50.0, 40.0], [], [30.0]],
    "Jet_eta": [[0.5, -0.5], [], [1.5]],
    "Muon_pt": [[20.0], [10.0], []],
    "MET": [1.5, 2.5, 3.5],
    "weight": [1.0, -0.5, 2.0],
    "label": [1, 0, 1],
}


def write_tree(path):
    jets = ak.zip({"pt": EVENTS["Jet_pt"], "eta": EVENTS["Jet_eta"]})
    branches = {"Jet": jets} | {name: ak.Array(cells) for name, cells in EVENTS.items() if not name.startswith("Jet")}
    with uproot.recreate(path) as file:
        file.mktree("Events", {name: array.type.content for name, array in branches.items()}).extend(branches)


def write_ntuple(path):
    with uproot.recreate(path) as file:
        file.mkrntuple("Events", ak.Array(EVENTS))


def write_jagged(path):
    with h5py.File(path, "w", track_order=True) as file:
        for name, cells in EVENTS.items():
            dataset = file.create_dataset(name, (3,), h5py.vlen_dtype(float) if "_" in name else type(cells[0]))
            for index, cell in enumerate(cells):
                dataset[index] = cell


@pytest.mark.parametrize("write", [write_tree, write_ntuple, write_jagged, pl.DataFrame(EVENTS).write_parquet])
def test_each_collection_is_a_table(write, tmp_path, assert_same, monkeypatch):
    write(path := tmp_path / "events.root")
    sets = read_sets(path, sample_weight="weight")
    assert (sets.target.tolist(), sets.sample_weights.tolist()) == (EVENTS["label"], EVENTS["weight"])
    assert list(sets.tables) == ["Muon", "events"]
    for table in (sets, *sets.tables.values()):
        for index, column in enumerate(table.columns):
            assert [rows[:, index].tolist() for rows in table] == [np.ravel(c).tolist() for c in EVENTS[column.name]]
    assert [len(table.columns) for table in (sets, *sets.tables.values())] == [2, 1, 1]
    assert_same(read_sets(path, like=sets, target="label"), sets)
    muons = read_sets(path, features="Muon_*")
    assert (muons.sizes.tolist(), muons.tables) == ([1, 1, 0], {})
    monkeypatch.setattr(limits, "STREAM_CELLS", 0)
    monkeypatch.setattr(limits, "BATCH_CELLS", 16)
    assert_same(read_sets(path, sample_weight="weight"), sets)


def test_only_the_chosen_branches_are_read(tmp_path, monkeypatch):
    write_tree(tmp_path / "events.root")
    read, array = set(), uproot.TBranch.array
    monkeypatch.setattr(uproot.TBranch, "array", lambda self, **span: read.add(self.name) or array(self, **span))
    read_sets(tmp_path / "events.root", features="Jet_pt")
    assert read == {"Jet_pt", "label"}


def test_padded_hdf5(tmp_path):
    with h5py.File(tmp_path / "jets.h5", "w") as file:
        file["X"], file["sizes"], file["y"] = np.ones((2, 3, 4)), [1, 3], [0, 1]
    sets = read_sets(tmp_path / "jets.h5")
    assert (sets.sizes.tolist(), sets.target.tolist()) == ([1, 3], [0, 1])


@pytest.mark.parametrize(("write", "module", "extra"), [(write_tree, "uproot", "root"), (write_jagged, "h5py", "hdf5")])
def test_a_missing_extra_is_named(write, module, extra, tmp_path, monkeypatch):
    write(tmp_path / "events.root")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(MissingExtraError, match=f"'{extra}' extra"):
        read_sets(tmp_path / "events.root")


def test_momentum_keeps_its_order():
    frame = pl.DataFrame({"set_id": 1, "px": 1, "py": 2, "pz": 3, "E": 4, "charge": 1})
    sets = read_sets(frame, momentum="e,px,py,pz", features="charge")
    assert sets.roles.momentum == read_sets(frame, like=sets).roles.momentum == ("E", "px", "py", "pz")
    assert len(sets.columns) == 5
    with pytest.raises(InputError, match="four columns"):
        read_sets(frame, momentum="p?")


def test_a_weight_that_is_constant_within_sets_names_sample_weight():
    owner = np.repeat(np.arange(30), 2 + np.arange(30) % 3)
    frame = pl.DataFrame({"set_id": owner, "x": RNG.normal(size=len(owner)), "w": RNG.random(30)[owner]})
    with pytest.warns(SetwiseWarning, match="--sample-weight 'w'"):
        read_sets(frame, weight="w")
    assert len(read_sets(frame.with_columns(w=1 / pl.len().over("set_id")), weight="w")) == 30


@pytest.mark.filterwarnings("ignore::setwise.errors.SetwiseWarning")
def test_rows_from_a_folder_are_predicted_a_file_at_a_time(tmp_path):
    random = np.random.default_rng(0)
    files = {name: random.normal(size=size) for name, size in zip("abcdef", (5, 3, 8, 2, 6, 4), strict=True)}
    for name, x in files.items():
        pl.DataFrame({"x": x, "y": 3 * x}).write_csv(tmp_path / f"{name}.csv")
    expected = [(name, row) for name, x in files.items() for row in range(len(x))]
    y = 3 * np.concatenate(list(files.values()))
    whole = pl.DataFrame({"set_id": [name for name, _ in expected], "x": y / 3, "y": y})
    model, twin = (
        SetRegressor("linear", members=1, threads=1, verbose=False, per_element=True, target="y").fit(data, y).model_
        for data in (tmp_path, whole)
    )
    table = model.predict_frame(tmp_path)
    assert table.select("set_id", "row").rows() == model.explain(tmp_path).select("set_id", "row").rows() == expected
    np.testing.assert_allclose([table["prediction"], model.predict(tmp_path)], [twin.predict(whole)] * 2, atol=1e-5)
