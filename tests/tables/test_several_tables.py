"""Further tables, targets for each row, sample weights, chosen features, and records."""

import shlex
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

from setwise._build.identity import frame_like
from setwise._reading.read import read_sets
from setwise._sets import Roles
from setwise.errors import InputError, SetwiseWarning

nan = np.nan
LOG = pl.DataFrame({"set_id": [7, 8, 7], "x": [1.5, 2.5, 3.5], "target": [0, 1, 0]})
PEOPLE = pl.DataFrame({"set_id": ["9", "8"], "age": [90, 80], "site": ["s", "t"]})
CALLS = pl.DataFrame({"set_id": [5, 7, 7], "hour": [1, 2, 3], "w": [1, 1, 2]})
TABLES = {"people": PEOPLE, "calls": CALLS}


def test_each_table_is_typed_by_itself_and_follows_the_sets():
    sets = read_sets(LOG, tables=TABLES, categorical="age", ignore="people.site", time="hour", weight="w")
    people, calls = sets.tables.values()
    assert (sets.ids.tolist(), people.sizes.tolist(), calls.sizes.tolist()) == (["7", "8"], [0, 1], [2, 0])
    assert people.columns[0].categories[int(people.values.item())] == "80"
    assert (calls.values.tolist(), calls.weights.tolist(), calls.row_numbers.tolist()) == ([[2], [3]], [1, 2], [1, 2])
    assert (calls.roles, sets.roles.time) == (Roles(("set_id",), weight="w", time="hour"), None)
    new = read_sets(LOG, tables=dict(reversed(TABLES.items())), like=sets)
    assert (new.ids.tolist(), new.sizes.tolist(), list(new.tables)) == (["7", "8", "9"], [2, 1, 0], list(TABLES))
    assert new.tables["calls"].roles == calls.roles
    with pytest.raises(InputError, match="needs the table 'calls'.*--table calls=FILE"):
        read_sets(LOG, tables={"people": PEOPLE}, like=sets)
    with pytest.raises(InputError, match="No id of Table 'calls'"):
        read_sets(LOG, tables={"calls": CALLS[0]})


def test_labels_may_stand_in_a_further_table_and_are_never_its_features():
    people = pl.DataFrame({"set_id": [9, 8, 7], "age": [9.5, 8, 7], "y": [1, 0, 1], "count": [-1, 2, 3], "site": "s"})
    roles = {"target": "y", "sample_weight": "count", "group": "site", "tables": {"people": people}}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*empty sets")
        both = read_sets(LOG, targets=people, **roles)
    for sets in (read_sets(LOG, **roles), both):
        assert (sets.target.tolist(), sets.sample_weights.tolist()) == ([1, 0, 1], [3, 2, -1])
        assert (sets.tables["people"].values.tolist(), sets.sizes.tolist()) == ([[7], [8], [9.5]], [2, 1, 0])
    assert read_sets(LOG, tables={"people": people}, like=sets).groups.tolist() == ["s"] * 3
    bare = read_sets(LOG, tables={"people": people.select("set_id", "age")}, like=sets)
    assert (bare.groups, bare.sample_weights) == (None, None)


@pytest.mark.parametrize("name", ["amount", "Amount"])
def test_a_column_named_like_a_label_is_a_feature_if_it_varies_within_sets(name, write):
    targets = pl.DataFrame({"set_id": [1, 2], "amount": [5.5, 6.5], "site": ["s", "t"]})
    roles = {"targets": targets, "target": "amount", "group": "site"}
    log = pl.DataFrame({"set_id": [1, 1, 2], name: [2.0, 3.0, 4.0], "site": [7.0, 8.0, 9.0]})
    sets = read_sets(log, tables={"again": log}, **roles)
    assert sets.values.tolist() == sets.tables["again"].values.tolist() == [[2, 7], [3, 8], [4, 9]]
    for new in (
        read_sets(log, tables={"again": log}, like=sets),
        read_sets(log, tables={"again": log}, like=sets, **roles),
    ):
        assert new.values.tolist() == sets.values.tolist()
    assert sets.target.tolist() == new.target.tolist() == [5.5, 6.5]
    repeated = write(f"set_id,x,{name},site\n1,1,5.5,s\n1,2,NA,s\n1,3,,s\n2,4,6.5,t\n2,5,6.5,t\n")
    assert [column.name for column in read_sets(repeated, **roles).columns] == ["x"]


