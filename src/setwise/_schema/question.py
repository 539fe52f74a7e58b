"""What is asked of a database."""

from dataclasses import dataclass

from setwise._records import record


@record("question", "outcome eligible via")
@dataclass(frozen=True)
class Question:
    """Two queries, and for each table the column of the link by which its rows belong to the entity."""

    outcome: str
    eligible: str | None = None
    via: tuple[tuple[str, str], ...] = ()
