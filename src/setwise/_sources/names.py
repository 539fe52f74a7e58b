"""Column names: cleaning a header, and finding the column that a user or a model means."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

from setwise._schema.flags import Names
from setwise._schema.quoting import listed, shown
from setwise._sources.limits import check_columns, check_name
from setwise.errors import InputError

USUAL_SETS = ("set_id", "set", "bag_id", "bag")
USUAL_TARGETS = ("target", "label")
# What pandas, R and spreadsheets leave in place of a name.
_UNNAMED = re.compile(r"|Unnamed: \d+(\.\d+)?|__index_level_\d+__|\.\.\.\d+")
_MADE_UP = re.compile(r"unnamed_\d+")


def clean_names(header: Sequence[object], source: str) -> list[str]:
    """Strip each name, call a nameless column ``unnamed_<position>``, and refuse a name that occurs twice."""
    check_columns(len(header), source)
    names = [unicodedata.normalize("NFC", str(name)).replace("\ufeff", "").strip() for name in header]
    names = [f"unnamed_{place}" if _UNNAMED.fullmatch(name) else name for place, name in enumerate(names, 1)]
    names = [_no_pattern(name) for name in names]
    for name, count in Counter(names).items():
        check_name(name, f"In {source}, the name of a column")
        if count > 1:
            raise InputError(
                f"{source} has {count} columns named {shown(name)}. "
                "Rename them, or pass --no-header if that row is data."
            )
    return names


def _no_pattern(name: str) -> str:
    """Polars takes ``*`` and ``^...$`` for patterns even inside a Series, so such a name gets brackets."""
    return f"({name})" if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def is_unnamed(name: str) -> bool:
    return bool(_MADE_UP.fullmatch(name))


def position_names(count: int) -> list[str]:
    return [f"column_{place}" for place in range(1, count + 1)]


def is_default(names: Sequence[str]) -> bool:
    """Whether these are the names that `Sets` gives to the columns of a bare array."""
    return all(name == str(index) for index, name in enumerate(names))


def fold(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


class Finder:
    """Looks names up exactly, then despite case and spaces, then despite ``_`` and ``-`` too.

    A column with one of the ``paths``, such as Jet.pt, also answers to that, and to Jet_pt.
    """

    def __init__(
        self, names: Sequence[str], source: str, *, by_position: bool = False, paths: Mapping[str, str] | None = None
    ) -> None:
        self.names, self.source, self.by_position = list(names), source, by_position
        self._exact = set(names)
        self._near: list[dict[str, list[str]]] = [defaultdict(list) for _ in range(3)]
        self._paths = {name: (fold(path), fold(path).replace(".", "_")) for name, path in (paths or {}).items()}
        for name in names:
            for level, key in zip(self._near, _keys(name), strict=False):
                level[key].append(name)
            for path in self._paths.get(name, ()):
                self._near[-1][path].append(name)

    def get(self, name: str) -> str | None:
        if name in self._exact or (name := _no_pattern(name)) in self._exact:
            return name
        for level, key in zip(self._near, (*_keys(name), fold(name)), strict=True):
            found = level.get(key, [])
            if len(found) > 1:
                raise InputError(f"In {self.source}, {shown(name)} could mean {listed(found)}. Spell it exactly.")
            if found:
                return found[0]
        if self.by_position and re.fullmatch(r"-?[1-9][0-9]{0,8}", name) and abs(int(name)) <= len(self.names):
            return self.names[int(name) - (int(name) > 0)]
        return None

    def find(self, name: str, purpose: str) -> str:
        found = self.get(name)
        if found is not None:
            return found
        folded = {fold(other): other for other in self.names}
        nearest = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.55)
        hint = f"Did you mean {shown(folded[nearest[0]])}? " if nearest and not self.by_position else ""
        if self.by_position:
            hint = "It was read without a header: give a position, or pass --header if its first row holds names. "
        raise InputError(
            f"{self.source} has no column {shown(name)} ({purpose}). {hint}Its columns are {listed(self.names, 12)}."
        )

    def has_ids(self, expected: Sequence[str]) -> bool:
        """Whether a column names the sets, or is so like the name that the user gave that this was mistyped."""
        if expected and self.by_position:
            return all(map(self.get, expected))
        near = any(difflib.get_close_matches(fold(name), [*map(fold, self.names)], cutoff=0.8) for name in expected)
        return near or len(expected) > 1 or any(map(self.get, (*expected, *USUAL_SETS)))

    def split(self, names: Names) -> list[str]:
        """A name, names with commas between them, or a sequence, as a list."""
        if names is None:
            return []
        if isinstance(names, str):
            return [names] if self.get(names) else [part.strip() for part in names.split(",") if part.strip()]
        return [str(names)] if isinstance(names, int) else [str(name) for name in names]

    def matches(self, name: str) -> list[str]:
        """The column of this name; or else those that fit it as a pattern with ``*`` and ``?``, or as a vector."""
        if found := self.get(name):
            return [found]
        pattern = re.escape(fold(name)).replace(r"\*", ".*").replace(r"\?", ".")
        fits = re.compile(f"{pattern}(?:_[0-9]+)*", re.DOTALL).fullmatch
        return [other for other in self.names if any(map(fits, (fold(other), *self._paths.get(other, ()))))]

    def find_all(self, names: Names, purpose: str, *, patterns: bool = False) -> tuple[str, ...]:
        found = ((patterns and self.matches(name)) or [self.find(name, purpose)] for name in self.split(names))
        return tuple(dict.fromkeys(chain.from_iterable(found)))


def find_anywhere(tables: Sequence[tuple[str, Finder]], names: Names, purpose: str) -> list[tuple[str, ...]]:
    """For each named table, its share of ``names``. ``orders.date`` is the column of one table only."""
    finders = [finder for _, finder in tables]
    shares: list[list[str]] = [[] for _ in tables]
    for name in min((finder.split(names) for finder in finders), key=len):
        found = [[name] if name in finder.names else [] for finder in finders]
        if not any(found):
            found = [finder.matches(name) for finder in finders]
        if not any(found):
            found = [
                finder.matches(name[len(table) + 1 :]) if table and name.startswith(f"{table}.") else []
                for table, finder in tables
            ]
        if not any(found):
            every = Finder([*dict.fromkeys(other for finder in finders for other in finder.names)], "The data")
            (every if any(table for table, _ in tables) else finders[0]).find(name, purpose)
        for share, more in zip(shares, found, strict=True):
            share += more
    return [tuple(dict.fromkeys(share)) for share in shares]


def _keys(name: str) -> tuple[str, str]:
    folded = fold(name)
    return folded, re.sub(r"(?<=\w)[ _-](?=\w)", "_", folded)
