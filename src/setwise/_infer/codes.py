"""Telling codes that are mostly digits, such as order numbers and postal codes, from a quantity with typing errors."""

import re

import numpy as np
import polars as pl

# Letters in front are no slip of the hand, unless they look like digits or are a currency.
_PREFIXED = r"^[A-Za-z]{1,5}[-_/]?[0-9]{2,}[A-Z]?$"
_NO_PREFIX = r"^(?:[OoIl]+|USD|EUR|GBP|CHF|Rs|kr|ca)[0-9]"
_SUFFIXED = r"^[0-9]{4,}(?:-?[A-HJ-NP-Z]{1,2}|[-/][0-9]{1,4})$"
_NAME = re.compile(r"(?:(?i:(?:^|[^a-z])(?:id|no|nr|sku|zip|ref|key|[a-z]*code))|[a-z](?:I[dD]|No))$")


def code_among(name: str, numbers: pl.Series, words: pl.Series) -> str | None:
    """Return a cell that shows a column to hold codes, given its distinct cells that are numbers and that are not."""
    if not len(numbers) or not numbers.str.contains("^[0-9]+$").all():
        return None
    if len(padded := numbers.filter(numbers.str.contains("^0[0-9]{2}"))):
        return padded[0]
    with_digits = words.filter(words.str.contains("[0-9]"))
    if len(words) and _NAME.search(name):
        return words[0]
    prefixed = with_digits.filter(with_digits.str.contains(_PREFIXED) & ~with_digits.str.contains(_NO_PREFIX))
    if len(prefixed) >= 3:
        return prefixed[0]
    # Less will do where the numbers are long, and nearly all equally long.
    lengths = np.bincount(numbers.str.len_bytes().to_numpy())
    if lengths.max() < 0.9 * len(numbers) or lengths.argmax() < 4:
        return None
    if len(capitals := prefixed.filter(prefixed.str.contains("^[A-Z]"))):
        return capitals[0]
    suffixed = with_digits.filter(with_digits.str.contains(_SUFFIXED))
    # One suffix throughout is a unit, as in 1200W.
    return suffixed[0] if suffixed.str.replace("^[0-9]+", "").n_unique() > 1 else None
