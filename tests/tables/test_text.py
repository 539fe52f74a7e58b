"""Delimited text: what is read, what is ambiguous, and what the messages say."""

import gzip
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest

from setwise._reading.read import read_sets
from setwise._sources import limits
from setwise.errors import InputError, LimitError, SetwiseWarning

nan = np.nan


@pytest.mark.parametrize(
    "text",
    [
        "set_id,x,y\na,1.5,2\nb,3,4\n",
        "sep=;\nset_id;x;y\na;1,5;2\nb;3;4\n",
        "  set_id    x   y\n  a       1.5 2  \n  b  \t     3   4",
        "# made by hand, in May\n# set_id x y\na 1.5 2\nb 3 4\n",
        "# a, b, c\nset_id,x,y\na,1.5,2\nb,3,4\n",
        '"set_id" "x" "y"\n"1" "a" 1.5 2\n"2" "b" 3 4\n',
        'set_id, "x", "y"\n"a", "1.5", 2\n"b", 3, "4"\n',
        "Unnamed: 0,set_id,x,y\n0,a,1.5,2\n1,b,3,4\n",
        "set_id,x,y,,\r\r\na,+1.5,2e0,,\r\r\nb,3.,4,,\r\r\n\x1a",
        "One, two, three\n\nset_id,x,y\na,1.5,2\n   \nb,3,4\n,,\n",
    ],
)
def test_layouts(text, write):
    sets = read_sets(write(text))
    assert (sets.ids.tolist(), sets.values.tolist()) == (["a", "b"], [[1.5, 2], [3, 4]])
    assert [column.name for column in sets.columns] == ["x", "y"]


@pytest.mark.parametrize(
    ("text", "comma", "point"),
    [
        ("set_id;x\na;1,234\nb;5\n", 1.234, 1234),
        ("set_id;x\na;1.234\nb;5\n", 1234, 1.234),
        ('set_id,x\na,"1,234"\nb,5\n', 1.234, 1234),
    ],
)
def test_an_ambiguous_number_asks_for_the_flag_that_settles_it(text, comma, point, write):
    with pytest.raises(InputError, match=r"'1.234'.*--decimal-comma or --decimal-point"):
        read_sets(write(text))
    assert read_sets(write(text), decimal_comma=True).values[0, 0] == comma
    assert read_sets(write(text), decimal_comma=False).values[0, 0] == point


def test_one_column_settles_the_decimal_mark_of_another(write):
    assert read_sets(write("set_id\tx\ty\na\t1.234\t0,5\n")).values.tolist() == [[1234, 0.5]]
    assert read_sets(write("set_id;x;y\na;1,234;0.5\n")).values.tolist() == [[1234, 0.5]]
    sets = read_sets(write("set_id;x;target\na;1.234;0,5\n"))
    assert (sets.values.tolist(), sets.target.tolist()) == ([[1234]], [0.5])


@pytest.mark.parametrize("n_rows", [30, 20_000])
def test_a_stray_word_is_reported_with_its_row(n_rows, write):
    rows = [f"{index // 3},{index / 8}" for index in range(n_rows)]
    rows[-2] = f"{(n_rows - 2) // 3},oops"
    path = write("\n".join(["Title", "", "set_id,mass", *rows]))
    with pytest.raises(
        InputError, match=rf"'mass', row {n_rows - 1} \(line {n_rows + 2}\): expected a number, got 'oops'"
    ):
        read_sets(path)
    expected = np.arange(n_rows) / 8
    expected[-2] = nan
    np.testing.assert_array_equal(read_sets(path, missing="oops").values[:, 0], expected)
    if n_rows < 100:
        assert "oops" in read_sets(path, categorical="mass").columns[0].categories


def test_a_decimal_comma_far_below_the_sample_is_still_seen(write):
    assert read_sets(write("set_id\tx\n" + "a\t1\n" * 30_000 + "a\t2,5\n")).values[-1, 0] == 2.5


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("set_id,x\n", "no rows of data"),
        ("set_id,x\na,1\na,2\nb,1,5\n", "line 4: expected 2 cells, got 3"),
        ("set_id x y\na 1 2\nb 3 4\nb 3\n", "line 4: expected 3 cells, got 2"),
        ("set_id,x,x\na,1,2\n", "2 columns named 'x'"),
        ("set_id,x\na,1\n\n,2\n", r"line 4\): the set's id is missing"),
        ("set_id,x\na,1\nb,-inf\n", "row 2.*'-inf' is infinite"),
        ("set_id,x\na,1e999\n", "infinite"),
        ("set_id;x\na;1,5\na;2,5\nb;2.5\n", "got '2.5'.*--decimal-point"),
        ("set_id,x\na,$5\nb,€6\n", "got '€6'.*one currency"),
        ("set_id,x,y\na,1,2\na,3,4\nb,5\n", "line 4: fewer than 3 cells"),
        ("set_id,x\na,1.5 kg\nb,2.5 kg\n", "got '1.5 kg'"),
        ("set_id,x\nid,kg\na,1\nb,2\n", "row 1.*got 'kg'"),
        ("jet,x\na,1\n", "Pass --set. Its columns are 'jet', 'x'"),
        (b"set_id,x\na\0,1\n", "line 2: a zero byte"),
        (gzip.compress(b"set_id,x\na,1\n" * 50, mtime=0)[:-9], "compressed file"),
    ],
)
def test_errors_name_their_cause(text, message, write):
    with pytest.raises(InputError, match=message):
        read_sets(write(text))


