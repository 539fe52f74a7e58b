"""Sets that are copies of each other. One on each side of a split would let a model score by remembering."""

import numpy as np
import polars as pl
from scipy.special import gammaln

from setwise._arrays.hashes import mixed
from setwise._arrays.kernels import row_hashes
from setwise._audit.naming import naming_columns
from setwise._build.align import align_columns
from setwise._columns.preprocessing import chunks, tables_of
from setwise._schema.findings import Finding, Refusal
from setwise._sets import Sets

# Sets of at most this many rows are often equal by nature, as two customers with one identical purchase are.
_TINY = 2
# Equal sets are left apart where they hold more than these shares of all sets: the first if they are equal by nature,
# and the second, which would unbalance the folds, if there are at least so many other sets.
_LARGE, _HUGE, _MANY_OTHERS = 0.02, 0.1, 20
_MOST_COUNTED_ROWS = 200_000
_ORDERS = mixed(np.arange(1, 19, dtype=np.uint64)) | np.uint64(1)
# Copies up to this share of the sets move no score by much.
HARMLESS = 0.02


class Signatures:
    """64-bit hashes of sets as multisets of rows, in time linear in the cells.

    Columns that only name or number the rows of ``sets`` are left out, since a copy gets new names and numbers.

    Attributes:
        own: The hash of each of the ``sets``.
        least_rows: Each set's least row of the main table under several random orders: Broder's MinHash.
        compared: For each table, the places of the columns that count.
    """

    def __init__(self, sets: Sets) -> None:
        self.sets, self._tables = sets, tables_of(sets)
        self.compared = {}
        for name, table in self._tables.items():
            everything = np.arange(len(table.columns))
            others = np.setdiff1d(everything, naming_columns(table))
            self.compared[name] = others if len(others) else everything
        self.own, self._n_rows, self.least_rows = self._hashed(sets)

    def of(self, other: Sets) -> np.ndarray:
        """Return the hashes of other sets that have the same columns."""
        return self._hashed(other)[0]

    def by_nature(self) -> np.ndarray:
        """Return which sets are of a size at which the rows that occur allow so few sets that some must be equal."""
        sizes, rows = self.sizes, max(self._n_rows, 1)
        log_multisets = gammaln(rows + sizes) - gammaln(sizes + 1) - gammaln(rows)
        return (sizes <= 1) | (log_multisets <= 2 * np.log(len(np.unique(self.own))) + 1e-9)

    def rows_recur(self, distinct: np.ndarray) -> bool:
        """Return whether these sets, which all differ, hold each of their rows more than twice on average."""
        return bool(
            2 * self._n_rows < min(self.sizes[distinct].sum(), _MOST_COUNTED_ROWS * len(distinct) / len(self.own))
        )

    @property
    def sizes(self) -> np.ndarray:
        """Each set's rows. A table with one row a set only describes it."""
        main, *others = (table.sizes for table in self._tables.values())
        return sum((sizes for sizes in others if sizes.max() > 1), main)

    def _hashed(self, sets: Sets) -> tuple[np.ndarray, int, np.ndarray]:
        """Return the hashes, about how many different rows the sets hold, and their least rows."""
        least = np.zeros((len(sets), len(_ORDERS)), np.uint32)
        found = np.zeros(len(sets), np.uint64) if sets.cutoffs is None else mixed(_bits(sets.cutoffs))
        seen, given = [np.empty(0, np.uint64)], tables_of(sets)
        for number, (name, compared) in enumerate(self.compared.items()):
            whole, texts, room = given[name], dict[int, np.ndarray](), _MOST_COUNTED_ROWS
            places = np.arange(len(self._tables[name].columns), dtype=np.uint64)
            salts, counted = mixed(places + np.uint64(number << 32)), np.isin(places, compared).astype(np.uint64)
            worded = [k for k in compared.tolist() if self._tables[name].columns[k].kind == "text"]
            for chunk in chunks(whole):
                table = align_columns(whole[chunk], self._tables[name].columns)
                values = np.array(table.values, order="C", copy=True if worded else None)
                for k in worded:  # Each file has its own codes.
                    if k not in texts or whole.columns != table.columns:
                        texts[k] = pl.Series([*table.columns[k].categories, None], dtype=pl.String).hash().to_numpy()
                    values[:, k] = texts[k][np.nan_to_num(values[:, k], nan=-1).astype(np.int64)] >> np.uint64(11)
                rows = mixed(row_hashes(values, salts, counted) + np.uint64(number + 1))
                weights = np.ones(len(rows)) if table.weights is None else np.minimum(table.weights, 2.0**32)
                running = np.cumsum(rows * np.rint(weights * 2**30).astype(np.uint64))
                found[chunk] += np.diff(np.concatenate([np.zeros(1, np.uint64), running])[table.offsets])
                if number == 0 and len(rows):
                    filled = table.sizes > 0
                    for k, order in enumerate(_ORDERS):
                        least[chunk[filled], k] = np.minimum.reduceat(rows * order, table.offsets[:-1][filled])
                seen.append((rows + _bits(weights % 1))[:room].copy())
                room = max(room - len(rows), 0)
        return found, len(np.unique(np.concatenate(seen))), least


