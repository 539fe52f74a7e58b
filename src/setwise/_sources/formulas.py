"""A column of chemical formulas, turned into a row for each element with its amount as a weight."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sources import elements
from setwise._sources.formats.nested import numbering, with_set_column
from setwise._sources.names import Finder
from setwise._sources.table import DEFAULT_SET, ROW, Table, select
from setwise.errors import InputError

_LONGEST = 1000
_AMOUNT = r"[0-9]+/[1-9][0-9]*|[0-9]*\.?[0-9]+"
_TOKEN = re.compile(rf"(?:([A-Z][a-z]?)|([(\[{{])|([)\]}}]))\s*({_AMOUNT})?\s*")
_LEADING = re.compile(rf"\s*({_AMOUNT})?\s*")
# A full stop joins the parts of a hydrate only where it cannot be a decimal point.
_JOINTS = re.compile(r"[·•∙⋅*]|\.(?![0-9])|\s\.\s*")
_STOP_BEFORE_WATER = re.compile(r"(?<![A-Za-z)\]]0)\.[0-9]+\(?H2O\)?$")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_ISOTOPES = {"D": "H", "T": "H"}


def parse(formula: str) -> dict[str, float]:
    """Return each element's amount, or raise a `ValueError` that says what is wrong.

    >>> parse("Ca3(PO4)2·0.5H2O")
    {'Ca': 3.0, 'P': 2.0, 'O': 8.5, 'H': 1.0}
    """
    if len(formula) > _LONGEST:
        raise ValueError(f"it has more than {_LONGEST:,} characters")
    text = unicodedata.normalize("NFKC", formula).strip()
    if _STOP_BEFORE_WATER.search(_JOINTS.split(text)[-1].lstrip("0123456789.")):
        raise ValueError("its full stop may be a decimal point or join water; write · or * for a hydrate")
    amounts: Counter[str] = Counter()
    for part in _JOINTS.split(text):
        leading = _LEADING.match(part)
        assert leading is not None
        amounts.update(_times(_unit(part[leading.end() :]), leading[1]))
    if not any(amounts.values()):
        raise ValueError("it names no element")
    return dict(amounts)


def _unit(text: str) -> dict[str, float]:
    levels: list[Counter[str]] = [Counter()]
    expected, at = [], 0
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None or (token[2] and token[4]):
            raise ValueError(f"{shown(text[at:])} is no element, bracket or amount")
        symbol, opening, closing, amount = token.groups()
        if opening:
            expected.append(_CLOSING[opening])
            levels.append(Counter())
        elif closing:
            if not expected or expected.pop() != closing:
                raise ValueError("its brackets do not match")
            inner = levels.pop()
            levels[-1].update(_times(inner, amount))
        elif (element := _ISOTOPES.get(symbol, symbol)) in elements.symbols():
            levels[-1].update(_times({element: 1}, amount))
        else:
            raise ValueError(f"there is no element {shown(symbol)}")
        at = token.end()
    if expected:
        raise ValueError("its brackets do not match")
    return dict(levels[0])


def _times(amounts: dict, written: str | None) -> dict[str, float]:
    numerator, _, denominator = (written or "1").partition("/")
    return {symbol: amount * float(numerator) / float(denominator or 1) for symbol, amount in amounts.items()}


def with_formulas(table: Table, given: str) -> Table:
    """Return the table with two more columns, ``NAME element`` and ``NAME amount``, and a row for each element."""
    name = Finder(table.names, table.source).find(given, "--formula")
    element, amount = f"{given} element", f"{given} amount"

    def load(wanted: Sequence[str], text: Collection[str]) -> Iterator[pl.DataFrame]:
        first = 0
        for frame in table.load(
            [*dict.fromkeys(each for each in (*wanted, name) if each in table.names)], {*text, name}
        ):
            rows = frame[ROW].to_numpy() if ROW in frame else np.arange(first, first + len(frame))
            parsed = [_parsed(cell, name, table, row) for cell, row in zip(frame[name], rows.tolist(), strict=True)]
            frame = frame.with_columns(pl.Series(ROW, rows))
            frame = frame if DEFAULT_SET in table.names else frame.with_columns(numbering(len(frame), first))
            first += len(frame)
            symbols = pl.Series(element, [symbol for each in parsed for symbol in each], pl.String)
            amounts = pl.Series(amount, [number for each in parsed for number in each.values()], pl.Float64)
            owners = np.repeat(np.arange(len(frame)), [len(each) for each in parsed])
            yield select(frame[owners].with_columns(symbols, amounts), wanted)

    expanded = replace(
        table,
        names=[*table.names, element, amount],
        load=load,
        defaults=replace(table.defaults, weight=amount, formula=given),
        categorical=(*table.categorical, element),
        optional=(*table.optional, name),
    )
    return expanded if table.defaults.set else with_set_column(expanded)


def _parsed(cell: object, name: str, table: Table, row: int) -> dict[str, float]:
    try:
        return parse("" if cell is None else str(cell))
    except ValueError as error:
        raise InputError(
            f"Column {shown(name)}, {table.place(row)}: {shown(str(cell or ''))} is no formula: {error}. Correct it."
        ) from None
