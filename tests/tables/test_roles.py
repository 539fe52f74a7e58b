"""Targets, groups, weights, a second file of targets, and reading like a model."""

import numpy as np
import polars as pl
import pytest

from setwise._reading.read import read_sets
from setwise._sets import Column, Roles, Sets
from setwise.errors import InputError, SetwiseWarning

TABLE = (
    "run,jet,pt,pdg,w,site,top,mass\n1,0,1.5,211,2,A,1,0.5\n1,1,2.5,-11,1,B,0,7\n2,0,3.5,22,1,B,0,8\n"
    "1,0,4.5,22.0,0,A,1.0,0.5\n"
)
ROLES = {"set": "run,jet", "target": "top", "weight": "w", "group": "site", "categorical": "pdg", "ignore": "mass"}


def test_every_role(write):
    sets = read_sets(write(TABLE), positions=["PT"], **ROLES)
    assert sets.ids.tolist() == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert sets.columns == (Column("pt"), Column("pdg", "categorical", ("-11", "211", "22")))
    assert sets.values.tolist() == [[1.5, 1], [4.5, 2], [2.5, 0], [3.5, 2]]
    assert (sets.weights.tolist(), sets.groups.tolist()) == ([2, 0, 1, 1], ["A", "B", "B"])
    assert (sets.target.tolist(), sets.target.dtype) == ([1, 0, 0], np.int64)
    assert sets.roles == Roles(("run", "jet"), ("top",), "w", "site", ("pt",))
    assert read_sets(write(TABLE), set="run,jet", target="top, mass").target.tolist() == [[1, 0.5], [0, 7], [0, 8]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": "tpo"}, "no column 'tpo' .*Did you mean 'top'"),
        ({"target": "pt"}, r"'pt' varies within set '1, 0': '1.5' at row 1 \(line 2\), '4.5' at row 4"),
        ({"group": "pdg", "categorical": None}, "group 'pdg' varies"),
        ({"weight": "pdg", "categorical": None}, "row 2.*the weight is '-11"),
        ({"target": "jet"}, "both --set and --target"),
        ({"positions": "pt,pdg"}, "both --categorical and --positions"),
        ({"positions": "site", "group": None}, "expected a number, got 'A'"),
        ({"weight": "w,pt"}, "takes one column"),
    ],
)
def test_wrong_roles(change, message, write):
    with pytest.raises(InputError, match=message):
        read_sets(write(TABLE), **ROLES | change)


def labelled(write, *labels):
    return read_sets(write("set_id,x,target\n" + "".join(f"{i},1,{label}\n" for i, label in enumerate(labels)))).target


def test_targets_are_typed(write):
    assert labelled(write, "1", "0.0", "yes", "FALSE").tolist() == [1, 0, 1, 0]
    assert labelled(write, "yes", "no").tolist() == ["yes", "no"]
    assert labelled(write, "None", "Mild").tolist() == ["None", "Mild"]
    assert labelled(write, 2**53 + 1, 2**53).tolist() == [2**53 + 1, 2**53]
    assert labelled(write, "1.10", "1.1x", "a", "b").tolist() == ["1.10", "1.1x", "a", "b"]
    with pytest.raises(InputError, match="missing .* for set '1'"):
        labelled(write, "1", "NA")
    with pytest.raises(InputError, match="row 3.*got 'high'"):
        labelled(write, "1.5", "2.5", "high")
    with pytest.raises(InputError, match="mixes numbers and words"):
        labelled(write, "1", "2", "other")
    with pytest.raises(InputError, match="differ only in case"):
        labelled(write, "cat", "Cat", "dog")


def test_a_target_may_stand_in_one_row_of_its_set(write):
    assert read_sets(write("set_id,x,target\na,1,\na,2,5\nb,3,6\nb,4,\n")).target.tolist() == [5, 6]


def test_a_file_of_targets_adds_empty_sets(write):
    data = write("set_id,x\n7,1\n007,2\n7,3\n")
    targets = write("Set_ID;site;energy\n07;A;0,5\n007;B;1,5\n7;B;2,5\n", "targets.csv")
    with pytest.warns(SetwiseWarning, match="empty sets"):
        sets = read_sets(data, targets=targets, group="site")
    assert (sets.ids.tolist(), sets.sizes.tolist()) == (["7", "007", "07"], [2, 1, 0])
    assert (sets.target.tolist(), sets.groups.tolist(), sets.roles.target) == (
        [2.5, 1.5, 0.5],
        ["B", "B", "A"],
        ("energy",),
    )
    with pytest.warns(SetwiseWarning, match="empty sets"):
        unlabelled = read_sets(data, like=sets, targets=write("set_id\n9\n7\n", "ids.csv"))
    assert (unlabelled.sizes.tolist(), unlabelled.target) == ([2, 1, 0], None)
    with pytest.raises(InputError, match="no target for set '007'"):
        read_sets(data, targets=pl.DataFrame({"set_id": [7], "y": [1]}))
    with pytest.raises(InputError, match="varies within set '7'"):
        read_sets(data, targets=write("set_id,y\n7,1\n007,1\n7,2\n", "twice.csv"))


