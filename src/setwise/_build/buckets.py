"""Hashing categories that are too many to list."""

import zlib
from functools import cache

import polars as pl

from setwise._sets import Column

# Stored models depend on the number of buckets and on the hash: neither may change.
_BUCKETS = 2**16


def bucket(label: str) -> int:
    """A category's code in a hashed column: the CRC-32 of its UTF-8 bytes, modulo 65,536."""
    return zlib.crc32(label.encode(errors="backslashreplace")) % _BUCKETS


@cache
def bucket_names() -> tuple[str, ...]:
    return tuple(f"#{index}" for index in range(_BUCKETS))
