"""Sets that are already in memory: lists of arrays, stacked arrays, and torch-geometric graphs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from setwise._schema.quoting import listed
from setwise._sets import Column, Roles, Sets, offsets_from_sizes
from setwise.errors import InputError


def as_sets(data: Any) -> Sets:
    """Return an estimator's input as `Sets`. Every row of a 3-D array is an element: `read_sets` removes padding."""
    if isinstance(data, Sets):
        return data
    if _is_graph(data) or (isinstance(data, Sequence) and len(data) and _is_graph(data[0])):
        return _from_graphs([data] if _is_graph(data) else data)
    if type(data).__module__.startswith("torch_geometric") and hasattr(data, "__len__"):
        return _from_graphs(list(data))
    if isinstance(data, list | tuple):
        if any(np.isscalar(rows) for rows in data):
            raise InputError("Expected one array of elements for each set, got a list of single values.")
        if data and all(isinstance(rows, Mapping) for rows in data):
            raise InputError("Expected sets, got a list of records. Pass read_sets(records, set='the key of the ids').")
        names = next((_names(rows) for rows in data if _names(rows)), [])
        arrays = [_in_order(rows, names, index) for index, rows in enumerate(data)]
        return Sets.from_list(arrays, columns=tuple(map(Column, names)))
    if hasattr(data, "columns") or isinstance(data, str) or not hasattr(data, "shape"):
        raise InputError(
            f"Expected sets, got a {type(data).__name__}. For a table or a file with one row per element, "
            "pass read_sets(table, set='the column of ids'); or pass a list of arrays, one for each set."
        )
    array = to_numpy(data)
    if np.ndim(array) == 1 and array.dtype == object:
        return as_sets(list(array))
    if np.ndim(array) != 3:
        raise InputError(
            f"Expected sets, got an array of shape {tuple(data.shape)}, which does not say which rows form a set. "
            "Pass an array of shape (sets, elements, columns), a list of arrays, or read_sets(table, set=...)."
        )
    if isinstance(array, np.ma.MaskedArray):
        kept = ~np.ma.getmaskarray(array).all(axis=2)
        return Sets(np.ma.filled(array.astype(np.float64), np.nan)[kept], offsets_from_sizes(kept.sum(axis=1)))
    n_sets, size, width = array.shape
    return Sets(np.reshape(array, (n_sets * size, width)), np.arange(n_sets + 1) * size)


def _names(rows: Any) -> list[str]:
    return [str(name) for name in getattr(rows, "column_names", getattr(rows, "columns", ()))]


def _in_order(rows: Any, names: list[str], index: int) -> Any:
    """One set's rows. A data frame's columns are put in the order of ``names``."""
    own = _names(rows)
    if not own:
        return [] if hasattr(rows, "columns") else to_numpy(rows)
    if sorted(own) != sorted(set(names)):
        raise InputError(
            f"Set {index} has the columns {listed(own)}, and an earlier one {listed(names)}. "
            "Give every data frame the same columns, each once."
        )
    if hasattr(rows, "iloc"):
        rows = (
            rows.astype(object).where(rows.notna(), np.nan).to_numpy()
            if rows.isna().any(axis=None)
            else rows.to_numpy()
        )
    return np.asarray(rows)[:, [own.index(name) for name in names]] if own != names else rows


def to_numpy(array: Any) -> Any:
    """A torch tensor as an array, without importing torch; anything else as it is."""
    if hasattr(array, "detach"):
        tensor = array.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    return array


def _is_graph(data: Any) -> bool:
    return any(kind.__module__ == "torch_geometric.data.data" for kind in type(data).__mro__)


def _from_graphs(graphs: Sequence[Any]) -> Sets:
    """Node features ``x`` and then coordinates ``pos`` become columns, and ``y`` the target. Edges are not used."""
    keys = [key for key in ("x", "pos") if getattr(graphs[0], key, None) is not None]
    if not keys or any(getattr(graph, key, None) is None for graph in graphs for key in keys):
        raise InputError("Every graph needs node features 'x' or coordinates 'pos', and all need the same ones.")
    blocks = [Sets.from_list([to_numpy(getattr(graph, key)) for graph in graphs]) for key in keys]
    if any((block.sizes != blocks[0].sizes).any() for block in blocks):
        raise InputError("'x' and 'pos' have different numbers of rows. Give each node both.")
    values, sizes = np.hstack([block.values for block in blocks]), blocks[0].sizes
    if len(graphs) == 1 and getattr(graphs[0], "batch", None) is not None:
        index = to_numpy(graphs[0].batch)
        values = values[np.argsort(index, kind="stable")]
        sizes = np.bincount(index, minlength=getattr(graphs[0], "num_graphs", 0))
    target = None
    if all(getattr(graph, "y", None) is not None for graph in graphs):
        parts = [np.atleast_1d(to_numpy(graph.y)) for graph in graphs]
        if sum(map(len, parts)) == len(sizes):  # Otherwise y labels nodes, and is no target of a set.
            target = np.concatenate(parts).reshape(len(sizes), -1)
            target = target[:, 0] if target.shape[1] == 1 else target
    columns = tuple(Column(str(index)) for index in range(values.shape[1]))
    positions = tuple(column.name for column in columns[-blocks[-1].shape[1] :]) if "pos" in keys else ()
    return Sets(values, offsets_from_sizes(sizes), target=target, columns=columns, roles=Roles(positions=positions))
