from pathlib import Path
from typing import Annotated

import typer

from setwise._cli._common import Json, ModelFile, print_json


def command(
    model: ModelFile,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE.onnx", help="The file to write.")],
    as_json: Json = False,
) -> None:
    """Write a fitted model as ONNX, preprocessing included."""
    from setwise._files import check_output
    from setwise._render.terminal import say

    check_output(output, inputs=[model])

    from setwise._model.model import load

    result = load(model).export(output)
    if as_json:
        print_json(result.to_dict())
    else:
        say(f"Wrote {output}, {result.bytes:,} bytes: from {', '.join(result.inputs)} to {result.output}.")
        say(f"In ONNX Runtime it differs from predict by at most {result.largest_difference:.1g} on trial sets.")