def test_the_targets_of_several_cutoffs_are_no_features_of_a_table():
    log = pl.DataFrame({"set_id": 1, "day": [1, 2], "amount": [3.0, 4.0]})
    targets = pl.DataFrame({"set_id": 1, "day": [3, 4], "amount": [5.5, 6.5], "age": [30.5, 31.5]})
    sets = read_sets(log, targets=targets, tables={"then": targets}, time="day", cutoff="day", target="amount")
    assert [column.name for column in sets.columns] == ["day", "amount"]
    assert "amount" not in [column.name for column in sets.tables["then"].columns]


def test_a_table_of_vectors_beside_a_text_file(write):
    vectors = pl.DataFrame({"set_id": [1, 1, 2], "v": [[1.5, 2.5], [3.5, 4.5], [5.5, 6.5]]})
    sets = read_sets(write("set_id,x\n1,0.5\n2,1.5\n"), tables={"vectors": vectors})
    assert (sets.values.tolist(), sets.tables["vectors"].values.tolist()) == ([[0.5], [1.5]], vectors["v"].to_list())


def test_the_fields_of_records_answer_to_their_paths():
    jets, muons = [[{"pt": 1.5, "eta": 2.5}]] * 2, [[], [{"pt": 3.5, "phi": 4.5}]]
    events = pl.DataFrame({"Jet": jets, "Muon": muons, "target": [0, 1]})
    for features in ("Jet*", "Jet_*", "Jet.*", "Jet_pt,Jet_eta", "Jet.pt,jet.eta", "Jet.pt,eta"):
        assert (sets := read_sets(events, features=features)).values.tolist() == [[1.5, 2.5]] * 2
    assert read_sets(events.drop("Muon"), like=sets).values.tolist() == [[1.5, 2.5]] * 2


def test_sets_without_a_target_can_be_left_out():
    for options in ({"targets": LOG.select("set_id", "target")[1]}, {}):
        with pytest.warns(SetwiseWarning, match="1 of 2 sets have no target"):
            sets = read_sets(LOG.with_columns(target=pl.Series([None, 1, None])), skip_unlabelled=True, **options)
        assert (sets.ids.tolist(), sets.values.tolist(), sets.row_numbers.tolist()) == (["8"], [[2.5]], [1])


def test_wildcards():
    frame = pl.DataFrame({"set_id": 1, "jet_a": 1, "jet_b": 2, "mu[0]": 3, "e": 4, "is_b": 0, "is_c": 1})
    sets = read_sets(frame, features="JET_*,mu[0]", target="is_?")
    assert (sets.values.tolist(), sets.roles.target) == ([[1, 2, 3]], ("is_b", "is_c"))
    with pytest.raises(InputError, match=r"no column 'tau\*'"):
        read_sets(frame, features="tau*")


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([1, 2, 3], [1, 3, 2]),
        ([0.5, None, 2], [0.5, 2, nan]),
        (["1,5", "NA", "2"], [1.5, 2, nan]),
        (["b", None, "a"], ["b", "a", None]),
        ([True, False, None], ["true", None, "false"]),
    ],
)
def test_a_target_for_each_row(labels, expected, tmp_path, stream):
    frame = LOG.with_columns(target=pl.Series(labels, strict=False))
    frame.write_parquet(tmp_path / "data")
    for sets in (read_sets(frame, per_element=True), stream(tmp_path / "data", per_element=True)):
        np.testing.assert_array_equal(sets.row_target, expected)
        assert (sets.target, sets.row_numbers.tolist(), len(sets.columns)) == (None, [0, 2, 1], 1)
    unlabelled = read_sets(frame.drop("target"), like=sets)
    assert (unlabelled.row_target, unlabelled.roles.per_element) == (None, True)


def test_a_varying_target_names_the_flag_and_blank_lines_are_no_rows(write):
    path = write("set_id,x,target\na,1,0\n\nb,2,\na,3,1\n")
    with pytest.raises(InputError, match="--per-element"):
        read_sets(path)
    with pytest.warns(SetwiseWarning, match="1 of 2 sets have no row with a target"):
        assert read_sets(path, per_element=True, skip_unlabelled=True).row_numbers.tolist() == [0, 2]


