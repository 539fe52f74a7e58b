"""Columns of numbers that are written as text: their decimal mark, their stray words, and their units."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sources.spelling import dates
from setwise._sources.spelling.numbers import (
    MISSING_CATEGORIES,
    MISSING_NUMBERS,
    TRUTH,
    as_text,
    blank_missing,
    is_text,
    missing_numbers,
    parse_numbers,
    without_currency,
)
from setwise._sources.table import Place, Reading
from setwise.errors import InputError

# A number with a unit, a currency or a percent sign: not a category, and not safe to read.
_DRESSED = (
    r"^(?:[-+(]?[$€£¥<>~≈]\s?-?[0-9][0-9.,]*\)?|[-+]?[0-9][0-9.,]*\s?[%€$£°]|[-+]?[0-9]+[.,][0-9]+\s?[A-Za-zµ°/]{1,5}"
    r"|\(?[0-9][0-9.,]*\s?%?\)%?|[0-9][0-9.,]*\s?[CD]R)$"
)
# Looser forms, which codes take too: 12 kg, 5mg/dL, USD 30, but also 36 months and 12A.
_NUMBER = r"[-+−]?[0-9](?:[0-9.,]|\s[0-9]{3})*"
_WITH_UNIT = (
    rf"^(?:{_NUMBER}\s?([\p{{L}}\p{{Sc}}%‰°][\p{{L}}°/²³.]{{0,11}}[23]?)"
    rf"|-?([A-Z]{{0,2}}\p{{Sc}}\s?|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?|kr\.?)\s?){_NUMBER}[kKMB]?)$"
)
_RANGE = r"^\s*[0-9]+\s?(?:\+|[-–]\s?[0-9]+|or more)\s*$"
_MOST_UNITS = 3
_MOST_LEVELS = 5  # So few amounts, as in "36 months" and "60 months", serve as well as categories.


class NumberReader:
    """Reads the numbers of one table. The decimal mark is settled for the table as a whole."""

    def __init__(self, reading: Reading, suggested_comma: bool | None) -> None:
        self.reading, self._suggested = reading, suggested_comma
        self._marks: set[bool] = set()
        self._usual: bool | None = reading.usual.get("decimal_comma")
        self._cache: dict[str, tuple[pl.Series, _Parsed]] = {}

    @property
    def has_decimal_commas(self) -> bool:
        given = self.reading.decimal_comma
        return (self._marks or {bool(self._usual)}) == {True} if given is None else given

    def survey(self, series: pl.Series) -> None:
        """Take a column's evidence on the decimal mark. Survey every column before deciding any."""
        if is_text(series.dtype):
            parsed = self._parsed(series)
            if parsed.mark is not None and parsed.count * 2 >= len(series) - parsed.text.null_count():
                self._marks.add(parsed.mark)
        elif series.dtype.is_float() and self._suggested is False and self._usual is None:
            self._marks.add(False)

    def convert(self, series: pl.Series, decimal_comma: bool, place: Place, cure: str = "") -> pl.Series:
        """Return Float64 cells, null or NaN where missing. A cell that is no finite number is an error."""
        if is_text(series.dtype):
            numbers = self._numbers(series, decimal_comma, place, cure)
        else:
            numbers = dates.seconds(series) if series.dtype.is_temporal() else series.cast(pl.Float64)
        if marked := missing_numbers(self.reading):
            numbers = numbers.set(numbers.is_in(marked).fill_null(False), None)
        # A finite sum proves that no cell is infinite, and costs less than looking at each.
        if not np.isfinite(float(numbers.sum())) and (infinite := numbers.is_infinite()).any():
            row = int(infinite.arg_true()[0])
            raise InputError(
                f"Column {shown(series.name)}, {place(row)}: {shown(series[row])} is infinite. "
                "Replace it by a finite number, or leave the cell empty."
            )
        return numbers

    def decimal_comma(self, series: pl.Series) -> bool:
        """The decimal mark of a text column: the user's, its own, its table's, the usual one, or its format's."""
        parsed = self._parsed(series)
        if self.reading.decimal_comma is not None:
            return self.reading.decimal_comma
        comma = parsed.mark
        if comma is None and parsed.ambiguous is not None:
            marks = self._marks or ({self._usual} if self._usual is not None else set())
            comma = next(iter(marks)) if len(marks) == 1 else self._suggested
            if comma is None or ("," in parsed.ambiguous and len(marks) != 1):
                raise InputError(
                    f"Column {shown(series.name)}: {shown(parsed.ambiguous)} could have a decimal mark or a "
                    "thousands separator. Pass --decimal-comma or --decimal-point."
                )
        if comma:
            self.reading.findings.add("decimal_comma")
        elif parsed.comma is not None and parsed.text.str.contains(",", literal=True).any():
            self.reading.findings.add("thousands_comma")
        return bool(comma)

    def numeric_cells(self, series: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Masks of a text column's cells that are numbers, and that are other words than those for missing."""
        parsed = self._parsed(series)
        numeric = parsed.point.is_not_null()
        if parsed.comma is not None:
            numeric |= parsed.comma.is_not_null()
        return numeric, parsed.text.is_not_null() & ~numeric

    def readable(self, series: pl.Series) -> pl.Series:
        """Return Float64 cells, with null for the user's markers and for what is no number."""
        if is_text(series.dtype):
            parsed = self._parsed(series)
            numbers = parsed.comma if parsed.comma is not None and self.decimal_comma(series) else parsed.point
        else:
            numbers = series.cast(pl.Float64, strict=False)
        marked = missing_numbers(self.reading)
        return numbers.filter(~numbers.is_in(marked)) if marked else numbers

    def currency(self, series: pl.Series) -> str:
        return self._parsed(series).currency if is_text(series.dtype) else ""

    def _parsed(self, series: pl.Series) -> "_Parsed":
        cached = self._cache.get(series.name)
        if cached is None or cached[0] is not series:
            cached = self._cache[series.name] = (series, _parse(series, self.reading))
        return cached[1]

    def holds_numbers(self, series: pl.Series, counts: pl.Series | None) -> bool:
        """Whether a text column is meant as numbers, so that any other cell in it is a mistake."""
        numeric, words = self.numeric_cells(series)
        n_numbers, n_words = (mask.sum() if counts is None else counts.filter(mask).sum() for mask in (numeric, words))
        if n_numbers and n_words and self._are_ranges(series, numeric, words):
            return False
        if n_numbers >= n_words:
            # A column of nothing but "Na" is sodium, and not a column of missing numbers.
            return bool(n_numbers or not blank_missing(as_text(series), self.reading, MISSING_CATEGORIES).count())
        distinct = self._parsed(series).text.filter(words).unique()
        if self.has_units(distinct):
            return True
        n_distinct = series.filter(numeric).n_unique() if n_numbers else 0
        return n_distinct > 2 * len(distinct) and (n_distinct > 10 or len(distinct) == 1)

    def _are_ranges(self, series: pl.Series, numeric: pl.Series, words: pl.Series) -> bool:
        """Whether a few whole numbers stand beside ranges of them, as in 1, 2, 3-4, 5+."""
        ranges, numbers = series.filter(words), series.filter(numeric)
        if not ranges.str.contains(_RANGE).all() or numbers.str.contains("[.,]").any() or numbers.n_unique() > 10:
            return False
        self.reading.findings.add("ranges", series.name, example=ranges[0])
        return True

    def has_units(self, words: pl.Series) -> bool:
        """Whether these distinct cells are amounts with units. Warns where they may as well be codes."""
        if words.str.contains(_DRESSED).sum() * 2 > len(words):
            return True
        amounts = words.filter(words.str.contains(_WITH_UNIT)).sort()
        if len(amounts) * 2 <= len(words):
            return False
        units = amounts.str.replace(_WITH_UNIT, "$1$2").unique()
        spaced = amounts.str.contains(r"\s").all()
        if units.is_in(["st", "nd", "rd", "th"]).all() or (len(units) > _MOST_UNITS and not spaced):
            return False
        if len(amounts) > _MOST_LEVELS and len(units) <= _MOST_UNITS and not units.str.contains("^[A-Z]$").all():
            return True
        if len(units) * 2 <= len(amounts) or len(units) == 1:
            self.reading.findings.add("amounts_as_words", words.name, examples=amounts.head(3).to_list())
        return False

    def _numbers(self, series: pl.Series, decimal_comma: bool, place: Place, cure: str) -> pl.Series:
        parsed = self._parsed(series)
        del self._cache[series.name]
        numbers = parsed.comma if decimal_comma else parsed.point
        if numbers is None:
            numbers = parse_numbers(parsed.text, decimal_comma=True)
        if numbers.null_count() > parsed.text.null_count():
            self._refuse(parsed.text, numbers.is_null() & parsed.text.is_not_null(), decimal_comma, place, cure)
        if parsed.text.null_count() > series.null_count():
            self.note_missing(as_text(series), parsed.text)
        return numbers

    def _refuse(self, text: pl.Series, stray: pl.Series, decimal_comma: bool, place: Place, cure: str) -> NoReturn:
        row, count = int(stray.arg_true()[0]), int(stray.sum())
        cell = text[row]
        if without_currency(text[row : row + 1])[1]:
            cure = "Give the column in one currency."
        elif parse_numbers(text[row : row + 1], decimal_comma=not decimal_comma).count():
            cure = f"Use one decimal mark throughout, or pass --decimal-{'point' if decimal_comma else 'comma'}."
        else:
            cure = f"Write a bare number there, or pass --missing {shown(cell)} if it means missing{cure}."
        others = f" (and {count - 1:,} more cells)" if count > 1 else ""
        raise InputError(
            f"Column {shown(text.name)}, {place(row)}: expected a number, got {shown(cell)}{others}. {cure}"
        )

    def note_missing(self, before: pl.Series, after: pl.Series) -> None:
        words = before.filter(after.is_null()).drop_nulls().unique().sort()
        if len(words):
            self.reading.findings.add("missing_words", before.name, words=words.to_list())


@dataclass(frozen=True)
class _Parsed:
    """A text column read with either decimal mark. ``comma`` is None where no cell would differ."""

    text: pl.Series
    point: pl.Series
    comma: pl.Series | None = None
    mark: bool | None = None  # True if more cells need a decimal comma, False if more need a point.
    ambiguous: str | None = None  # A cell that the two read differently.
    currency: str = ""

    @property
    def count(self) -> int:
        return max(self.point.count(), 0 if self.comma is None else self.comma.count())


def _parse_plain(text: pl.Series, reading: Reading) -> _Parsed | None:
    """The usual long column, at the cost of one cast: numbers with a decimal point, and words for missing."""
    if len(text) <= 4096 or _parse(text.head(1024), reading).mark is not False:
        return None
    point = text.cast(pl.Float64, strict=False).fill_nan(None)
    absent = point.is_null()
    if blank_missing(text.filter(absent), reading, MISSING_NUMBERS).count():
        return None
    return _Parsed(text.set(absent, None), point, mark=False)


def _parse(series: pl.Series, reading: Reading) -> _Parsed:
    text = as_text(series)
    if (plain := _parse_plain(text, reading)) is not None:
        return plain
    # Columns of words repeat a few cells many times: parse each once.
    if len(text) > 4096 and text.head(4096).n_unique() < 256 and len(cells := text.unique()) * 8 < len(text):
        few = _parse(cells, reading)
        where = text.replace_strict(cells, pl.int_range(len(cells), eager=True), return_dtype=pl.Int64)
        comma = None if few.comma is None else few.comma.gather(where)
        return _Parsed(few.text.gather(where), few.point.gather(where), comma, few.mark, few.ambiguous, few.currency)
    text = blank_missing(text, reading, MISSING_NUMBERS)
    point = parse_numbers(text, decimal_comma=False)
    currency = ""
    if point.null_count() > text.null_count():
        bare, currency = without_currency(text)
        if bare is not text:
            text, point = bare, parse_numbers(bare, decimal_comma=False)
        truth = text.str.to_lowercase().replace_strict(TRUTH, default=None, return_dtype=pl.Float64)
        either = point.fill_null(truth)
        if truth.count() and either.null_count() == text.null_count() and either.drop_nulls().is_in([0.0, 1.0]).all():
            reading.findings.add("yes_and_no", series.name)
            return _Parsed(text, either, either)
    if not point.count() and text.drop_nulls().head(1).str.contains(r"\d:\d\d|^P\d*D?T").any():
        clock = dates.parse_durations(text)
        if clock.null_count() == text.null_count():
            reading.findings.add("clock_times", series.name)
            return _Parsed(text, clock, clock)
    if not text.str.contains("[.,]").any():
        return _Parsed(text, point, currency=currency)
    comma = parse_numbers(text, decimal_comma=True)
    only_point, only_comma = (
        (point.is_not_null() & comma.is_null()).sum(),
        (comma.is_not_null() & point.is_null()).sum(),
    )
    differing = text.filter(point != comma)
    mark = None if only_point == only_comma == 0 else only_comma > only_point
    return _Parsed(text, point, comma, mark, differing[0] if len(differing) else None, currency)