def test_like_finds_the_columns_of_a_file_saved_another_way(write):
    known = read_sets(write(TABLE), positions="pt", **ROLES)
    other = write("note; PDG ;W;Pt;JET;Run;TOP\nx;13,0;3;0,5;5;9;\ny;22;1;1;5;9;\n".encode("utf-16"))
    sets = read_sets(other, like=known)
    assert sets.columns == (Column("pt"), Column("pdg", "categorical", ("13", "22")))
    assert (sets.values.tolist(), sets.weights.tolist(), sets.target) == ([[0.5, 0], [1, 1]], [3, 1], None)
    assert (sets.roles.set, sets.roles.positions) == (("run", "jet"), ("pt",))
    assert read_sets(write(TABLE), like=known, target=known.roles.target).target.tolist() == [1, 0, 0]
    for name in ("pt", "w", "jet"):
        with pytest.raises(InputError, match=f"no column '{name}'"):
            read_sets(pl.read_csv(write(TABLE)).drop(name), like=known)


def test_like_matches_nameless_columns_in_order(write):
    from_arrays = Sets.from_list([[[1.0, 2.0]]])
    assert read_sets(write("set_id,a,b,target\ns,1,2,0\n"), like=from_arrays).values.tolist() == [[1, 2]]
    with pytest.raises(InputError, match="needs 2 feature columns"):
        read_sets(write("set_id,a,b,c\ns,1,2,3\n"), like=from_arrays)
    named = read_sets(write("set_id,a,b,target\ns,1,2,0\n"))
    with pytest.warns(SetwiseWarning, match="matched in order"):
        assert read_sets(write("s,3,4\ns,5,6\n"), like=named, set=1).values.tolist() == [[3, 4], [5, 6]]
    sets = read_sets(np.array([[[5.0, 6.0]]]), like=named)
    assert (sets.columns, sets.values.tolist()) == (named.columns, [[5, 6]])


def test_categories_and_truth_agree_between_formats(write, assert_same):
    text = write("set_id,code,flag,element\n1,211,TRUE,Na\n1,-11.0,no,Na\n2,,,Na\n")
    columns = {"set_id": [1.0, 1.0, 2.0], "code": [211.0, -11.0, np.nan], "flag": [True, False, None], "element": "Na"}
    sets = read_sets(text, categorical="code")
    assert_same(read_sets(pl.DataFrame(columns), categorical="code"), sets)
    assert [column.categories for column in sets.columns] == [("-11", "211"), (), ("Na",)]


def test_names_are_literal():
    frame = pl.DataFrame({"^a.*$": ["s", "s"], "*": [1.0, 2.0], "x,y": [3, 3], "count": [0.5, 1.5]})
    sets = read_sets(frame, set="^a.*$", target="x,y")
    assert (sets.values.tolist(), sets.target.tolist()) == ([[1, 0.5], [2, 1.5]], [3])


def leak_table(**columns):
    owner = np.repeat(np.arange(40), 3)
    base = {"set_id": owner, "x": np.random.default_rng(0).normal(size=120), "target": owner % 2}
    return pl.DataFrame(base | {name: [make(index) for index in owner.tolist()] for name, make in columns.items()})


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"name": lambda i: f"{'NON-' * (i % 2)}MUSK-{i}"}, "'name' gives the target away"),
        ({"set_id": lambda i: f"{'NON-' * (i % 2)}MUSK-{i}"}, "ids in 'set_id' give the target away"),
        ({"copy": lambda i: 5.0 - i % 2}, "'copy' gives the target away"),
        ({"target": lambda i: i**0.5, "joules": lambda i: 4.184 * i**0.5}, "'joules' gives the target away"),
        ({"name": lambda i: f"sample{i}"}, "'name' looks like names"),
    ],
)
def test_a_column_that_gives_the_target_away(columns, message):
    with pytest.warns(SetwiseWarning, match=message):
        read_sets(leak_table(**columns))


def test_honest_columns_raise_no_doubt():
    assert len(read_sets(leak_table(site=lambda i: "abc"[i % 3], age=lambda i: i * 1.5)).columns) == 3