@pytest.mark.parametrize(
    ("text", "message", "values"),
    [
        ("set_id,x,y\na,1,2\na,3\nb,5\n", "line 3 and 1 more: fewer than 3 cells", [[1, 2], [3, nan], [5, nan]]),
        ("set_id,x,y\na,1,2\na,3,4\nEnd of report\n", "line 4: not a row", [[1, 2], [3, 4]]),
        ("set_id,x,\na,1,2.5\nb,3,2.5\n", "has no name", [[1, 2.5], [3, 2.5]]),
        ("set_id,x\na,1\nb,-999\n", "read as missing", [[1], [nan]]),
    ],
)
def test_doubts(text, message, values, write):
    with pytest.warns(SetwiseWarning, match=message):
        np.testing.assert_array_equal(read_sets(write(text)).values, values)


@pytest.mark.parametrize("name", ["η", "→", "12 €", "東京"])
def test_utf8_with_one_rare_letter_is_not_taken_for_cp1252(name, write):
    for n_rows in range(1, 12):
        rows = "".join(f"{row // 3};0.{row * 37}1;a\n" for row in range(n_rows))
        assert read_sets(write(f"set_id;x;{name}\n{rows}"), decimal_comma=False).columns[1].name == name


def test_a_file_in_two_encodings_merges_no_ids_and_says_which_was_chosen(write):
    with pytest.warns(SetwiseWarning, match="read as cp1252"):
        assert len(read_sets(write(b"set_id,x\nM\xc3\xbcller,1\nM\xf6ller,2\n"))) == 2


def test_quotes_inside_a_cell_swallow_no_rows(write):
    sets = read_sets(write('set_id,size,x\na,disc 5",1\nb,disc 3",2\nc,"two\nlines",3\n'))
    assert sets.columns[0].categories == ('disc 3"', 'disc 5"', "two\nlines")
    assert sets.values[:, 1].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match="stray quote"):
        read_sets(write('set_id,size,x\na,"big,1\nb,small,2\nc,big",3\nd,big,4\n'))


def test_a_header_of_numbers_is_known_by_its_set_column(write):
    sets = read_sets(write("shop,2019,2020\na,1,2\nb,3,4\n"), set="Shop")
    assert [column.name for column in sets.columns] == ["2019", "2020"]


def test_flags_overrule_every_guess(write):
    text = "a:b\nx:y\nset_id:2019\nЖ:-999\nЖ:1,5\n".encode("koi8-r")
    options = {"separator": ":", "encoding": "koi8-r", "skip_rows": 2, "header": True, "decimal_comma": True}
    sets = read_sets(write(text), missing=-999, format="csv", **options)
    assert (sets.ids.tolist(), sets.columns[0].name) == (["Ж"], "2019")
    np.testing.assert_array_equal(sets.values, [[nan], [1.5]])
    assert read_sets(write("a,b\nc,d\n"), header=False, set="column_1").ids.tolist() == ["a", "c"]


@pytest.mark.parametrize("option", [{"separator": "ab"}, {"encoding": "no-such"}, {"format": "doc"}, {"skip_rows": -1}])
def test_bad_options(option, write):
    with pytest.raises(InputError, match="--" + next(iter(option)).replace("_", "-")):
        read_sets(write("set_id,x\na,1\n"), **option)


def test_a_zip_of_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("table.csv", "set_id,x\na,1\n")
    assert read_sets(tmp_path / "table.zip").values.tolist() == [[1]]


@pytest.mark.parametrize(
    ("limit", "value", "content", "message"),
    [
        ("MAX_COLUMNS", 3, "set_id,a,b,c\ns,1,2,3\n", "more than 3 columns"),
        ("MAX_LINE_BYTES", 20, "set_id,a\ns,1\ns," + "1" * 30, "line longer"),
        ("MAX_UNPACKED_BYTES", 1000, gzip.compress(b"set_id,a\n" + b"s,1\n" * 1000, mtime=0), "unpacks to more"),
    ],
)
def test_limits(limit, value, content, message, write, monkeypatch):
    assert len(read_sets(write(content))) == 1
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(LimitError, match=message):
        read_sets(write(content))


@pytest.mark.parametrize(
    ("encoding", "cities"),
    [
        ("utf-8", ["½"]),
        ("utf-16-le", ["Zürich", "東京"]),
        ("cp1252", ["Besançon", "Zürich"]),
        ("cp1251", ["Казань", "Москва"]),
        ("cp932", ["大阪で買いました", "東京で買いました"]),
    ],
)
def test_encodings_are_detected(encoding, cities, write):
    text = "set_id,city\n" + "".join(f"{row},{city}\n" for row in range(3) for city in cities)
    with nullcontext() if "utf" in encoding else pytest.warns(SetwiseWarning, match=f"read as {encoding}"):
        assert read_sets(write(text.encode(encoding))).columns[0].categories == tuple(cities)
