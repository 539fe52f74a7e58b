"""Targets, groups and sample weights: cells that are no features, typed and checked to agree within their set."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from setwise._build.grouping import SET
from setwise._schema.columns import MISSING_LABELS
from setwise._schema.quoting import shown
from setwise._sources import limits
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import TRUTH, as_text, blank_missing, canonical, is_text, missing_numbers
from setwise._sources.spelling.numeric import NumberReader
from setwise._sources.table import ROW, Place, Reading
from setwise.errors import InputError

# A target with more distinct numbers than this is a quantity, and a word in it is a mistake.
_MOST_NUMBERED_CLASSES = 10
# A fit takes whole numbers for classes if there are at most this many, each in so many sets.
_MOST_GUESSED_CLASSES, _SETS_A_CLASS = 20, 5
_CURES = {
    "target": ", or pass --per-element if each row has its own, or --targets and --cutoff if each moment has",
    "cutoff": ", or pass --targets with a row for each id and cutoff",
}


def as_numbers(series: pl.Series, numbers: NumberReader, place: Place, cure: str = "") -> pl.Series:
    if dates.is_date(series.dtype):
        raise InputError(f"Column {shown(series.name)} holds dates where numbers are needed. Convert it to numbers.")
    return numbers.convert(series, is_text(series.dtype) and numbers.decimal_comma(series), place, cure).fill_nan(None)


def as_target(
    series: pl.Series,
    numbers: NumberReader,
    place: Place,
    *,
    nominal: bool,
    classes: Collection[str] = (),
    typed: bool = False,
) -> pl.Series:
    """Type a target as integers, floats or text.

    Args:
        nominal: Whether the file or the user says that it holds classes. Then NA is a class too.
        classes: A model's classes, which are never taken for missing.
        typed: Whether the source tells the text 1 from the number.
    """
    reading, name = numbers.reading, series.name
    absent = () if nominal else tuple(word for word in MISSING_LABELS if word not in classes)
    if series.dtype.is_integer() and not missing_numbers(reading):
        target = series
    elif series.dtype.is_numeric() or series.dtype in (pl.Duration, pl.Time, pl.Null):
        target = as_numbers(series, numbers, place)
    else:
        raw = as_text(series)
        text = blank_missing(raw, reading, absent).str.normalize("NFC")
        if len(words := raw.filter(text.is_null() & ~raw.is_in(reading.missing)).drop_nulls()):
            reading.findings.add("label_missing", name, word=words[0])
        if _are_spelled_classes(text, nominal=nominal, typed=typed and series.dtype != pl.Boolean):
            return text
        target = _from_text(text, numbers, place, free=not (nominal or classes))
    if nominal and target.dtype.is_numeric() and (count := target.drop_nulls().n_unique()) > 2:
        whole = (target.cast(pl.Float64) % 1 == 0).all()
        if not whole or count > min(_MOST_GUESSED_CLASSES, len(target) / _SETS_A_CLASS):
            return as_text(target)
    return target


def _are_spelled_classes(text: pl.Series, *, nominal: bool, typed: bool) -> bool:
    """Whether labels that could be numbers would lose by it: their zeros in front, their type, or their difference."""
    words = text.drop_nulls().unique()
    if not len(words) or (len(words) > _MOST_NUMBERED_CLASSES and not nominal and not _repeat(text, len(words))):
        return False
    if words.str.contains("^[0-9]+$").all():
        return typed or words.str.contains("^0[0-9]").any()
    return nominal and _share_a_number(words)


def _repeat(text: pl.Series, n_distinct: int) -> bool:
    return n_distinct <= _MOST_GUESSED_CLASSES and text.count() >= _SETS_A_CLASS * n_distinct


def _share_a_number(words: pl.Series) -> bool:
    """Whether two labels differ as 1.1 and 1.10 do."""
    decimals = words.filter(words.str.contains(r"^[0-9]+\.[0-9]*[1-9]0*$")).unique()
    return decimals.str.strip_chars_end("0").n_unique() < len(decimals)


def _from_text(text: pl.Series, numbers: NumberReader, place: Place, *, free: bool) -> pl.Series:
    reading, name = numbers.reading, shown(text.name)
    words = text.drop_nulls().unique().sort().to_list()
    limits.check_name(max(words, key=len, default=""), f"A label of {name}")
    if len(words) <= 16:
        truth = [TRUTH.get(word.lower(), {"0": 0, "1": 1}.get(canonical(word))) for word in words]
        if None not in truth and any(word.lower() in TRUTH for word in words):
            if len(set(truth)) == len(words):
                return text
            reading.findings.add("labels_as_truth", text.name, labels=words)
            return text.replace_strict(words, truth, default=None, return_dtype=pl.Int64)
    numbers.survey(text)
    numeric, other = numbers.numeric_cells(text)
    found = text.filter(numeric).unique()
    quantity = len(found) > _MOST_NUMBERED_CLASSES or found.str.contains("[.,][0-9]*[1-9]").any()
    if not free and found.str.contains(":").any():  # Times of day that name classes.
        return text
    if numeric.any() and (not other.any() or (quantity and numeric.sum() >= other.sum())):
        whole = text.cast(pl.Int64, strict=False)
        if free and len(words) <= _MOST_GUESSED_CLASSES and _share_a_number(found):
            reading.findings.add("labels_of_one_number", text.name, labels=words)
        return whole if whole.null_count() == text.null_count() else as_numbers(text, numbers, place)
    # Two labels such as <=50K and >50K are classes, whatever they look like.
    if free and len(words) > 2 and numbers.has_units(text.filter(other).unique()):
        return as_numbers(text, numbers, place, f", or --categorical {name} if the column holds classes")
    if free:
        _doubt_classes(text.name, words, numeric.sum() > other.sum(), reading)
    return text


def _doubt_classes(name: str, words: list[str], mostly_numbers: bool, reading: Reading) -> None:
    if mostly_numbers:
        reading.findings.add("labels_of_numbers_and_words", name, labels=words)
    seen: dict[str, str] = {}
    for word in words:
        if (other := seen.setdefault(word.casefold(), word)) != word and len(word) > 1:  # a and A are two letters.
            reading.findings.add("labels_differ_in_case", name, one=other, other=word)


def one_a_set(
    values: pl.Series, role: str, cells: pl.DataFrame, ids: pl.DataFrame, place: Place, reading: Reading
) -> pl.Series:
    """Reduce ``values``, a typed column of ``cells``, which is `Grouping.labels`, to one value a set."""
    name, n_sets = values.name, len(ids)
    if len(values) == n_sets:
        return values
    sets, given = cells[SET].to_numpy(), values.is_not_null().arg_true().to_numpy()
    chosen = np.arange(n_sets)
    owners, first = np.unique(sets[given], return_index=True)
    chosen[owners] = given[first]
    for row in (values != values.gather(chosen[sets])).arg_true()[:1]:
        other = int(chosen[sets[row]])
        cure = _CURES.get(role, "")
        raise InputError(
            f"The {role} {shown(name)} varies within set {set_name(ids, int(sets[row]))}: "
            f"{shown(cells[name][other])} at {place(cells[ROW][other])}, {shown(cells[name][row])} at "
            f"{place(cells[ROW][row])}. A set has one {role}: check --set and --{role.replace(' ', '-')}{cure}."
        )
    if values.null_count():
        reading.findings.add("label_in_one_row", name)
    return values.gather(chosen)


def set_name(ids: pl.DataFrame, index: int) -> str:
    return shown(", ".join(ids.row(index)))


def target_array(columns: Sequence[pl.Series]) -> np.ndarray:
    """int64 where all are whole numbers, float64 for other numbers, else text; (n,) for one column."""
    if len(columns) > 1:  # Several columns of yes and no are indicators.
        columns = [_indicator(column) if column.dtype == pl.String else column for column in columns]
    if not all(column.dtype.is_numeric() for column in columns):
        return text_array([as_text(column) for column in columns])
    exact = [column.cast(pl.Int64, strict=False) for column in columns if column.dtype.is_integer()]
    if len(exact) == len(columns) and not any(column.null_count() for column in exact):
        array = np.column_stack([column.to_numpy() for column in exact])
    else:
        array = whole_if_possible(np.column_stack([column.cast(pl.Float64).to_numpy() for column in columns]))
    return array[:, 0] if len(columns) == 1 else array


def _indicator(text: pl.Series) -> pl.Series:
    truth = text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Int64)
    return text if truth.null_count() else truth


def whole_if_possible(array: np.ndarray) -> np.ndarray:
    return array.astype(np.int64) if ((array == np.round(array)) & (np.abs(array) <= 2**53)).all() else array


def text_array(columns: Sequence[pl.Series]) -> np.ndarray:
    """Fixed-width text, or Python strings where one long cell would make that wasteful; (n,) for one column."""
    width = max(int(column.str.len_chars().to_numpy().max(initial=1)) for column in columns)
    array = np.column_stack([column.to_numpy().astype(f"U{width}" if width <= 64 else object) for column in columns])
    return array[:, 0] if len(columns) == 1 else array
