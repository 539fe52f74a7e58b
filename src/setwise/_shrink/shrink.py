"""`shrink`, and its report.

How a removal is proven:

1. Intervals are propagated exactly, with or without a box.
2. On a finite box, a linear relaxation proposes Lagrange multipliers for both ends of each neuron's weighted sum. For
   neurons that are still open, linear programs (SciPy's HiGHS) propose better ones.
3. Any multipliers give a true bound. The checker evaluates it in floats and subtracts a bound on their rounding errors.
4. Each removal is an identity between neurons, which the checker verifies and applies in exact fractions.
5. The checker compares the result with the new model as it is read back. Only then is a file written.
"""

import json
import math
import time
from dataclasses import dataclass, field, fields
from typing import Any

from setwise._files import PathLike, check_output, write_atomic
from setwise._shrink.certificate import Certificate
from setwise._shrink.checker import Rounding, check
from setwise._shrink.net import Net, describe_box
from setwise.errors import InputError


@dataclass(frozen=True)
class Shrunk:
    """What `shrink` did. ``model`` is the ONNX model; ``module`` is a new Sequential or `Network`, given one.

    Neurons are hidden ones; parameters are the weights and biases of dense layers; ``weight_bytes`` packs them at
    their bit widths; ``bytes`` is the whole model. ``rounded_weights`` counts folded numbers that storage rounded.
    Outputs then differ by at most ``error_bound + error_slope * max(abs(input))``, or ``None`` if no bound is proven.
    """

    neurons_before: int
    neurons_after: int
    widths_before: tuple[int, ...]
    widths_after: tuple[int, ...]
    parameters_before: int
    parameters_after: int
    weight_bytes_before: int
    weight_bytes_after: int
    bytes_before: int
    bytes_after: int
    removed: dict[str, int]
    skipped: dict[str, int]
    untouched: tuple[str, ...]
    box: list[list[float]] | None
    finished: bool
    rounded_weights: int
    largest_rounding: float
    error_bound: float | None
    error_slope: float | None
    model: Any = field(repr=False, compare=False)
    module: Any = field(repr=False, compare=False)
    certificate: Certificate = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr} | {
            "domain": describe_box(self.box)
        }

    def show(self) -> None:
        """Print the report."""
        from setwise._render.terminal import print_table, say

        found = ", ".join(f"{count:,} {reason}" for reason, count in self.removed.items())
        gone = self.neurons_before - self.neurons_after
        say(f"Removed {gone:,} of {self.neurons_before:,} hidden neurons: {found}." if gone else "Nothing to remove.")
        rows = [
            [name.replace("_", " "), *(f"{getattr(self, f'{name}_{when}'):,}" for when in ("before", "after"))]
            for name in ("neurons", "parameters", "weight_bytes", "bytes")
        ]
        widths = ["-".join(map(str, each)) or "none" for each in (self.widths_before, self.widths_after)]
        print_table(["", "before", "after"], [["hidden layers", *widths], *rows])
        say(f"Equal in exact arithmetic on {describe_box(self.box)}" + ("," if self.rounded_weights else "."))
        if self.rounded_weights:
            say(
                f"but for {self.rounded_weights:,} folded weights, each rounded by at most {self.largest_rounding:.2e}."
            )
            say(describe_error(self.error_bound, self.error_slope))
        for why, count in self.skipped.items():
            say(f"Kept {count:,} redundant neuron{'s' * (count > 1)}: {why}.")
        if self.untouched:
            say(f"Left untouched around the dense layers: {', '.join(self.untouched)}.")
        if not self.finished:
            say("The time limit ended the search. A longer one may remove more.")


def describe_error(bound: float | None, slope: float | None) -> str:
    if bound is None:
        return "No bound on the outputs is proven: the rounding passes through rounded activations or other operators."
    growth = f" + {slope * 1.005:.2e} * max|input|" if slope else ""
    return f"The outputs differ by at most {bound * 1.005:.2e}{growth}."  # Printed digits must not round it down.


def deadline_after(time_limit: float | None) -> float:
    if time_limit is not None and not (isinstance(time_limit, int | float) and time_limit >= 0):
        raise InputError(f"The time limit is {time_limit!r}. Give a number of seconds, zero or more.")
    return math.inf if time_limit is None else time.monotonic() + time_limit


