"""By which links a table's rows belong to the entity, in a question."""

from setwise._schema.findings import Finding, Refusal
from setwise._schema.nesting import DOWN, Step
from setwise._schema.paths import place, steps_down
from setwise._schema.schema import Schema


def chain_to(schema: Schema, table: str) -> tuple[Step, ...] | None:
    """Return the downward steps from the entity to a table: those of ``--via``, and else the fewest.

    The entity's own chain is empty, and a table that does not lead to the entity has None.
    """
    via = dict(schema.question.via) if schema.question else {}
    distances = _distances(schema)
    chain: list[Step] = []
    while table != schema.entity or (table in via and not chain):
        if table not in distances:
            return None
        steps = [Step(DOWN, table, link.columns, link.parent) for link in schema.tables[table].links]
        if table in via:
            steps = [step for step in steps if ",".join(step.columns) == via[table] and step.parent in distances]
        else:
            steps = [step for step in steps if distances.get(step.parent) == distances[table] - 1]
        if len(steps) > 1:
            choices = " or ".join(f"--via {place(table, *step.columns)}" for step in steps)
            raise Refusal(Finding("several_chains", table, {"entity": schema.entity, "choices": choices}))
        if not steps or steps[0] in chain:
            raise Refusal(Finding("via_leads_nowhere", place(table, via.get(table, "")), {"entity": schema.entity}))
        chain.insert(0, steps[0])
        table = steps[0].parent
    return tuple(chain)


def _distances(schema: Schema) -> dict[str, int]:
    distances = {schema.entity: 0}
    waiting = [schema.entity]
    for parent in waiting:
        for step in steps_down(schema, parent):
            if step.table not in distances:
                distances[step.table] = distances[parent] + 1
                waiting.append(step.table)
    return distances
