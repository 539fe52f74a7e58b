"""The data flags. This one table feeds the command line, `read_sets`, the estimators and the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, make_dataclass
from enum import Enum
from pathlib import Path
from typing import Any

# One column, several with commas between them, or a sequence. A number is a position in a file without a header.
Names = str | int | Sequence[str | int] | None


class Scope(Enum):
    """For how long, and for which files, a flag holds."""

    SCHEMA = "It says what the data means. The model stores that, and commands that take a model do not have it."
    CALL = "It says which sets are wanted, or where their targets are, and may differ in each call."
    SPELLING = "It says how DATA is written. For other files, and later for new data, it settles what they leave open."


@dataclass(frozen=True)
class Flag:
    """``name`` is the keyword in Python. ``type`` is what the command line takes, where a list is a repeated flag."""

    name: str
    metavar: str | None
    help: str
    scope: Scope = Scope.SCHEMA
    type: Any = str
    option: str = ""  # Its spelling on the command line, if that is not made from the name.

    @property
    def declaration(self) -> str:
        return self.option or "--" + self.name.replace("_", "-")

    @property
    def default(self) -> Any:
        """A switch that has no opposite is off, and any other flag is not given."""
        return False if self.type is bool and "/" not in self.option else None


_CALL, _SPELLING = Scope.CALL, Scope.SPELLING

FLAGS = (
    Flag("set", "COL[,COL]", "The column that names each row's set. Default: set_id, set, bag_id or bag.", _CALL),
    Flag("target", "COL[,COL]", "The columns to predict. Default: target or label.", _CALL),
    Flag("event", "COL[=A,B]", "The target is a duration, which ended in the event (1, or A or B) or was censored."),
    Flag("targets", "FILE", "A table with one row per set. An id with no rows is an empty set.", _CALL, Path),
    Flag("tables", "[NAME=]FILE", "Another table, joined on the set columns. Repeatable.", _CALL, list[str], "--table"),
    Flag("time", "[TABLE.]COL", "The date or number that places a table's rows in time. Repeatable.", type=list[str]),
    Flag("cutoff", "COL|WHEN", "A column of --targets, or one moment: a set sees only earlier rows.", _CALL),
    Flag("horizon", "LENGTH", "How far a target looks ahead from its cutoff, as in '90 days'."),
    Flag("entity", "TABLE", "DATA is a database, and each row of this table is a set."),
    Flag("outcome", "SQL", "A query for the target, in which each table holds one entity's rows in one window."),
    Flag("eligible", "SQL", "A query on an entity's rows before a cutoff: is it asked about? Default: it exists."),
    Flag("via", "TABLE.COL", "The link by which a table's rows belong to the entity. Repeatable.", type=list[str]),
    Flag("cutoffs", "A,B", "The moments at which the question is put. Default: back from the last window.", _CALL),
    Flag("key", "TABLE.COL", "A table's key. Repeatable. Default: declared, or guessed.", type=list[str]),
    Flag("link", "TABLE.COL=PARENT", "A column that holds another table's key. Repeatable.", type=list[str]),
    Flag("schema", "FILE.toml", "A database's keys, links and times, as inspect -o writes them.", type=Path),
    Flag("force", None, "Predict on a batch that would be refused as broken.", _CALL, bool),
    Flag("weight", "COL", "A column of multiplicities: weight 2 is the row twice."),
    Flag("sample_weight", "COL", "How much each set counts in training and scoring.", _CALL),
    Flag("group", "COL", "Sets of one group stay on one side of every split.", _CALL),
    Flag("per_element", None, "The target belongs to each row.", type=bool),
    Flag("skip_unlabelled", None, "Leave out the sets that have no target.", _CALL, bool),
    Flag("features", "A,B*", "Use only these columns. * and ? are wildcards."),
    Flag("ignore", "A,B", "Columns to leave out.", _CALL),
    Flag("keep", "A,B", "Use these columns although they look like leaks."),
    Flag("categorical", "A,B", "Columns of categories that are written as numbers."),
    Flag("numeric", "A,B", "Columns of quantities that look like codes, as 0042 does."),
    Flag("dates", "A,B", "Columns of dates. Default: recognised."),
    Flag("text", "A,B", "Columns of free text. Default: recognised."),
    Flag("positions", "A,B,C", "Coordinates, for models unchanged by rotation and translation."),
    Flag("cell", "A,...,I", "A periodic cell: three vectors, row by row. Default: that of a structure file."),
    Flag("formula", "COL", "A chemical formula such as Fe2O3. Each row becomes a set of weighted elements."),
    Flag("momentum", "E,PX,PY,PZ", "Four columns that are a particle's four-vector."),
    Flag("missing", "A,B", "More words or numbers that mean missing.", _SPELLING),
    Flag("date_format", "FORMAT", "How dates are written, as in %d/%m/%Y. Default: detected.", _SPELLING),
    Flag("decimal_comma", None, "The decimal mark.", _SPELLING, bool, "--decimal-comma/--decimal-point"),
    Flag("encoding", "NAME", "The text encoding. Default: detected.", _SPELLING),
    Flag("format", "NAME", "csv, parquet, jsonl, xlsx, npz, arff, xyz, cif, poscar, hdf5 or root.", _SPELLING),
    Flag("separator", "CHAR", "One character, 'tab' or 'space'. Default: detected.", _SPELLING),
    Flag("header", None, "Whether the first row holds names.", _SPELLING, bool, "--header/--no-header"),
    Flag("skip_rows", "N", "Lines above the table. Default: detected.", _SPELLING, int),
    Flag("sheet", "NAME", "The sheet of a workbook, or the tree of a ROOT file.", _SPELLING),
    Flag("padding", "VALUE", "What fills the unused rows of a padded array. Default: detected.", _SPELLING, float),
)

# A dataclass with a keyword for each flag.
DataFlags: Any = make_dataclass(
    "DataFlags", [(flag.name, Any, field(default=flag.default)) for flag in FLAGS], kw_only=True, repr=False, eq=False
)


def given_flags(flags: Any, *scopes: Scope) -> dict[str, Any]:
    """Return the flags that an object with the attributes of `DataFlags` sets, or only those of some scopes."""
    chosen = [flag for flag in FLAGS if flag.scope in scopes or not scopes]
    return {flag.name: getattr(flags, flag.name) for flag in chosen if getattr(flags, flag.name) is not flag.default}


def comma_separated(given: Any) -> tuple[str, ...]:
    """Return the words of a flag that takes a word, words with commas between them, or a sequence."""
    if given is None:
        return ()
    words = str(given).split(",") if isinstance(given, str | int | float) else given
    return tuple(str(word).strip() for word in words)


def files_beside(flags: Mapping[str, Any]) -> list[Any]:
    """Return the further files that the command line's flags name, which no output may overwrite."""
    files = [flags.get(flag.name) for flag in FLAGS if flag.type is Path]
    return [*files, *flags.get("tables", {}).values()]
