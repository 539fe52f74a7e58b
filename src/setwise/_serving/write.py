"""Writing an MLflow model: the model file, the code that reads it, a signature, an example and the requirements."""

import re
import shutil
import tempfile
import warnings
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from setwise._files import PathLike, check_output
from setwise._render.terminal import say
from setwise._serving import requests
from setwise._version import __version__
from setwise.errors import MissingExtraError, OutputError, SetwiseWarning

# What only fitting, the reports and the papers' tools import.
_NOT_FOR_PREDICTING = ("jinja2", "lightgbm", "loky", "matplotlib", "mpmath", "python-flint", "scikit-learn", "torch")


@dataclass(frozen=True)
class MlflowExport:
    """What was written: the names that a request gives, and the columns of its answer."""

    folder: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def show(self) -> None:
        say(f"Wrote {self.folder}: from {', '.join(self.inputs)} to {', '.join(self.outputs)}.")
        say(f"Its serving_input_example.json is a request. Next:\n  mlflow models serve -m {self.folder}")


def write_mlflow(model: Any, path: PathLike) -> MlflowExport:
    """Write a new folder, which appears only once it is whole. setwise's own code travels in it."""
    try:
        from mlflow import pyfunc
    except ImportError as error:
        raise MissingExtraError("An MLflow model", "mlflow") from error
    folder = Path(path)
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise OutputError(f"'{path}' exists already. Give the name of a new folder, or remove that one.")
    if not folder.exists():
        check_output(folder)
    example, options = requests.example_of(model)
    with (
        warnings.catch_warnings(action="ignore", category=SetwiseWarning),  # The example is not like the real data.
        tempfile.TemporaryDirectory(prefix=".partial", dir=folder.absolute().parent) as name,
    ):
        scratch, outputs = Path(name), requests.answer(model, example, options | {"force": True})
        model.save(scratch / "model.setwise")
        shutil.copytree(Path(__file__).parents[1], scratch / "setwise", ignore=shutil.ignore_patterns("__pycache__"))
        pyfunc.save_model(
            str(scratch / "whole"),
            loader_module="setwise._serving.loader",
            data_path=str(scratch / "model.setwise"),
            code_paths=[str(scratch / "setwise")],
            signature=_signature(model, outputs),
            input_example=(example, options),
            pip_requirements=_requirements(),
            metadata={"setwise_version": __version__, "format_version": 1},
        )
        (scratch / "whole").replace(folder)
    return MlflowExport(str(path), tuple(example.columns), tuple(outputs.columns))


def _signature(model: Any, outputs: Any) -> Any:
    """Ids, categories and dates may be of any type, since setwise reads them in every spelling."""
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType, Array

    tables = requests.tables_of(model)
    if list(tables) == [requests.ROWS]:
        columns = tables[requests.ROWS]
        inputs = [ColSpec("double" if each.kind == "numeric" else AnyType(), each.name) for each in columns]
    else:
        inputs = [
            ColSpec(Array(AnyType()), name, name in tables) for name in dict.fromkeys([*tables, requests.TARGETS])
        ]
    results = [ColSpec("double" if cells.dtype.kind == "f" else AnyType(), name) for name, cells in outputs.items()]
    types = {str: "string", float: "double", bool: "boolean"}
    options = [ParamSpec(name, types[type(absent)], absent) for name, absent in requests.OPTIONS.items()]
    return ModelSignature(Schema([*inputs]), Schema([*results]), ParamSchema(options))


def _requirements() -> list[str]:
    """Return what predicting needs, at the versions that are installed here."""
    declared = [line for line in metadata.requires("setwise") or () if "extra ==" not in line]
    names = [re.split(r"[^\w.-]", line)[0].lower() for line in declared]
    pinned = [f"{name}=={metadata.version(name)}" for name in (*names, "pandas") if name not in _NOT_FOR_PREDICTING]
    return sorted(pinned)
