"""Hashing categories: those that are too many to list, and those that too few sets hold to be stored as they are."""

import hashlib
import re
import zlib
from functools import cache

import polars as pl

from setwise._sets import Column

# Stored models depend on the number of buckets and on the hash: neither may change.
_BUCKETS = 2**16
# A word or a category that fewer ids hold could tell who was in the data.
FEWEST_HOLDERS = 5
VEIL_RULE = "An entry that starts with # may stand for the text whose SHA-256, of UTF-8, starts with its 16 hex digits."


def bucket(label: str) -> int:
    """A category's code in a hashed column: the CRC-32 of its UTF-8 bytes, modulo 65,536."""
    return zlib.crc32(label.encode(errors="backslashreplace")) % _BUCKETS


@cache
def bucket_names() -> tuple[str, ...]:
    return tuple(f"#{index}" for index in range(_BUCKETS))


def veiled(text: str) -> str:
    """What a model stores in place of a rare word or category. Stored models depend on it."""
    return "#" + hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def is_veiled(stored: str) -> bool:
    return re.fullmatch("#[0-9a-f]{16}", stored) is not None