def _bits(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float64, copy=False).view(np.uint64)


def joined_groups(groups: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return groups in which each of the ``first`` sets shares one with its set of the ``second``."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = coo_array((np.ones(len(first)), (groups[first], groups[second])), shape=(groups.max() + 1,) * 2)
    return connected_components(links, directed=False)[1][groups]


def with_copies_together(
    signatures: Signatures, groups: np.ndarray, y: np.ndarray | None
) -> tuple[np.ndarray, list[Finding]]:
    """Return groups in which copies share one, and what a user should know of them. ``y`` is the sets' targets.

    A large family of sets that are equal by nature is left apart. Fresh data will hold such sets too, so nothing leaks.
    For the same reason, such sets never tie two of the user's groups together.
    """
    sets = signatures.sets
    n_sets = len(sets)
    _, first, family, counts = np.unique(signatures.own, return_index=True, return_inverse=True, return_counts=True)
    twin, natural, share = first[family], signatures.by_nature(), (counts[family] > 2) * counts[family] / n_sets
    tiny, grouped = natural | (signatures.sizes <= _TINY), len(np.unique(groups)) < n_sets
    apart = (natural & (grouped | (share > _LARGE))) | ((share > _HUGE) & (len(counts) > _MANY_OTHERS))
    tied = (groups != groups[twin]) & ~apart
    # A few tiny twins are chance. So are larger ones where rows come from a small stock, as the atoms of isomers do.
    suspect = tied & ~natural & (not signatures.rows_recur(first))
    suspect &= ~tiny | (suspect.mean() > _HUGE)
    tied &= ~tiny | suspect | (not grouped)
    if not tied.any():
        return groups, []
    joined = joined_groups(groups, np.flatnonzero(tied), twin[tied])
    # A copy carries its target along. Twins that disagree are different things, or repeated measurements.
    disagree = y is not None and (y != y[twin]).reshape(n_sets, -1).any(1)[suspect].sum() > HARMLESS * suspect.sum()
    if disagree or suspect.mean() <= HARMLESS:
        note = Finding("equal_sets", figures={"count": int(tied.sum()), "total": n_sets})
        return (joined, [note]) if np.ptp(joined) else (groups, [])
    one, other = (", ".join(map(str, np.ravel(sets.ids[k]))) for k in (suspect.argmax(), twin[suspect.argmax()]))
    figures = {"count": int(suspect.sum()), "example": one, "example_twin": other}
    if np.ptp(joined) == 0:
        raise Refusal(Finding("copies_tie_all_groups", figures=figures))
    return joined, [Finding("copies", figures=figures)]
