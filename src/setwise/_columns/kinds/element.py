"""Chemical symbols: categories that also bring tabulated properties, and so have a meaning before they are seen."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from setwise._arrays import Array, take
from setwise._columns.kind import Cells, Evidence
from setwise._columns.kinds.category import Category, holders_of
from setwise._columns.names import Named, each_named, joined, labels, named, nothing
from setwise._records import record
from setwise._sets import Column, Roles
from setwise._sources import elements

# Grades, blood groups and the like may be a few letters that all happen to be symbols.
_FEWEST_LETTERS = 4
_LETTER_NAMES = ("element", "atom", "species", "symbol")
# The deviation of a property within a set is softened by this, so that none is the square root of rounding noise.
_SOFTENING = 1e-3
_FOR_CHARGES = ("electronegativity", "lowest oxidation state", "highest oxidation state")
# Pauling's electronegativity above which an element is taken for a nonmetal, and a negligible net charge.
_NONMETAL, _BALANCED = 2.0, 0.005


@record("element", "columns n_hot n_embedded varies n_seen properties table")
@dataclass(frozen=True, eq=False)
class Element(Category):
    """A column's categories are the ``n_seen`` elements of training, and then all the others.

    ``table`` holds, for each column, the ``properties`` of each category, and last those of an unknown one.
    """

    n_seen: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    properties: tuple[str, ...] = ()
    table: tuple[np.ndarray, ...] = ()

    order = 15
    flag = ""
    meaning = "element"
    recognised_as = "chemical symbols"

    @staticmethod
    def recognises(evidence: Evidence) -> bool:
        """Case matters: CO is a state, and Co is cobalt."""
        if evidence.spelling not in ("words", "categories") or not 0 < len(evidence.distinct) <= 118:
            return False
        words = {str(word).strip() for word in evidence.distinct}
        if not all(word.istitle() and len(word) <= 2 for word in words) or not words <= set(elements.symbols()):
            return False
        is_named = any(name in evidence.cells.name.lower() for name in _LETTER_NAMES)
        return is_named or len(words) >= _FEWEST_LETTERS

    @classmethod
    def claims(cls, column: Column, roles: Roles) -> bool:
        return column.meaning == cls.meaning

    @staticmethod
    def settle(column: Column, cells: np.ndarray, sample: Cells) -> Column:
        holders = holders_of(cells, sample.sets.index, len(column.categories))
        held = {name.strip(): count for name, count in zip(column.categories, holders, strict=True)}
        return replace(column, categories=tuple(sorted(elements.symbols(), key=lambda name: -held.get(name, 0))))

    @classmethod
    def fit(cls, columns: np.ndarray, sample: Cells) -> Self:
        n_seen = np.nan_to_num(sample.values[:, columns], nan=-1).max(0, initial=-1).astype(np.int64) + 1
        counted = cls.counted(columns, sample, n_seen)
        table = tuple(properties_of(sample.columns[k]) for k in columns)
        return replace(counted, n_seen=n_seen, properties=elements.PROPERTIES, table=table)

    def seen_categories(self, cells: Cells, column: int) -> tuple[str, ...]:
        return cells.columns[column].categories[: self.n_seen[self.columns.tolist().index(column)]]

    def vectors(self, cells: Cells) -> Named:
        """Return the properties, in deviations over the periodic table from the mean of the elements seen."""
        parts = [nothing(cells.values)]
        for column, table, n_seen in zip(self.columns, self.table, self.n_seen, strict=True):
            scaled = (table - table[: max(n_seen, 1)].mean(0)) / table.std(0)
            values = take(scaled, rows_in(table, cells.values[:, column]))
            parts.append(named(values, "{} of {}", labels(self.properties), cells.names([column])))
        return joined(parts)

    def details(self, cells: Cells, numbers: Named) -> Named:
        charges = [self._charges(cells, column, table) for column, table in zip(self.columns, self.table, strict=True)]
        return joined([super().details(cells, numbers), spreads(cells, self.vectors(cells)), *charges])

    def _charges(self, cells: Cells, column: int, table: np.ndarray) -> Named:
        """Return the charge for each atom that is left over, under three rules for dealing out oxidation states."""
        chosen = table[:, [self.properties.index(name) for name in _FOR_CHARGES]]
        own = take(chosen, rows_in(table, cells.values[:, column]))
        pull, lowest, highest = own[:, :1], own[:, 1:2], own[:, 2:]
        is_anion = pull == cells.sets.spread(cells.sets.extreme(pull, "max"))
        states = {
            "one anion and high cations": np.where(is_anion, lowest, highest),
            "one anion and low cations": np.where(is_anion, lowest, np.maximum(lowest, 0)),
            "every nonmetal an anion": np.where((lowest < 0) & (pull > _NONMETAL), lowest, highest),
        }
        charges = cells.sets.mean(np.hstack(list(states.values())))
        name, least = cells.names([column]), -np.max(-abs(charges), axis=1, keepdims=True)
        signed = each_named(
            {"net charge of {} with {}": charges, "imbalance of {} with {}": abs(charges)}, name, labels(states)
        )
        return joined([signed, named(1 / (1 + least / _BALANCED), "charge balance of {}", name)])

    def descriptors(self, cells: Cells) -> dict[str, Array]:
        vectors = self.vectors(cells)
        return {"statistics": np.hstack([cells.sets.mean(vectors.values), spreads(cells, vectors).values])}

    def surprises(self, values: np.ndarray, low: np.ndarray, high: np.ndarray) -> dict[str, np.ndarray]:
        return {"unseen_category": values < 0, "unseen_element": values >= self.n_seen}


def spreads(cells: Cells, rows: Named) -> Named:
    """Return how each column of ``rows`` is spread over a set. Repeating the set changes none of these."""
    each = cells.sets.moments(rows.values)
    found = {
        "deviation of {}": np.sqrt(each.deviation * each.deviation + _SOFTENING**2),
        "minimum of {}": each.low,
        "maximum of {}": each.high,
    }
    return each_named(found, rows.names)


def properties_of(column: Column) -> np.ndarray:
    """Return the properties of each of a column's categories, and then the median ones."""
    known = elements.properties()[[elements.symbols().index(name) for name in column.categories]]
    return np.vstack([known, np.median(known, axis=0)])


def rows_in(table: np.ndarray, codes: Array) -> Array:
    """Return each code's row of such a table."""
    last = len(table) - 1
    return np.where((codes >= 0) & (codes < last), codes, last).astype(np.int64)
