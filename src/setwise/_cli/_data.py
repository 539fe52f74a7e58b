"""The flags that describe a table, declared once for every command that reads sets."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

Command = Callable[..., None]

# The keys of ``reading`` that give columns their parts, and ``targets``, which names the file that goes with one table.
# A second table, such as a validation set, takes these from the first. The other keys hold for both.
ROLE_FLAGS = frozenset(
    {"set", "target", "targets", "weight", "group", "positions", "categorical", "ignore"}
    | {"dates", "text", "time", "per_element", "sample_weight", "features", "momentum"}
)
_WITH_A_MODEL = frozenset({"set", "target", "targets", "ignore", "group", "sample_weight"})


def _flag(kind: Any, declaration: str, metavar: str | None, text: str) -> Any:
    return Annotated[kind | None, typer.Option(declaration, metavar=metavar, help=text, show_default=False)]


_FLAGS = {
    "set": _flag(str, "--set", "COL[,COL]", "The column that names each row's set. Default: set_id, or the model's."),
    "target": _flag(str, "--target", "COL[,COL]", "The columns to predict. Default: the model's, target or label."),
    "targets": _flag(Path, "--targets", "FILE", "A file with one row per set. An id with no rows is an empty set."),
    "weight": _flag(str, "--weight", "COL", "A column of multiplicities: weight 2 is the row twice."),
    "group": _flag(str, "--group", "COL", "Sets of one group stay on one side of every split."),
    "positions": _flag(str, "--positions", "A,B,C", "Coordinates, for models unchanged by rotation and translation."),
    "categorical": _flag(str, "--categorical", "A,B", "Columns of categories that are written as numbers."),
    "ignore": _flag(str, "--ignore", "A,B", "Columns to leave out."),
    "features": _flag(str, "--features", "A,B*", "Keep only these columns. * and ? are wildcards."),
    "momentum": _flag(str, "--momentum", "E,PX,PY,PZ", "Four columns that are a particle's four-vector."),
    "dates": _flag(str, "--dates", "A,B", "Columns of dates. Default: recognised."),
    "date_format": _flag(str, "--date-format", "FORMAT", "How dates are written, as in %d/%m/%Y. Default: detected."),
    "text": _flag(str, "--text", "A,B", "Columns of free text. Default: recognised."),
    "time": _flag(str, "--time", "A[,B]", "The date or number that places a row in time, in each table that has one."),
    "tables": _flag(list[str], "--table", "[NAME=]FILE", "Another table, joined on the set columns. Repeatable."),
    "cutoff": _flag(str, "--cutoff", "COL|WHEN", "A column of --targets, or one moment: a set sees only earlier rows."),
    "per_element": _flag(bool, "--per-element", None, "The target belongs to each row."),
    "sample_weight": _flag(str, "--sample-weight", "COL", "How much each set counts in training and scoring."),
    "skip_unlabelled": _flag(bool, "--skip-unlabelled", None, "Leave out the sets that have no target."),
    "format": _flag(
        str, "--format", "NAME", "csv, parquet, jsonl, xlsx, npz, arff, xyz, hdf5 or root. Default: detected."
    ),
    "separator": _flag(str, "--separator", "CHAR", "One character, 'tab' or 'space'. Default: detected."),
    "decimal_comma": _flag(bool, "--decimal-comma/--decimal-point", None, "The decimal mark. Default: detected."),
    "encoding": _flag(str, "--encoding", "NAME", "Default: UTF-8, UTF-16 or cp1252, detected."),
    "header": _flag(bool, "--header/--no-header", None, "Whether the first row holds names. Default: detected."),
    "skip_rows": _flag(int, "--skip-rows", "N", "Lines above the table. Default: detected."),
    "sheet": _flag(str, "--sheet", "NAME", "The sheet of a workbook, or the tree of a ROOT file."),
    "missing": _flag(str, "--missing", "A,B", "More words or numbers that mean missing."),
    "padding": _flag(float, "--padding", "VALUE", "What fills the unused rows of a padded array. Default: detected."),
}


def with_data_flags(command: Command) -> Command:
    """Replace a command's ``reading`` parameter by every role flag and reader flag.

    The command receives in ``reading`` those that the user gave, as keywords of `read_sets`.
    """
    return _with_flags(command, _FLAGS)


def with_reader_flags(command: Command) -> Command:
    """Like `with_data_flags`, for a command whose model already knows the columns' parts."""
    return _with_flags(command, [key for key in _FLAGS if key not in ROLE_FLAGS - _WITH_A_MODEL])


def _with_flags(command: Command, keys: Iterable[str]) -> Command:
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(f"reading_{key}", keyword, default=None, annotation=_FLAGS[key]) for key in keys]
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter.replace(kind=keyword) for name, parameter in own.items() if name != "reading"] + added

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        given = {flag.name.removeprefix("reading_"): arguments.pop(flag.name, None) for flag in added}
        reading = {key: value for key, value in given.items() if value is not None}
        if "tables" in reading:
            from setwise._reading.read import name_tables

            reading["tables"] = name_tables(reading["tables"])
        command(reading=reading, **arguments)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
