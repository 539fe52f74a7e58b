"""ROOT trees and RNTuples, through uproot: an entry is a set. Only the branches that are wanted are read."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from setwise._schema.quoting import listed, shown
from setwise._sources import limits
from setwise._sources.formats.frames import typed_table
from setwise._sources.formats.objects import array_series, lists_of
from setwise._sources.names import Finder, clean_names
from setwise._sources.table import Reading, Table, library_errors
from setwise.errors import InputError, MissingExtraError

_CELLS_AN_ENTRY = 1000  # A guess at what is read of one event, which sets the size of a batch.


def open_root(path: Path, source: str, reading: Reading) -> Table:
    try:
        import uproot
    except ImportError as error:
        raise MissingExtraError(f"Reading {source}", "root") from error
    with library_errors(source, "a ROOT file"):
        # An open file, so that no name is taken for an address or for "file:object".
        file = reading.cleanup.enter_context(uproot.open(reading.cleanup.enter_context(path.open("rb"))))
        tree = _choose_tree(file, source, reading)
        if isinstance(tree, uproot.TTree):
            branches = {branch.name: branch for branch in tree.itervalues() if not branch.branches}
            head = [each for name, branch in branches.items() if (each := _empty(name, branch)) is not None]
            counters = {branch.count_branch.name for branch in branches.values() if _is_counted(branch)}
        else:
            branches, counters = {name: tree[name] for name in tree.keys(recursive=False)}, set()
            head = [_series(name, branch.array(entry_stop=1)) for name, branch in branches.items()]
    if unread := sorted(branches.keys() - {column.name for column in head}):
        reading.findings.add("object_branches", source, names=unread)
    stored = dict(zip(clean_names([column.name for column in head], source), [c.name for c in head], strict=True))
    streamed = tree.num_entries * _CELLS_AN_ENTRY > limits.STREAM_CELLS
    step = max(limits.BATCH_CELLS // _CELLS_AN_ENTRY if streamed else tree.num_entries, 1)

    def batches(wanted: Sequence[str]) -> Iterator[pl.DataFrame]:
        for start in range(0, tree.num_entries, step):
            with library_errors(source, "a ROOT file"):
                span = {"entry_start": start, "entry_stop": start + step}
                frame = pl.DataFrame([_series(name, branches[stored[name]].array(**span)) for name in wanted])
            yield frame

    columns = [column.alias(name) for name, column in zip(stored, head, strict=True)]
    table = typed_table(source, columns, batches, lambda row: f"entry {row}")
    # A branch such as nJet only says how long the others are.
    optional = (*table.optional, *sorted(counters.intersection(table.names)))
    return replace(table, streamed=streamed, optional=optional)


def _choose_tree(file: Any, source: str, reading: Reading) -> Any:
    names = [
        name for name, kind in file.classnames(cycle=False).items() if kind in ("TTree", "TNtuple", "ROOT::RNTuple")
    ]
    wanted = reading.usual.get("sheet") if reading.sheet is None else reading.sheet
    if wanted is not None and (found := Finder(names, source).get(str(wanted))):
        return file[found]
    if reading.sheet is not None or not names:
        asked = "" if reading.sheet is None else f" {shown(reading.sheet)}"
        raise InputError(f"{source} has no tree{asked}. It holds {listed(file.keys(cycle=False)) or 'nothing'}.")
    chosen = max(names, key=lambda name: file[name].num_entries)
    if len(names) > 1:
        others = [name for name in names if name != chosen]
        if alike := [name for name in others if file[name].num_entries and file[name].keys() == file[chosen].keys()]:
            reading.findings.add("parts_alike", source, names=[chosen, *alike])
        reading.findings.add("longest_tree", source, chosen=chosen, others=others)
    return file[chosen]


def _is_counted(branch: Any) -> bool:
    return len(branch.member("fLeaves")) == 1 and branch.count_branch is not None


def _empty(name: str, branch: Any) -> pl.Series | None:
    """A branch's type as an empty column, found without reading it. None unless it holds numbers or strings."""
    import uproot

    kind = branch.interpretation
    if isinstance(kind, uproot.AsStrings):
        return pl.Series(name, [], pl.String)
    items = kind.content if isinstance(kind, uproot.AsJagged) else kind
    if not isinstance(items, uproot.interpretation.numerical.Numerical) or items.to_dtype.base.names:
        return None
    if len(items.to_dtype.shape) + (items is not kind) > 1:
        return None
    column = array_series(name, np.empty(0, items.to_dtype.base))
    return pl.Series(name, [], pl.List(column.dtype)) if items is not kind or items.to_dtype.shape else column


def _series(name: str, array: Any) -> pl.Series:
    import awkward as ak

    if array.ndim > 1:
        return lists_of(_series(name, ak.flatten(array)), ak.to_numpy(ak.num(array)))
    if array.fields:
        return pl.DataFrame([_series(field, array[field]) for field in array.fields]).to_struct(name)
    plain = isinstance(array.type.content, ak.types.NumpyType)
    return array_series(name, ak.to_numpy(array)) if plain else pl.Series(name, array.to_list(), strict=False)
