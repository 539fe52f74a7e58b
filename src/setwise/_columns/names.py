"""Columns of numbers that carry their names, in the user's words.

A block of numbers and its names are made in one call of `named`, and are from then on only chosen and joined together.
Names are worked out when they are asked for, so they cost a fit or a prediction nothing.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any

import numpy as np

from setwise._arrays import Array


@dataclass(frozen=True)
class Name:
    """What a number is, such as ``mean of amount``, and where it comes from.

    Attributes:
        columns: The columns that it is computed from. A count of rows has none.
        table: Their table, which is "" for the main one.
        window: If it looks only at recent rows, their greatest age: in seconds for dates, else in the time's own unit.
    """

    text: str
    columns: tuple[str, ...] = ()
    table: str = ""
    window: float | None = None


def phrase(template: str, *parts: Name) -> Name:
    """Return the name that fills ``template`` with the parts, and has the sources of them all."""
    columns = dict.fromkeys(column for part in parts for column in part.columns)
    table = next((part.table for part in parts if part.table), "")
    window = next((part.window for part in parts if part.window is not None), None)
    return Name(template.format(*(part.text for part in parts)), tuple(columns), table, window)


@dataclass(frozen=True)
class Names:
    """Names that ``make`` gives when they are iterated. It must not refer to a view, which would then not be freed."""

    make: Callable[[], Iterable[Name]]

    def __iter__(self) -> Iterator[Name]:
        return iter(self.make())

    def __getitem__(self, chosen: Any) -> "Names":
        return Names(lambda: map(list(self).__getitem__, chosen))


@dataclass(frozen=True, eq=False)
class Named:
    """A matrix, and a name for each of its columns."""

    values: Array
    names: Names

    @property
    def shape(self) -> tuple[Any, ...]:
        return self.values.shape

    def __getitem__(self, chosen: Any) -> "Named":
        """Return some of the columns."""
        return Named(self.values[:, chosen], self.names[chosen])


def named(values: Array, template: str, *axes: Iterable[Name]) -> Named:
    """Name the columns by filling ``template`` with each combination of the axes' names, the last changing fastest.

    For example, ``named(sets.mean(numbers.values), "mean of {}", numbers.names)``.
    Users' text goes into axes, and never into a template.
    """
    width = values.shape[1]

    def make() -> list[Name]:
        names = [phrase(template, *parts) for parts in product(*axes)]
        if len(names) != width:
            raise AssertionError(f"'{template}' gives {len(names)} names for {width} columns.")
        return names

    return Named(values, Names(make))


def each_named(parts: dict[str, Array], *axes: Iterable[Name]) -> Named:
    """Join several blocks, each under its template, that have the same axes."""
    return joined([named(values, template, *axes) for template, values in parts.items()])


def joined(parts: Sequence[Named]) -> Named:
    names = [part.names for part in parts]
    return Named(np.hstack([part.values for part in parts]), Names(lambda: chain(*names)))


def pairs(template: str, first: Iterable[Name], second: Iterable[Name]) -> Names:
    """Return an axis that fills ``template`` with the first of each, then with the second of each, and so on."""
    return Names(lambda: [phrase(template, *pair) for pair in zip(first, second, strict=True)])


def labels(texts: Iterable[Any]) -> Names:
    """Return an axis of plain words or numbers, such as a column's categories."""
    return Names(lambda: [Name(str(text)) for text in texts])


def nothing(like: Array) -> Named:
    """Return no columns, for as many rows as ``like`` has."""
    return Named(like[:, :0], Names(list))
