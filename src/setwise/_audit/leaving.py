"""Leaving out the columns that findings name, unless the user keeps them."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from setwise._schema.findings import Finding, Refusal
from setwise._schema.schema import MAIN, full_name
from setwise._sets import Sets, schema_of


def column_of(finding: Finding) -> str:
    return full_name(finding.figures.get("table", MAIN), finding.place)


def unless_kept(findings: Iterable[Finding], keep: Collection[str]) -> list[Finding]:
    """Return the findings but those that would leave out a column to ``keep``, or one that another leaves out."""
    settled, found = set(keep), []
    for finding in findings:
        if not finding.rule.leaves_out:
            found.append(finding)
        elif column_of(finding) not in settled:
            settled.add(column_of(finding))
            found.append(finding)
    return found


def leave_out(sets: Sets, findings: Iterable[Finding]) -> Sets:
    """Return the sets without the columns that the findings leave out, and with the reasons in their schema."""
    reasons = {column_of(finding): finding.rule.leaves_out for finding in findings if finding.rule.leaves_out}
    if not reasons:
        return sets
    schema, rest = schema_of(sets), without_columns(sets, reasons)
    if not rest.columns and not rest.tables:
        raise Refusal(Finding("only_leaks", figures={"reasons": "; ".join(f"'{k}' {v}" for k, v in reasons.items())}))
    return rest._with(schema=replace(schema, left_out=schema.left_out | reasons))


def without_columns(sets: Sets, names: Collection[str]) -> Sets:
    """Return the sets without these columns, each given by its `full_name`."""

    def narrowed(name: str, table: Sets) -> Sets:
        places = [k for k, column in enumerate(table.columns) if full_name(name, column.name) not in names]
        if len(places) == len(table.columns):
            return table
        columns = tuple(table.columns[k] for k in places)
        return table._map_values(lambda values: (np.take(values, places, axis=1), columns))

    return narrowed(MAIN, sets)._with(tables={name: narrowed(name, table) for name, table in sets.tables.items()})


def like_training(sets: Sets, trained: Any) -> Sets:
    """Return sets without what was left out of ``trained``, a model or its sets. Bare arrays need that."""
    if len(sets.columns) == len(trained.columns) or trained.schema is None:
        return sets
    return without_columns(sets, trained.schema.left_out)
