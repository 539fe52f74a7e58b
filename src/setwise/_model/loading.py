"""`load`: a model file or an exported graph, importing only what that kind of file needs."""

import json
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from setwise._compat import format1
from setwise._compat.records import upgraded
from setwise._files import PathLike, load_archive
from setwise._records import decode_tree, must_be_whole, parse_tree_text
from setwise.errors import FormatError, MissingExtraError


def load(path: PathLike) -> Any:
    """Open a `Model` that ``fit`` saved, or an ONNX file that ``export`` wrote, whose name ends in ``.onnx``.

    An ONNX file gives an object with the model's ``predict``, ``predict_proba``, ``predict_table``, ``predict_frame``
    and ``evaluate``, which run in ONNX Runtime, without torch. Loading runs no code from the file and does not import
    scikit-learn.

    Raises:
        FormatError: The file is truncated, altered, of another kind, or from a newer release.

    Examples:
        >>> from setwise import SetRegressor
        >>> sets = [[[k % 7], [k % 5]] for k in range(40)]
        >>> SetRegressor("linear", verbose=False).fit(sets, [k % 7 + k % 5 for k in range(40)]).save("sum.setwise")
        >>> load("sum.setwise").predict([[[2], [3]]]).round(1).tolist()
        [5.0]
    """
    return _read_graph(path) if _is_graph(Path(path)) else _read_model(path)


def _read_model(path: PathLike) -> Any:
    from setwise._model.model import FORMAT_VERSION, Model

    version, header, arrays = load_archive(path, "model", FORMAT_VERSION)
    with must_be_whole(path, "model"):
        if version == 1:
            model = format1.read_model(header, arrays)
        else:
            model = decode_tree(header, arrays, upgraded) if version == 2 else decode_tree(header, arrays)
        if not isinstance(model, Model):
            raise TypeError("it holds no model")
    return model


def _read_graph(path: PathLike) -> Any:
    if not find_spec("onnxruntime"):
        raise MissingExtraError("Running an ONNX file", "onnx")
    from setwise._model.export.exported import FORMAT_VERSION, READER, open_graph

    session = open_graph(path)
    with must_be_whole(path, "ONNX"):
        entries = session.get_modelmeta().custom_metadata_map
        version = json.loads(entries["format_version"])
        if version > FORMAT_VERSION:
            raise FormatError(
                f"'{path}' has format version {version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade setwise."
            )
        if READER in entries:
            tree = parse_tree_text(json.loads(entries[READER]))
            found = decode_tree(*tree) if version == FORMAT_VERSION else decode_tree(*tree, upgraded)
        else:
            found = format1.read_graph(session)
        return replace(found, _session=session, _most_rows=json.loads(entries.get("most_rows", "{}")))


def _is_graph(path: Path) -> bool:
    """A model file may have any name. Its JSON header starts at the ninth byte."""
    if path.suffix.lower() != ".onnx" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(10)[8:] != b'{"'
