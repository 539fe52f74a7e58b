from typing import Any

from setwise._cli._common import Data, Json, print_json
from setwise._cli._data import with_data_flags


@with_data_flags
def command(
    data: Data,
    reading: dict[str, Any],
    as_json: Json = False,
) -> None:
    """Show how a file is read: its sets, columns and missing values, and every guess."""
    from setwise._reading.summary import summarise

    summary = summarise(data, **reading)
    if as_json:
        print_json(summary.to_dict())
    else:
        summary.show()
