"""Free text, hashed categories and vectors."""

import random

import numpy as np
import polars as pl
import pytest

from setwise._build.align import align_columns
from setwise._reading.read import read_sets
from setwise._sets import Column
from setwise._sources import limits
from setwise.errors import InputError

WORDS = {
    "latin": ("the parcel came late and broken but tasted good", " "),
    "cyrillic": ("посылка пришла поздно но чай очень вкусный", " "),
    "hindi": ("पार्सल देर से आया लेकिन चाय अच्छी थी", " "),
    "chinese": ("包裹 很晚 才到 但是 茶叶 味道 不错", ""),
    "thai": ("พัสดุ มาช้า แต่ ชา อร่อย มาก", ""),
}


def table(cells):
    return pl.DataFrame({"set_id": np.arange(len(cells)) // 3, "note": cells})


def strings(sets):
    return [None if np.isnan(code) else sets.columns[0].categories[int(code)] for code in sets.values[:, 0]]


@pytest.mark.parametrize("script", WORDS)
def test_free_text_is_told_from_categories(script, tmp_path, stream, assert_same):
    rng, (words, space) = random.Random(0), WORDS[script]
    cells = [space.join(rng.choices(words.split(), k=rng.randint(2, 7))) for _ in range(300)] + [None]
    sets = read_sets(table(cells))
    assert (sets.columns[0].kind, strings(sets)) == ("text", cells)
    table(cells).write_parquet(tmp_path / "data")
    assert_same(stream(tmp_path / "data"), sets)
    assert read_sets(table(cells[:4] * 50)).columns[0].kind == "categorical"


def test_numbers_beside_ranges_are_categories():
    assert read_sets(table(["1", "1", "2", "2", "3-4", "5+"])).columns[0].categories == ("1", "2", "3-4", "5+")


def test_a_models_text_column_keeps_the_datas_strings():
    model = read_sets(table(["a"]), text="note")._with(columns=(Column("note", "text"),))
    other = table(["b", "007", None])
    for sets in (read_sets(other, like=model), align_columns(read_sets(other, categorical="note"), model.columns)):
        assert (sets.columns[0].kind, strings(sets)) == ("text", ["b", "007", None])


def test_too_many_categories_are_hashed(tmp_path, stream, assert_same, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CATEGORIES", 10)
    frame = table(["123456789", *(f"k{row % 40}" for row in range(299))])
    sets = read_sets(frame)
    # 0xCBF43926 is the published check value of CRC-32.
    assert (sets.columns[0].hashed, sets.values[0, 0], len(np.unique(sets.values))) == (True, 0x3926, 41)
    frame.write_parquet(tmp_path / "data")
    assert_same(stream(tmp_path / "data"), sets)
    for few in (read_sets(frame[:6], like=sets), align_columns(read_sets(frame[:6]), sets.columns)):
        assert few.values.tolist() == sets.values[:6].tolist()
    listed = read_sets(frame[:6])
    assert strings(stream(tmp_path / "data", like=listed)) == frame["note"].to_list()
    with pytest.raises(InputError, match="like=model"):
        align_columns(sets, listed.columns)


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float16, 2)])
def test_a_list_in_rows_that_share_an_id_is_a_vector(dtype, tmp_path, stream):
    frame = pl.DataFrame({"slide": list("aba"), "v": pl.Series([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]).cast(dtype)})
    frame.write_parquet(tmp_path / "data")
    for sets in (read_sets(frame.to_pandas(), set="slide"), stream(tmp_path / "data", set="slide", features="v")):
        assert (sets.values.tolist(), sets.sizes.tolist()) == ([[1, 2], [5, 6], [3, 4]], [2, 1])
        assert read_sets(frame[1], like=sets).values.tolist() == [[3, 4]]