def shrink(
    network: Any,
    *,
    output: PathLike | None = None,
    box: Any = None,
    certificate: PathLike | None = None,
    time_limit: float | None = 30.0,
    exact: bool = False,
) -> Shrunk:
    """Remove the neurons that a ReLU network provably does not need.

    ``network`` is an ONNX file or model (plain, QDQ or QONNX), a `Network` or its JSON file, or a torch
    ``Sequential``; it is left as it is. A `Network` is written as JSON, unless ``output`` ends in ``.onnx``.
    ``box`` is one ``(low, high)`` for all inputs or one for each, and the result is then equal on that box only.
    ``time_limit`` bounds the linear programs, in seconds. With ``exact``, no stored weight is ever rounded.
    The checker replays the certificate against the new model before ``output`` and ``certificate`` are written.

    Examples:
        >>> from torch import nn
        >>> network = nn.Sequential(nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1))
        >>> network[0].weight.data[:], network[0].bias.data[:] = 1, 0  # Two equal neurons.
        >>> shrink(network).neurons_after
        1
    """
    from setwise._shrink.convolutions import like_original, on_rows
    from setwise._shrink.loading import document_of, is_sequential, load_model, to_sequential
    from setwise._shrink.multipliers import find_bounds
    from setwise._shrink.network_files import network_document
    from setwise._shrink.reader import read_net
    from setwise._shrink.removals import Search
    from setwise._shrink.writer import write_model

    deadline = deadline_after(time_limit)
    model, files = load_model(network)
    for path, other in ((output, certificate), (certificate, output)):
        if path is not None:
            check_output(path, inputs=[*files, other])
    document = document_of(network)
    if document is None and str(output).lower().endswith(".json"):
        raise InputError("Only a network that was given as JSON is written as JSON. Name the output FILE.onnx.")
    before = read_net(dense := on_rows(model))
    ends = before.read_box(box)
    bounds, claims, finished = find_bounds(before, ends, deadline)
    search = Search(bounds, rounding=not exact, deadline=deadline)
    result = (
        like_original(model, write_model(dense, before, search.net, search.replay.alive)) if search.steps else model
    )
    after = read_net(on_rows(result)) if search.steps else before
    proof = Certificate(ends, claims if search.steps else {}, tuple(search.steps))
    rounding = check(proof, before, after) if search.steps else Rounding(0, 0.0, 0.0, 0.0)
    if certificate is not None:
        proof.save(certificate)
    module = to_sequential(network, result) if is_sequential(network) else None
    if document is not None:
        document = network_document(document, after)
    if document is not None and not files:
        layers = [(layer["weight"], layer["bias"]) for layer in document["layers"]]
        module = network.from_layers(layers, grid=network.grid)
    if output is not None:
        as_json = document is not None and not str(output).lower().endswith(".onnx")
        write_atomic(output, json.dumps(document) + "\n" if as_json else result.SerializeToString())
    sizes = {
        f"{name}_{when}": size
        for when, net, stored in (("before", before, model), ("after", after, result))
        for name, size in (_sizes(net) | {"bytes": stored.ByteSize()}).items()
    }
    return Shrunk(
        **sizes,
        removed=dict(search.removed),
        skipped=search.skipped,
        untouched=tuple(sorted(set(before.rest.values()))),
        box=None if ends is None else ends.tolist(),
        finished=finished and search.finished,
        rounded_weights=rounding.weights,
        largest_rounding=rounding.largest,
        error_bound=rounding.bound,
        error_slope=rounding.slope,
        model=result,
        module=module,
        certificate=proof,
    )


def _sizes(net: Net) -> dict[str, Any]:
    widths = tuple(net.layers[index].width for index in net.hidden())
    places = [place for layer in net.layers for place in (*(term.place for term in layer.terms), *layer.bias_places)]
    bits = 0
    for constant in (place.constant for place in places):
        grid = constant.grid
        each = constant.stored.itemsize * 8 if not grid else 1 if grid.bipolar else (grid.high - grid.low).bit_length()
        bits += each * constant.values.size
    parameters = sum(place.constant.values.size for place in places)
    return {"neurons": sum(widths), "widths": widths, "parameters": parameters, "weight_bytes": -(-bits // 8)}
