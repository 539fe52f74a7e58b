"""`Explanation`: the effects of the rows of some sets, and their leading columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from setwise._audit.novelty import Novelty
from setwise._build.identity import identity_columns
from setwise._columns.preprocessing import MAIN, chunks, tables_of
from setwise._explain.columns import leading_columns
from setwise._explain.effects import ExplainedModel, row_effects
from setwise._sets import Sets, rows_of
from setwise._tasks.targets import id_keys, source_order
from setwise.errors import InputError


@dataclass(frozen=True)
class Explanation:
    """Why a model predicts what it does for ``sets``.

    Attributes:
        predicted: For each set; the mean over its rows if each is predicted.
        effects: For each table by name, of shape (rows, questions), with the rows as they lie in the sets.
        asked: The output that each set's `effect` is about: its class, its likeliest label, or the first target.
    """

    subject: ExplainedModel
    sets: Sets
    targets: tuple[str, ...]
    predicted: np.ndarray
    effects: dict[str, np.ndarray]
    asked: np.ndarray

    @classmethod
    def of(cls, subject: ExplainedModel, sets: Sets, targets: tuple[str, ...]) -> Self:
        novelty = Novelty(subject.preprocessing)
        each, effects = zip(*(row_effects(subject, sets[chunk], novelty) for chunk in chunks(sets)), strict=True)
        novelty.warn()
        predicted = np.concatenate(each)
        asked = subject.task.main_question(predicted, subject.factors)
        joined = map(np.concatenate, zip(*effects, strict=True))
        return cls(
            subject, sets, targets, predicted, dict(zip(subject.preprocessing.tables, joined, strict=True)), asked
        )

    def effect(self, name: str) -> np.ndarray:
        """Return one number for each row of a table."""
        effects = self.effects[name]
        column = self.asked[tables_of(self.sets)[name].set_index] if effects.shape[1] > 1 else 0
        return effects[np.arange(len(effects)), column]

    def table(self) -> dict[str, np.ndarray]:
        """Return the columns that ``setwise explain`` writes."""
        pieces, owners = [], []
        for name, effects in self.effects.items():
            table = tables_of(self.sets)[name]
            rows, order = row_numbers(table), source_order(table)
            label = np.full(len(rows), "main" if name == MAIN else name)
            piece = ({"table": label} if len(self.effects) > 1 else {}) | {"row": rows, "effect": self.effect(name)}
            if effects.shape[1] > 1:
                keys = self.targets if len(self.targets) == effects.shape[1] else range(effects.shape[1])
                piece |= {f"effect_{key}": column for key, column in zip(keys, effects.T, strict=True)}
            pieces.append({key: column[order] for key, column in piece.items()})
            owners.append(table.set_index[order])
        columns, owner = (
            {key: np.concatenate([each[key] for each in pieces]) for key in pieces[0]},
            np.concatenate(owners),
        )
        return {key: ids[owner] for key, ids in identity_columns(self.sets, columns).items()} | columns

    def leading_columns(self, chosen: np.ndarray | None = None) -> list[dict[str, float]]:
        """Return the leading columns of every set, or of the ``chosen`` ones, with their effects."""
        whole, found = [(tables_of(self.sets)[name].offsets, self.effect(name)) for name in self.effects], []
        for chunk in chunks(self.sets, chosen):
            effects = [effect[rows_of(offsets, chunk)[0]] for offsets, effect in whole]
            found += leading_columns(self.subject, self.sets[chunk], effects, self.asked[chunk])
        return found

    def by_set(self) -> list[dict[str, Any]]:
        """Return each set's id, the output that is explained, its predicted value, and the leading columns."""
        ids = {
            key: (np.datetime_as_string(each, "auto") if each.dtype.kind == "M" else each).tolist()
            for key, each in identity_columns(self.sets).items()
        }
        names = self.subject.task.output_names(self.targets)
        return [
            {
                "id": {key: each[i] for key, each in ids.items()},
                "explained": names[asked],
                "value": float(self.predicted[i, asked]),
                "columns": columns,
            }
            for i, (asked, columns) in enumerate(zip(self.asked, self.leading_columns(), strict=True))
        ]


def row_numbers(table: Sets) -> np.ndarray:
    return np.arange(table.offsets[-1]) if table.row_numbers is None else np.asarray(table.row_numbers)


def set_names(sets: Sets) -> np.ndarray:
    """Return each set's id as text, with a slash between its parts."""
    return np.array(["/".join(map(str, each)) for each in sets.ids.reshape(len(sets), -1).tolist()], object)


def named_places(sets: Sets, only: Any) -> np.ndarray:
    """Return the places of the sets with these ids, id by id. Ids are a sequence, or have commas between them."""
    names = set_names(sets)
    places: dict[str, list[int]] = {}
    for k, parts in enumerate(sets.ids.reshape(len(sets), -1).tolist() if len(sets) else ()):
        places.setdefault("/".join(id_keys(parts)), []).append(k)
    if isinstance(only, str):
        only = [only] if only in names or only in places else [each.strip() for each in only.split(",")]
    found: dict[int, None] = {}
    for each in only if np.iterable(only) else [only]:
        name = "/".join(id_keys(list(each) if isinstance(each, tuple | list | np.ndarray) else [each]))
        if not (own := places.get(name) or np.flatnonzero(names == name).tolist()):
            example = f" Give ids as the data has them, such as {next(iter(places))!r}." if places else ""
            raise InputError(f"No set has the id {name!r}.{example}")
        found |= dict.fromkeys(own)
    return np.array(list(found), np.int64)
