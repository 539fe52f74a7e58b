"""Integer partitions (Definitions 2.3 and 5.1), as tuples of non-increasing positive parts."""

from collections.abc import Iterable, Iterator

from ..errors import InputError
from ._common import whole, within

Partition = tuple[int, ...]


def as_partition(parts: Iterable[int]) -> Partition:
    """Return ``parts`` in non-increasing order, without zeros."""
    if not isinstance(parts, Iterable):
        raise InputError(f"A partition is a sequence of whole numbers such as (3, 1, 1), got {parts!r}.")
    checked = (whole("Each part of a partition", part, 0) for part in parts)
    return tuple(sorted(filter(None, checked), reverse=True))


def partitions(weight: int, *, max_parts: int | None = None) -> Iterator[Partition]:
    """Yield the partitions of ``weight`` with at most ``max_parts`` parts, lazily, largest first part first.

    Examples:
        >>> list(partitions(4, max_parts=2))
        [(4,), (3, 1), (2, 2)]
    """
    weight = whole("weight", weight, 0)
    return _partitions(weight, weight, weight if max_parts is None else whole("max_parts", max_parts, 0))


def _partitions(weight: int, largest: int, parts: int) -> Iterator[Partition]:
    if weight == 0:
        yield ()
    elif parts:
        for first in range(min(weight, largest), (weight - 1) // parts, -1):
            for rest in _partitions(weight - first, first, parts - 1):
                yield (first, *rest)


def partition_counts(weight: int, max_parts: int) -> list[int]:
    """Return the number of partitions with at most ``max_parts`` parts, for every weight up to ``weight``."""
    max_parts = min(max_parts, weight)
    within(weight * max_parts, 10**8, "additions to count partitions", "Lower the weight or the number of parts.")
    counts = [1] + [0] * weight
    for part in range(1, max_parts + 1):
        for total in range(part, weight + 1):
            counts[total] += counts[total - part]
    return counts


def count_partitions(weight: int, *, max_parts: int | None = None) -> int:
    """Return how many partitions of ``weight`` have at most ``max_parts`` parts. Exact, in weight × parts steps.

    By conjugation this also counts the partitions with no part above ``max_parts``.

    Examples:
        >>> count_partitions(100)
        190569292
    """
    weight = whole("weight", weight, 0)
    return partition_counts(weight, weight if max_parts is None else whole("max_parts", max_parts, 0))[-1]


def conjugate(partition: Iterable[int]) -> Partition:
    """Return the partition whose Young diagram is the transpose: ``(5, 4, 1)`` gives ``(3, 2, 2, 2, 1)``.

    Examples:
        >>> conjugate((3, 1))
        (2, 1, 1)
    """
    parts = as_partition(partition)
    return tuple(sum(part > column for part in parts) for column in range(max(parts, default=0)))


def is_doubly_even(partition: Iterable[int]) -> bool:
    """Return whether the partition and its conjugate both have even parts only.

    Examples:
        >>> is_doubly_even((4, 4)), is_doubly_even((4, 2))
        (True, False)
    """
    parts = as_partition(partition)
    return parts[::2] == parts[1::2] and not any(part % 2 for part in parts)


def doubly_even_partitions(weight: int, *, max_parts: int | None = None) -> Iterator[Partition]:
    """Yield the doubly even partitions of ``weight``: those of ``weight / 4`` with each box grown to 2 × 2.

    Examples:
        >>> list(doubly_even_partitions(8))
        [(4, 4), (2, 2, 2, 2)]
    """
    weight = whole("weight", weight, 0)
    rows = None if max_parts is None else whole("max_parts", max_parts, 0) // 2
    halves = () if weight % 4 else partitions(weight // 4, max_parts=rows)
    return (tuple(2 * part for part in half for _ in range(2)) for half in halves)
