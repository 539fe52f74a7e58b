"""What the reader refuses, and where it starts to stream. The user's page on data repeats these figures."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from setwise._schema.quoting import shown
from setwise.errors import LimitError

MAX_COLUMNS = 20_000
MAX_CATEGORIES = 100_000  # More are hashed.
MAX_NAME_LETTERS = 1_000  # Of a column or a class, whose name is repeated in many others.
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


def check_name(name: str, what: str) -> None:
    if len(name) > MAX_NAME_LETTERS:
        raise LimitError(
            f"{what}, {shown(name)}, has {len(name):,} characters, and the limit is {MAX_NAME_LETTERS:,}. Shorten it."
        )


def check_unpacked(size: int, source: str) -> None:
    """Refuse a file that must be held whole and would take ``size`` bytes."""
    limit = min(MAX_UNPACKED_BYTES, memory_limit() // 4)
    if size > limit:
        raise LimitError(
            f"{source} unpacks to more than {limit / 2**30:.3g} GiB, the limit for a file that is read whole. "
            "Save it as Parquet, which is streamed."
        )


def check_not_forked() -> None:
    """Refuse to use Polars in a forked copy of a process that has used it: its threads are gone, and it would hang."""
    if _first_process() != os.getpid():
        raise LimitError(
            "Tables cannot be read or written in a process that was forked after one was read, because Polars would "
            "hang. Start workers with multiprocessing.get_context('spawn'), or pass them Sets that are already read."
        )


@cache
def _first_process() -> int:
    return os.getpid()


@cache
def memory_limit() -> int:
    """The machine's memory, or the limit of this process's control group or of one above it, if that is less."""
    sizes = [4 * MAX_UNPACKED_BYTES]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(sizes + [limit for limit, _ in memory_groups()])


def memory_groups(root: Path = Path("/")) -> Iterator[tuple[int, Path]]:
    """Yield the limit and the folder of each control group that bounds this process's memory, in either version."""
    groups = [Path()]
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_bytes().splitlines()
        groups += [Path(os.fsdecode(line.split(b":", 2)[-1]).lstrip("/")) for line in lines]
    top = root / "sys/fs/cgroup"
    for folder in {each for group in groups for each in (group, *group.parents)}:
        for file in (top / folder / "memory.max", top / "memory" / folder / "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # No such file, or "max".
                yield int(file.read_bytes()), file.parent
