"""Weka's ARFF: flat, or relational with each row's elements packed into one quoted cell. Rows may be sparse."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from setwise._schema.quoting import shown
from setwise._sets import Roles
from setwise._sources.formats.frames import frame_table
from setwise._sources.formats.nested import nested_table
from setwise._sources.limits import check_columns, check_unpacked
from setwise._sources.names import clean_names
from setwise._sources.table import Reading, Table
from setwise.errors import InputError

_QUOTED = r"""'((?:[^'\\]++|\\.)*+)'|"((?:[^"\\]++|\\.)*+)\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++(?:{_QUOTED}|([^\s{{]++))\s*+(\S.*+)", re.IGNORECASE)
_CELL = re.compile(rf"""\s*+(?:(?:{_QUOTED})\s*+|([^,'"%][^,%]*+|))(,|%.*+|\Z)""")
# As Weka splits a row: at any run of commas and white space.
_TOKEN = re.compile(rf"""[\s,]*+(?:{_QUOTED}|([^\s,'"%{{}}][^\s,%{{}}]*+|[{{}}])|(%.*+|\Z))""")
_WEIGHT = re.compile(r"""(?<=[\s,}])\{\s*+([0-9.eE+-]++)\s*+\}\s*+(?:%[^'"]*+)?$""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# The letters of Java's SimpleDateFormat, in which ARFF declares dates.
_JAVA = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "H": "%H", "h": "%I"}
_JAVA |= {"m": "%M", "s": "%S", "S": "%3f", "a": "%p", "EEEE": "%A", "E": "%a", "Z": "%z", "X": "%#z", "z": "%Z"}

Cells = list[str | None]


@dataclass(eq=False)
class _Attribute:
    name: str
    kind: str
    inner: "_Relation | None" = None
    cells: Cells = field(default_factory=list)

    @cached_property
    def omitted(self) -> str | None:
        """What a sparse row means by leaving it out: 0, or the first of its declared values."""
        return [*_tokens(self.kind, self.name), None][1] if self.kind.startswith("{") else None if self.inner else "0"


@dataclass
class _Relation:
    attributes: list[_Attribute] = field(default_factory=list)
    weights: Cells = field(default_factory=list)

    def take(self, line: str, place: str) -> None:
        """Append one row's cells to their attributes."""
        weight = _WEIGHT.search(line) if "}" in line else None
        line, width = line[: weight.start()].rstrip(", \t") if weight else line, len(self.attributes)
        if line.lstrip().startswith("{"):
            cells = self._sparse(_tokens(line, place), place)
        elif len(cells := _between_commas(line)) != width and len(cells := _tokens(line, place)) != width:
            raise InputError(f"{place}: expected {width} values, got {len(cells)}. Give one for each attribute.")
        self.weights.append(weight and weight[1])
        for attribute, cell in zip(self.attributes, cells, strict=True):
            attribute.cells.append(cell)

    def _sparse(self, tokens: Cells, place: str) -> Cells:
        indices, width = [str(token) for token in tokens[1:-1:2]], len(self.attributes)
        if (
            tokens[-1] != "}"
            or len(tokens) % 2
            or not all(re.fullmatch("[0-9]{1,9}", i) and int(i) < width for i in indices)
        ):
            raise InputError(f"{place}: expected {{index value, ...}} with indices below {width}. Correct that row.")
        check_unpacked(8 * width * len(self.weights), place)
        given = dict(zip(map(int, indices), tokens[2::2], strict=True))
        return [given.get(index, each.omitted) for index, each in enumerate(self.attributes)]

    def weight_column(self, name: str) -> list[_Attribute]:
        return [_Attribute(name, "real", cells=[each or "1" for each in self.weights])] if any(self.weights) else []


def open_arff(data: bytes, source: str, reading: Reading) -> Table:
    stripped = ((number, line.strip()) for number, line in enumerate(data.decode().split("\n"), 1))
    lines = ((number, line) for number, line in stripped if line and not line.startswith("%"))
    relation = _header(lines, source)
    attributes = relation.attributes
    bags = [attribute for attribute in attributes if attribute.inner is not None]
    if len(bags) > 1:
        raise InputError(f"{source} has {len(bags)} relational attributes. Keep one: the set's elements.")
    elements = (bags and bags[0].inner) or relation
    numbers, sizes = [], []
    for number, line in lines:
        relation.take(line, place := f"{source}, line {number}")
        numbers.append(number)
        if bags:
            rows = [row for row in (bags[0].cells.pop() or "").splitlines() if row.strip()]
            for row in rows:
                elements.take(row, f"{place}, an element")
            sizes.append(len(rows))
    weights, set_weights = (
        elements.weight_column("instance_weight"),
        relation.weight_column("bag_weight") if bags else [],
    )
    outer = [attribute for attribute in attributes if bags and attribute.inner is None] + set_weights
    every = outer + elements.attributes + weights
    for attribute, name in zip(every, clean_names([attribute.name for attribute in every], source), strict=True):
        attribute.name = name
    columns = [pl.Series(attribute.name, attribute.cells, dtype=pl.String) for attribute in every]
    # By Weka's custom the id comes first and the class last.
    roles = Roles(
        set=(attributes[0].name,) if bags and attributes[0].inner is None else (),
        target=(attributes[-1].name,) if attributes[-1].inner is None and len(attributes) > 1 else (),
        weight=weights[0].name if weights else None,
        sample_weight=set_weights[0].name if set_weights else None,
    )
    if bags:
        table = nested_table(
            columns[: len(outer)], columns[len(outer) :], np.array(sizes, np.int64), source, defaults=roles
        )
        after = tuple(attribute.name for attribute in attributes[attributes.index(bags[0]) + 1 :])
        table.suspects = dict.fromkeys(after, "after_the_bag")
    else:
        table = replace(frame_table(pl.DataFrame(columns), source), defaults=roles)
    table.dates = {each.name: _date_format(each.kind) for each in every if each.kind.lower().startswith("date")}
    table.strings = tuple(each.name for each in every if each.kind.lower().startswith("string"))
    nominal = tuple(attribute.name for attribute in every if attribute.kind.startswith("{"))
    return replace(table, categorical=nominal, place=lambda row: f"row {row + 1} (line {numbers[row]})")


def _header(lines: Iterator[tuple[int, str]], source: str) -> _Relation:
    current = relation = _Relation()
    for number, line in lines:
        keyword = line.split(None, 1)[0].lower()
        if keyword == "@data" and current is relation and relation.attributes:
            return relation
        if keyword == "@end" and current is not relation and current.attributes:
            current = relation
        elif match := _ATTRIBUTE.fullmatch(line):
            current.attributes.append(attribute := _Attribute(_unquoted(match) or "", match[4]))
            check_columns(len(current.attributes), source)
            if match[4].lower().startswith("relational"):
                if current is not relation:
                    raise InputError(f"{source}, line {number}: sets within sets are not supported. Flatten one level.")
                current = attribute.inner = _Relation()
        elif keyword != "@relation":
            raise InputError(
                f"{source}, line {number}: expected @attribute NAME TYPE, an @end after a relational one, or @data; "
                f"got {shown(line)}. Correct the header."
            )
    raise InputError(f"{source} has no @data line. Check that it is whole.")


def _date_format(kind: str) -> str | None:
    def translate(match: re.Match[str]) -> str:
        return match[1] if match[1] is not None else _JAVA.get(match[0]) or _JAVA.get(match[2], match[0])

    given = _TOKEN.match(kind[4:])
    java = _unquoted(given) if given and given[4] is None else None
    return java and re.sub(r"'([^']*)'|([A-Za-z])\2*", translate, java.replace("%", "%%"))


def _unquoted(match: re.Match[str]) -> str | None:
    quoted = match[1] if match[1] is not None else match[2]
    if quoted is None:
        return None if match[3].strip() == "?" else match[3].strip()
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), quoted)


def _between_commas(line: str) -> Cells:
    """A row's cells if commas alone part them, so that one may hold spaces. Nothing if a quote is out of place."""
    if not re.search("['\"%]", line):
        return [None if cell == "?" else cell for cell in map(str.strip, line.split(","))]
    cells: Cells = []
    start = 0
    while match := _CELL.match(line, start):
        cells.append(_unquoted(match))
        if match[4] != ",":
            return cells
        start = match.end()
    return []


def _tokens(line: str, place: str) -> Cells:
    cells: Cells = []
    start = 0
    while match := _TOKEN.match(line, start):
        if match[4] is not None:
            return cells
        cells.append(_unquoted(match))
        start = match.end()
    raise InputError(f"{place}: a quote is not closed. Correct it, and check that the file is whole.")
