from pathlib import Path
from typing import Annotated, Any

import typer

from setwise._cli._common import Json, ModelFile, print_json
from setwise.errors import InputError


def command(
    model: ModelFile,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="FILE.onnx, or FILE.c for an integer model.")
    ],
    precision: Annotated[
        str, typer.Option(metavar="NAME", help="single or double: the type of the graph's numbers.")
    ] = "single",
    max_size: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="For an integer model: the most rows in a set. ONNX is then QONNX of fixed shapes."
        ),
    ] = None,
    mlflow: Annotated[
        bool, typer.Option("--mlflow", help="Write an MLflow model, in the folder that -o names.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write a fitted model as ONNX, preprocessing included, or for MLflow; an integer model also as C or QONNX."""
    from setwise._files import check_output
    from setwise._render.terminal import say

    if mlflow and (max_size is not None or precision != "single"):
        raise InputError("An MLflow model computes as predict does, so --precision and --max-size do not apply.")
    if not mlflow:
        check_output(output, inputs=[model])

    from setwise._model.loading import load
    from setwise._serving.write import write_mlflow

    fitted = load(model)
    result: Any = (
        write_mlflow(fitted, output) if mlflow else fitted.export(output, precision=precision, max_size=max_size)
    )
    if as_json:
        print_json(result.to_dict())
    elif hasattr(result, "show"):
        result.show()
    else:
        gap = f"{result.largest_difference:.1g}"
        say(f"Wrote {output}, {result.bytes:,} bytes: from {', '.join(result.inputs)} to {result.output}.")
        say(f"In ONNX Runtime it differs from predict by at most {gap} of the range, on trial sets.")
