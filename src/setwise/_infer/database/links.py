"""Keys and links. A link is guessed only if values match and either its name or the values rule out chance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from setwise._build.nested.database import rows_with
from setwise._infer.database.stated import Stated
from setwise._infer.database.words import is_id, names_table, same_name, stem_of, words_of
from setwise._schema.findings import Findings
from setwise._schema.paths import place
from setwise._schema.quoting import listed, shown
from setwise._schema.schema import Link, TableSchema
from setwise._sources.databases.catalogue import MAX_LINKS, Listed, check_count
from setwise.errors import InputError

_NAMED_SHARE = 0.5  # Of the rows of a column that names its parent, this many must find it.
_UNNAMED_SHARE = 0.95  # And of the distinct values of one that does not.
_CHANCE_MISSES = 20  # Unrelated numbers must have been expected to miss the parent's keys this often.
_SAMPLE = 20_000

ReadIds = Callable[[str, Sequence[str]], pl.DataFrame]  # Gives these columns of a table, typed as ids.


def find_links(
    tables: Mapping[str, Listed], stated: Stated, read: ReadIds, findings: Findings
) -> dict[str, TableSchema]:
    """Return each table with its key and links."""
    finder = _Finder(tables, stated, read, findings)
    found = {name: TableSchema(key=finder.keys[name], links=finder.links(name)) for name in tables}
    every = [link for table in found.values() for link in table.links]
    check_count(every, MAX_LINKS, "links", "Leave tables out with --ignore 'TABLE.*'.")
    return found


class _Finder:
    def __init__(self, tables: Mapping[str, Listed], stated: Stated, read: ReadIds, findings: Findings) -> None:
        self.tables, self.stated, self.findings, self._read = tables, stated, findings, read
        self._frames: dict[str, pl.DataFrame] = {}
        self._sorted: dict[str, np.ndarray] = {}
        self._uses = Counter(words_of(name) for table in tables.values() for name in table.names)
        self._firsts = {words_of(table.names[0]) for table in tables.values() if table.names}
        self._by_word = defaultdict(list)  # Tables by the last word of their names, so that none is tried in vain.
        for name in tables:
            self._by_word["".join(words_of(name))[-3:]].append(name)
        self.keys = {name: self._key(name) for name in tables}
        self._by_key = defaultdict(list)
        for name, key in self.keys.items():
            if key and stem_of(key[0]) != "":
                self._by_key["".join(words_of(key[0]))].append(name)

    def links(self, table: str) -> tuple[Link, ...]:
        given = self.stated.links.get(table, {})
        links = [self._checked(table, link) for link in given.values()]
        if table not in self.stated.settled:
            for link in self.tables[table].links:
                if link.parent in self.tables and link.columns not in given and not self._ignored(table, link.columns):
                    links.append(self._checked(table, link))
            links += self._composite(table, {column for link in links for column in link.columns})
            taken = {column for link in links for column in link.columns}
            links += filter(None, (self._guess(table, name) for name in self._candidates(table) if name not in taken))
        order = list(self.tables[table].names)
        return tuple(sorted(dict.fromkeys(links), key=lambda link: [order.index(name) for name in link.columns]))

    def _ignored(self, table: str, columns: Sequence[str]) -> bool:
        return any(place(table, name) in self.stated.lists["ignore"] for name in columns)

    def _candidates(self, table: str) -> list[str]:
        """Return the columns that may be a key or a link, by their names."""
        return [
            name
            for name in self.tables[table].names
            if (is_id(name) or self._named(name) or (words_of(name) in self._firsts and self._uses[words_of(name)] > 1))
            and not self._ignored(table, [name])
        ]

    def _named(self, column: str) -> list[str]:
        """Return the tables that a column's name names best."""
        words = words_of(column)
        endings = {"".join(part)[-3:] for part in (words, words[:-1], words[-2:-1])}
        endings.add("".join(words).removesuffix("id")[-3:])
        scores = {table: names_table(column, table) for ending in endings for table in self._by_word.get(ending, ())}
        best = max(scores.values(), default=0)
        return sorted(table for table, score in scores.items() if score == best > 0)

    def _column(self, table: str, name: str) -> pl.Series:
        if table not in self._frames or name not in self._frames[table]:
            known = self._frames[table].columns if table in self._frames else self._candidates(table)
            self._frames[table] = self._read(table, list(dict.fromkeys([*known, name])))
        return self._frames[table][name]

    def _key(self, table: str) -> tuple[str, ...]:
        if table in self.stated.keys:
            return self.stated.keys[table]
        if self.tables[table].key:
            return self.tables[table].key
        names, candidates = self.tables[table].names, self._candidates(table)
        own = [name for name in candidates if stem_of(name) == "" or (is_id(name) and self._is_own(name, table))]
        first = [name for name in names[:1] if name in candidates or self._uses[words_of(name)] > 1]
        for name in (*own, *first):
            cells = self._column(table, name)
            is_unique = cells.n_unique() == len(cells) and not cells.null_count() and _can_be_id(cells)
            # A key that repeats is refused where it is used, unless it is part of a table of versions.
            if is_unique or (name in own and _can_be_id(cells) and cells.n_unique() > 0.9 * len(cells)):
                self.findings.add("key_guessed", place(table, name))
                return (name,)
        return ()

    def _is_own(self, column: str, table: str) -> bool:
        return self._named(column) == [table] and names_table(column, table) == len(stem_of(column) or "")

    def _checked(self, table: str, link: Link) -> Link:
        """Return a link that is stated or declared, with the names that the tables have."""
        key = self.keys[link.parent]
        spelled = {name.lower(): name for name in self.tables[link.parent].names}
        refers = tuple(name if name in spelled.values() else spelled.get(name.lower(), name) for name in link.refers)
        if len(refers or key) != len(link.columns):
            has = f"its key is {listed(key)}" if key else "it has no key"
            raise InputError(
                f"{shown(place(table, *link.columns))} cannot link to {shown(link.parent)}: {has}. "
                f"Pass --key {link.parent}.COL, with as many columns as the link."
            )
        return Link(link.columns, link.parent, () if refers == key else refers)

    def _composite(self, table: str, taken: set[str]) -> list[Link]:
        """Guess the links to keys of several columns, all of whose names the table has."""
        links, names = [], set(self.tables[table].names)
        for parent, key in self.keys.items():
            if len(key) > 1 and parent != table and set(key) <= names - taken and set(key) != set(self.keys[table]):
                known = self._read(parent, key).unique()
                share = _share(known.get_columns(), self._read(table, key).drop_nulls().get_columns())
                if share >= _NAMED_SHARE and not self._ignored(table, key):
                    self.findings.add("link_guessed", place(table, *key), parent=parent, share=share)
                    links.append(Link(key, parent))
        return links

    def _guess(self, table: str, column: str) -> Link | None:
        cells, here = self._column(table, column).drop_nulls(), place(table, column)
        if not len(cells) or not _can_be_id(cells) or stem_of(column) == "":
            return None
        is_key = self.keys[table] == (column,)
        named = self._named(column) or self._by_key.get("".join(words_of(column)), [])
        named = named or ([table] if stem_of(column) == "parent" else [])
        named = [parent for parent in named if len(self.keys[parent]) == 1]
        if is_key:  # Of two tables with one key, the parent is the one that the key names, or else the larger.
            named = [other for other in named if other != table and self._outranks(other, table, column)]
        if not named:
            return self._by_values(table, column) if is_id(column) and not is_key else None
        shares = {parent: _share([self._keys_of(parent)], [cells]) for parent in named}
        fitting = [parent for parent in named if shares[parent] >= _NAMED_SHARE]
        fitting = [one for one in fitting if not any(self._outranks(other, one, column) for other in fitting)]
        if len(fitting) > 1:
            self.findings.add("link_ambiguous", here, parents=fitting)
        if fitting and (is_id(column) or cells.dtype == pl.String or shares[fitting[0]] >= _UNNAMED_SHARE):
            if not is_id(column) and not same_name(column, self.keys[fitting[0]][0]) and cells.dtype != pl.String:
                return self._by_values(table, column, fitting)  # A column called orders may well count them.
            self.findings.add("link_guessed", here, parent=fitting[0], share=shares[fitting[0]])
            return Link((column,), fitting[0])
        if is_id(column):
            self.findings.add("link_mostly_dangles", here, parent=named[0], share=shares[named[0]])
        return None

    def _outranks(self, one: str, other: str, column: str) -> bool:
        def rank(table: str) -> tuple[int, int]:
            return names_table(column, table), len(self._keys_of(table))

        return rank(one) > rank(other)

    def _keys_of(self, table: str) -> pl.Series:
        return self._column(table, self.keys[table][0]).drop_nulls()

    def _sorted_keys(self, table: str) -> np.ndarray:
        if table not in self._sorted:
            self._sorted[table] = self._keys_of(table).sort().to_numpy()
        return self._sorted[table]

    def _by_values(self, table: str, column: str, among: Sequence[str] | None = None) -> Link | None:
        """Guess a link whose name says nothing. Keys 1, 2, 3, ... match any small numbers, and so prove nothing."""
        cells = self._column(table, column).drop_nulls().unique().sort()
        cells = cells.gather_every(len(cells) // _SAMPLE + 1)
        if cells.dtype != pl.String and len(cells) < _CHANCE_MISSES:
            return None
        probe = cells.gather_every(len(cells) // _CHANCE_MISSES + 1).to_numpy()
        proven, possible = [], []
        for parent in among or [name for name, key in self.keys.items() if len(key) == 1]:
            known = self._sorted_keys(parent)
            if known.dtype != probe.dtype or len(cells) > len(known) / _UNNAMED_SHARE:
                continue
            if (known[known.searchsorted(probe) % len(known)] == probe).sum() < len(probe) / 2:
                continue  # A quick look at a few values, since every pair of a column and a table comes here.
            keys = self._keys_of(parent)
            if (share := _share([keys], [cells])) < _UNNAMED_SHARE:
                continue
            if cells.dtype == pl.String:
                proven.append((parent, share))
                continue
            low, high = cells[0], cells[-1]
            chance_misses = len(cells) * (1 - keys.is_between(low, high).sum() / (high - low + 1))
            if chance_misses >= _CHANCE_MISSES and (1 - share) * len(cells) <= chance_misses / 10:
                proven.append((parent, share))
            elif len(cells) >= _CHANCE_MISSES and keys.is_between(low, high).sum() > 0.8 * len(keys):
                possible.append(parent)
        if len(proven) == 1:
            self.findings.add("link_by_values", place(table, column), parent=proven[0][0], share=proven[0][1])
            return Link((column,), proven[0][0])
        if parents := [parent for parent, _ in proven] or possible:
            self.findings.add("link_possible", place(table, column), parents=parents)
        return None


def _can_be_id(cells: pl.Series) -> bool:
    return cells.dtype.is_integer() or cells.dtype == pl.String


def _share(known: Sequence[pl.Series], ids: Sequence[pl.Series]) -> float:
    """Return the share of the ids that are known."""
    distinct = pl.DataFrame(list(known)).unique().get_columns()
    return float((rows_with(distinct, ids) >= 0).mean()) if len(ids[0]) else 0.0
