"""What the reader refuses, and where it starts to stream. The user's page on data repeats these figures."""

import os

from setwise.errors import LimitError

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 100_000
MAX_LINE_BYTES = 64 * 2**20
MAX_UNPACKED_BYTES = 16 * 2**30

# Parquet with more cells than this is read in batches of about BATCH_CELLS into an array mapped from disk.
STREAM_CELLS = 25_000_000
BATCH_CELLS = 4_000_000


def check_columns(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise LimitError(
            f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit. "
            "Give one row per element, or keep fewer columns."
        )


def check_unpacked(size: int, source: str) -> None:
    """Refuse a file that must be held whole and would take ``size`` bytes."""
    limit = min(MAX_UNPACKED_BYTES, _memory() // 4)
    if size > limit:
        raise LimitError(
            f"{source} unpacks to more than {limit / 2**30:.3g} GiB, the limit for a file that is read whole. "
            "Save it as Parquet, which is streamed."
        )


def _memory() -> int:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return 4 * MAX_UNPACKED_BYTES