def test_records_and_a_new_customer_without_rows(write, assert_same):
    frame = LOG.with_columns(day=pl.lit("2024-01-31"), kind=pl.lit("k"), note=pl.lit("n"))
    sets = read_sets(frame, text="note")
    assert_same(read_sets(frame.to_dicts(), text="note"), sets)
    for nothing in ([], frame.clear(), pd.DataFrame(columns=frame.columns), write(frame.clear().write_csv())):
        new = read_sets(nothing, like=sets, targets=[{"set_id": 1}])
        assert (new.ids.tolist(), new.values.shape) == (["1"], (0, 4))
        with pytest.raises(InputError, match="no rows"):
            read_sets(nothing, like=sets)


@pytest.mark.parametrize("dtype", ["int32", "float64", "category", "str", "object", "Int64", "datetime64[ns]"])
def test_ids_keep_their_type(dtype):
    frame = LOG.to_pandas().assign(set_id=lambda log: (log["set_id"] * 1000).astype(dtype))
    result = frame_like(frame, read_sets(frame), {"prediction": np.array([0, 1])})
    assert result["set_id"].dtype == frame["set_id"].dtype
    assert frame.merge(result)["prediction"].tolist() == [0, 1, 0]


def test_the_example_reads_with_its_own_command(cli, tmp_path):
    command = cli("example", "purchases", "-o", tmp_path / "my log.csv.gz", "--sets", 300, "--json").json["command"]
    arguments = shlex.split(command)[2:-2]
    result = cli("inspect", *arguments, "--json").json
    assert [column["kind"] for column in result["columns"]] == ["date", "categorical", "numeric", "text"]
    assert (result["cutoffs"]["count"], result["tables"]["customers"]["ids"], result["warnings"]) == (4, 300, [])
    assert f"{result['cutoffs']['ids']} of its 300 ids match" in cli("inspect", *arguments).out
    options = {"set": "customer", "time": "date", "cutoff": "cutoff", "targets": tmp_path / "my log_targets.csv.gz"}
    sets = read_sets(arguments[0], **options)
    recent = [rows[rows[:, 0] > cutoff - 90 * 86400, 2].sum() for rows, cutoff in zip(sets, sets.cutoffs, strict=True)]
    assert np.corrcoef(recent, sets.target)[0, 1] > 0.4


@pytest.mark.parametrize(("ours", "theirs"), [("007", 7), ("ab7", "AB7")])
def test_ids_that_nearly_join_are_refused(ours, theirs):
    log = pl.DataFrame({"set_id": [ours, "12"], "x": [1.5, 2.5]})
    people = pl.DataFrame({"set_id": pl.Series([theirs, 12], strict=False), "age": [30, 40]})
    with pytest.raises(InputError, match=f"such as '{theirs}', differ from .* such as '{ours}'"):
        read_sets(log, tables={"people": people})
    both = log.extend(pl.DataFrame({"set_id": str(theirs), "x": 3.5}))
    assert read_sets(both, tables={"people": people}).tables["people"].sizes.tolist() == [0, 1, 1]


def test_a_label_may_name_its_table_and_is_never_taken_from_a_feature():
    log = pl.DataFrame({"set_id": [1, 1, 2], "amount": [1.5, 2.5, 3.5], "weight": [70, 71, 80]})
    tables = {"people": pl.DataFrame({"set_id": [2, 1], "amount": [20.5, 10.5], "weight": [2, 1], "age": [4, 3]})}
    sets = read_sets(log, tables=tables, target="people.amount", sample_weight="people.weight")
    again = read_sets(log[1:], tables=tables, like=sets, target="amount")
    for each in (sets, again):
        assert (each.target.tolist(), each.sample_weights.tolist()) == ([10.5, 20.5], [1, 2])
    assert again.values.tolist() == [[2.5, 71], [3.5, 80]]
    assert read_sets(log[1:], tables={"people": tables["people"].drop("weight")}, like=sets).sample_weights is None


def test_a_table_of_pandas_aggregates_joins():
    log = pd.DataFrame({"customer": [1, 1, 2], "amount": [1.5, 2.5, 3.0]})
    sets = read_sets(log, set="customer", tables={"sums": log.groupby("customer").agg({"amount": ["sum", "max"]})})
    assert sets.tables["sums"].values.tolist() == [[4, 2.5], [3, 3]]
