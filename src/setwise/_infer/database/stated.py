"""`Stated`: what the user says about a database's tables, in flags or in a schema file."""

import json
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from setwise._files import PathLike
from setwise._schema.paths import place
from setwise._schema.quoting import listed, shown
from setwise._schema.schema import Link, Schema
from setwise._sources.names import Finder
from setwise.errors import InputError

_VERSION = 1
_COLUMN_LISTS = ("ignore", "keep", "features", "categorical", "numeric", "dates", "text")


class Lookup:
    """Finds the tables and columns that a user means, despite case."""

    def __init__(self, tables: Mapping[str, Sequence[str]]) -> None:
        self.tables = tables
        self._finder = Finder(list(tables), "The database")

    def table(self, name: str, flag: str) -> str:
        if (found := self._finder.get(name.strip())) is None:
            raise InputError(
                f"The database has no table {shown(name)} ({flag}). It has {listed(list(self.tables), 30)}."
            )
        return found

    def columns(self, table: str, names: Any, flag: str, *, patterns: bool = False) -> tuple[str, ...]:
        return Finder(self.tables[table], f"Table {shown(table)}").find_all(names, flag, patterns=patterns)

    def split(self, entry: str) -> tuple[str, str] | None:
        """Return the table and the rest of ``TABLE.COL``. Either may hold dots."""
        for dot in reversed([index for index, letter in enumerate(entry) if letter == "."]):
            if table := self._finder.get(entry[:dot].strip()):
                return table, entry[dot + 1 :].strip()
        return None

    def qualified(self, given: Any, flag: str) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yield the table and columns of each ``TABLE.COL[,COL]``. Commas may also stand between two of those."""
        for entry in _entries(given):
            groups: list[tuple[str, list[str]]] = []
            for part in entry.split(","):
                if found := self.split(part):
                    groups.append((found[0], [found[1]] if found[1] else []))
                elif groups:
                    groups[-1][1].append(part.strip())
                elif "." in part:
                    self.table(part.rpartition(".")[0], flag)
                else:
                    raise InputError(f"In a database, {flag} takes TABLE.COL, got {shown(entry)}.")
            for table, names in groups:
                yield table, self.columns(table, names, flag)

    def anywhere(self, given: Any, flag: str) -> set[str]:
        """Return ``TABLE.COL`` for a list of columns with wildcards. A bare name is that column of every table."""
        found = set()
        for name in (part.strip() for entry in _entries(given) for part in entry.split(",") if part.strip()):
            if qualified := self.split(name):
                columns = self.columns(qualified[0], [qualified[1]], flag, patterns=True)
                found |= {place(qualified[0], column) for column in columns}
                continue
            matches = {place(t, c) for t, names in self.tables.items() for c in Finder(names, t).matches(name)}
            if not matches:
                every = [place(table, column) for table, names in self.tables.items() for column in names]
                Finder(every, "The database").find(name, flag)
            found |= matches
        return found


@dataclass
class Stated:
    """An empty key, or a time of None, says that the table has none. Of ``settled`` tables no more links are sought.

    ``lists`` holds, for ``ignore`` and the other flags that list columns, each as ``TABLE.COL``.
    """

    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)
    links: dict[str, dict[tuple[str, ...], Link]] = field(default_factory=dict)
    times: dict[str, str | None] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)
    lists: dict[str, set[str]] = field(default_factory=dict)

    @property
    def tables(self) -> set[str]:
        parents = {link.parent for links in self.links.values() for link in links.values()}
        return {*self.keys, *self.links, *self.times, *parents}


def stated_by(flags: Mapping[str, Any], lookup: Lookup) -> Stated:
    """Flags overrule the schema file."""
    stated = _read_file(flags["schema"], lookup) if flags.get("schema") else Stated()
    keys: dict[str, tuple[str, ...]] = {}
    for table, columns in lookup.qualified(flags.get("key"), "--key"):
        keys[table] = tuple(dict.fromkeys((*keys.get(table, ()), *columns)))
    stated.keys |= keys
    for table, columns in lookup.qualified(flags.get("time"), "--time"):
        if len(columns) > 1:
            raise InputError(f"--time takes one column of {shown(table)}, got {listed(columns)}.")
        stated.times[table] = columns[0] if columns else None
    for entry in _entries(flags.get("link")):
        child, mark, parent = entry.rpartition("=")
        found = list(lookup.qualified(child, "--link")) if mark else []
        if not found or len({table for table, _ in found}) > 1 or not found[0][1]:
            raise InputError(f"--link takes TABLE.COL=PARENT, got {shown(entry)}.")
        columns = tuple(column for _, each in found for column in each)
        stated.links.setdefault(found[0][0], {})[columns] = _link(columns, parent, lookup, "--link")
    stated.lists = {name: lookup.anywhere(flags.get(name), f"--{name}") for name in _COLUMN_LISTS}
    return stated


def schema_text(schema: Schema) -> str:
    """Return the keys, links and times as the TOML that ``--schema`` reads."""

    def quote(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")

    lines = ["# For --schema. An empty key or time says that the table has none.", f"version = {_VERSION}"]
    for name, table in schema.tables.items():
        links = []
        for link in table.links:
            parent = place(link.parent, *link.refers) if link.refers else link.parent
            links.append(f"{quote(','.join(link.columns))} = {quote(parent)}")
        lines += ["", f"[tables.{quote(name)}]", f"key = {quote(list(table.key))}"]
        lines += [f"time = {quote(table.roles.time or '')}", f"links = {{ {', '.join(links)} }}"]
    return "\n".join(lines) + "\n"


def _entries(given: Any) -> list[str]:
    if given is None:
        return []
    if isinstance(given, Mapping):
        raise InputError(f'Give columns as text, as in "orders.date" or a list of such, got {shown(given)}.')
    return [given] if isinstance(given, str) else [str(entry) for entry in given]


def _link(columns: tuple[str, ...], parent: str, lookup: Lookup, flag: str) -> Link:
    """``parent`` is a table, or ``TABLE.COL`` where the link does not refer to its key."""
    if parent.strip() not in lookup.tables and (found := lookup.split(parent)):
        return Link(columns, found[0], lookup.columns(found[0], found[1], flag))
    return Link(columns, lookup.table(parent, flag))


def _read_file(path: PathLike, lookup: Lookup) -> Stated:
    flag, stated = f"in '{path}'", Stated()
    try:
        document = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the schema file '{path}': {error}. 'setwise inspect -o' writes one.") from error
    if document.pop("version", _VERSION) != _VERSION:
        raise InputError(f"The schema file '{path}' is of a later version of setwise. Upgrade, or write it anew.")
    tables = document.pop("tables", {})
    if document or not isinstance(tables, dict):
        raise InputError(f"The schema file '{path}' may hold only [tables.NAME], and has {listed(list(document))}.")
    for name, facts in tables.items():
        table = lookup.table(name, flag)
        kinds: dict[str, Any] = {"key": (list, str), "time": str, "links": dict}
        if not isinstance(facts, dict) or not all(isinstance(fact, kinds.get(key, ())) for key, fact in facts.items()):
            raise InputError(
                f'Table {shown(name)} {flag} may have only key = ["COL"], time = "COL" and links = {{COL = "PARENT"}}.'
            )
        if "key" in facts:
            stated.keys[table] = lookup.columns(table, facts["key"], flag)
        if "time" in facts:
            stated.times[table] = lookup.columns(table, [facts["time"]], flag)[0] if facts["time"] else None
        if "links" in facts:
            stated.settled.add(table)
            for names, parent in facts["links"].items():
                columns = lookup.columns(table, names, flag)
                stated.links.setdefault(table, {})[columns] = _link(columns, str(parent), lookup, flag)
    return stated
