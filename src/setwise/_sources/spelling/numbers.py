"""Numbers as people write them: decimal commas, thousands separators, and the words for missing."""

import re
import unicodedata

import polars as pl

from setwise._schema.columns import MISSING_CATEGORIES
from setwise._sources.spelling.dates import seconds
from setwise._sources.table import Reading

# Missing among numbers, in any case.
MISSING_NUMBERS = (
    *dict.fromkeys(word.lower() for word in MISSING_CATEGORIES),
    *("-nan", "n.a.", "n.a", "#na", "#n/a n/a", "nil", "missing", "-", "--", "–", "—", ".", "(blank)", "(null)"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),
)
TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}

_SPACES = "[ '’\u00a0\u202f\u2009]"
_GROUPED = "^[+-]?[1-9][0-9]{{0,2}}(?:(?:{mark}[0-9]{{3}})+|(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}})(?:{point}[0-9]*)?$"
_CURRENCY = r"(?:[A-Z]{1,2}\$|\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD)"
_DIGITS = r"[.,]?[0-9](?:[0-9.,'’\s]*[0-9])?"
_AMOUNT = (
    rf"^(?:[-+−(]?\s*{_CURRENCY}\s*(?:[-+−(]?\s*{_DIGITS}\s*[-)]?|[-–])"
    rf"|[-+−(]?{_DIGITS}[-)]?\s*{_CURRENCY}\)?|\(\s*{_DIGITS}\s*\)|{_DIGITS}-)$"
)
_WHOLE = re.compile(r"([+-]?)(0|[1-9][0-9]*)(?:\.0*)?")
_DECIMAL = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?")
_NUMBER_LIKE = re.compile(r"[+\-−]?(?:[0-9][0-9.,'’ \u00a0\u202f]*|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?|[+-]?(?i:inf)")


def looks_numeric(cell: str) -> bool:
    """Whether a stripped cell could be a number in any spelling."""
    return bool(_NUMBER_LIKE.fullmatch(cell))


def parse_numbers(text: pl.Series, *, decimal_comma: bool) -> pl.Series:
    """Read stripped text as Float64 with one decimal mark; null where it is no number."""
    if not decimal_comma:
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain.fill_nan(None)
    mark, point = (r"\.", ",") if decimal_comma else (",", r"\.")
    cell = pl.col("text")
    separators = f"(?:{mark}|{_SPACES})"
    grouped = cell.str.contains(_GROUPED.format(mark=separators, point=point))
    bare = pl.when(grouped).then(cell.str.replace_all(separators, "")).otherwise(cell)
    frame = text.str.replace("−", "-", literal=True).to_frame("text").select(bare.alias("text"))
    if decimal_comma:
        frame = frame.select(pl.when(~cell.str.contains(".", literal=True)).then(cell.str.replace(",", ".")))
    return frame.to_series().cast(pl.Float64, strict=False).fill_nan(None).alias(text.name)


def without_currency(text: pl.Series) -> tuple[pl.Series, str]:
    """Write amounts as bare numbers, with a minus for (3.25) and 3.25-. Also return the currency, if there is one.

    Only the first currency is removed, so that an amount in another one is no number.
    """
    amounts = text.str.contains(_AMOUNT).fill_null(False)
    if not amounts.any():
        return text, ""
    signs = text.filter(amounts).str.extract(f"({_CURRENCY})").drop_nulls()
    currency = signs[0] if len(signs) else ""
    bare = text.str.replace(rf"\s*{re.escape(currency)}\s*", "") if currency else text
    bare = bare.str.replace(rf"^\(\s*({_DIGITS})\s*\)$", "-$1").str.replace(rf"^({_DIGITS})-$", "-$1")
    bare = bare.str.replace(r"^[-–]$", "0")  # The zero of accounts, as in "$ -".
    is_bare = bare.str.contains(rf"^[-+−]?{_DIGITS}$").fill_null(False)
    return bare.zip_with(amounts & is_bare, text), currency


def blank_missing(text: pl.Series, reading: Reading, words: tuple[str, ...]) -> pl.Series:
    """Replace ``words`` and the user's own words for missing by null, in stripped text."""
    probe = text.str.to_lowercase() if words is MISSING_NUMBERS else text
    absent = probe.is_in(words) | text.is_in(reading.missing) if reading.missing else probe.is_in(words)
    return text.set(absent.fill_null(False), None) if absent.any() else text


def missing_numbers(reading: Reading) -> list[float]:
    """Those of the user's words for missing that are numbers, such as -999."""
    return [float(word) for word in reading.missing if _DECIMAL.fullmatch(word)]


def canonical(cell: str) -> str:
    """One spelling for a category or label: 211.0 becomes 211, TRUE becomes true, and 007 stays 007."""
    if whole := _WHOLE.fullmatch(cell):
        return whole[2] if whole[1] != "-" or whole[2] == "0" else f"-{whole[2]}"
    if _DECIMAL.fullmatch(cell) and ("." in cell or "+" in cell or "-" in cell):  # 1E5 and 2E10 may be codes.
        return number_text(float(cell))
    return cell.lower() if cell.lower() in ("true", "false") else unicodedata.normalize("NFC", cell)


def number_text(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**63 else repr(value)


def as_text(series: pl.Series) -> pl.Series:
    """Stripped text of any column, with null for blanks. A whole float is written as an integer."""
    if series.dtype.is_float():
        series = series.fill_nan(None)
        return series.cast(pl.String).str.strip_suffix(".0")
    if series.dtype == pl.Duration:
        return as_text(seconds(series))
    text = series.cast(pl.String)
    if series.dtype.is_integer():
        return text
    text = text.str.strip_chars()
    blank = text == ""
    return text.set(blank.fill_null(False), None) if blank.any() else text


def id_key(ids: pl.Series) -> pl.Series:
    """Ids as they are compared: in one Unicode form, and 7.0 as 7. Zeros in front and letter case count."""
    if ids.dtype != pl.String:
        return ids
    if ids.str.len_bytes().sum() != ids.str.len_chars().sum():
        ids = ids.str.normalize("NFC")
    if ids.str.contains(".0", literal=True).any():
        ids = ids.str.replace(r"^(-?(?:0|[1-9][0-9]*))\.0+$", "$1")
    return ids


def is_text(dtype: pl.DataType) -> bool:
    return dtype in (pl.String, pl.Categorical, pl.Enum)
