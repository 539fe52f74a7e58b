"""Columns of words: telling free text from categories, and hashing categories that are too many to list."""

import zlib
from functools import cache

import polars as pl

from setwise._sets import Column

# Stored models depend on the number of buckets and on the hash: neither may change.
_BUCKETS = 2**16
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_LETTERS_A_WORD = 2.5  # In scripts that put no spaces between words: about 1.6 in Chinese, and 4 in Thai.


def is_free_text(sample: pl.Series, n_distinct: int, n_cells: int) -> bool:
    """Whether a column holds phrases that seldom recur, judged on a ``sample`` of its distinct cells.

    "Strongly agree" in five variants is a category. So is "BAKED SWEET GOODS" among 300 that recur a thousand times.
    """
    spaced = int(sample.str.replace_all(_UNSPACED, " ").str.count_matches(r"\S*\p{L}\S*").sum())
    words = (spaced + int(sample.str.count_matches(_UNSPACED).sum()) / _LETTERS_A_WORD) / max(len(sample), 1)
    repeats = n_cells / max(n_distinct, 1)
    if words >= 5:
        return n_distinct >= 20 or repeats < 2
    return words >= 2 and n_distinct >= 20 and (repeats <= 20 or n_distinct >= 1000)


def bucket(label: str) -> int:
    """A category's code in a hashed column: the CRC-32 of its UTF-8 bytes, modulo 65,536."""
    return zlib.crc32(label.encode(errors="backslashreplace")) % _BUCKETS


def hashed_column(name: str) -> Column:
    return Column(name, "categorical", _bucket_names(), hashed=True)


@cache
def _bucket_names() -> tuple[str, ...]:
    return tuple(f"#{index}" for index in range(_BUCKETS))
