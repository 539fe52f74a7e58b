"""`equal`, and its answer."""

import time
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from setwise._exact.numbers import whole
from setwise._files import PathLike
from setwise._shrink.bounds import Bounds
from setwise._shrink.certificate import Certificate
from setwise._shrink.chains import ONE, ZERO, end, outward
from setwise._shrink.checker import check, demand
from setwise._shrink.forms import Atoms, Form, combine
from setwise._shrink.net import Net, describe_box
from setwise._shrink.shrink import deadline_after, describe_error
from setwise.errors import InputError

_METHODS = {
    "certificate": "the certificate was replayed",
    "canonical form": "the canonical forms agree",
    "bounds": "the canonical forms agree, once neurons that are proven stable are replaced",
    "branching": "the domain was cut into pieces, and the networks agree on each",
}
_FALSE_ALARMS = 20


@dataclass(frozen=True)
class Equality:
    """The answer of `equal`: ``equal``, ``equal_up_to_rounding``, ``different`` or ``undecided``.

    ``counterexample`` is one flat input, with ``"p/q"`` for a number that no float holds; or, for a graph with more
    than dense layers, an array for each input name. ``difference`` is how far the outputs differ there, before a last
    softmax, sigmoid or tanh. Where weights were rounded, the outputs differ by at most
    ``error_bound + error_slope * max(abs(input))``, if those are proven.
    """

    verdict: str
    method: str | None
    box: list[list[float]] | None
    counterexample: Any = None
    difference: float | None = None
    error_bound: float | None = None
    error_slope: float | None = None

    def __bool__(self) -> bool:
        return self.verdict in ("equal", "equal_up_to_rounding")

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"domain": describe_box(self.box)}

    def show(self) -> None:
        """Print the verdict and its grounds."""
        from setwise._render.terminal import say

        say(self.verdict, style="bold")
        if self:
            say(f"Proven in exact arithmetic on {describe_box(self.box)}: {_METHODS[str(self.method)]}.")
        if self.verdict == "equal_up_to_rounding":
            say("The second network is an exactly equal one, with its folded weights rounded for storage.")
            say(describe_error(self.error_bound, self.error_slope))
        elif self.verdict == "different":
            say(f"They differ by {self.difference:.3g} at the input {self.counterexample}.")
            if self.difference is not None and self.difference < 1e-4:
                say("If shrink rounded folded weights, its --certificate shows them equal up to that rounding.")
        elif self.verdict == "undecided":
            say(f"Neither a proof nor a counterexample was found on {describe_box(self.box)}.")
            say("Try a certificate from shrink, a smaller box or a longer time limit.")


def equal(
    first: Any,
    second: Any,
    *,
    box: Any = None,
    certificate: PathLike | Certificate | None = None,
    time_limit: float | None = 30.0,
    seed: int = 0,
) -> Equality:
    """Decide whether two ReLU networks compute the same function, in exact arithmetic.

    Each is an ONNX file or model, a `Network` or its JSON file, or a torch ``Sequential``. ``box`` is one
    ``(low, high)`` for all inputs or one for each; without it, the domain is the certificate's, or else every finite
    input. ``certificate`` comes from shrinking ``first`` into ``second``, and one that does not hold raises
    `FormatError`. Samples never prove equality.

    Examples:
        >>> from torch import nn
        >>> network = nn.Sequential(nn.Linear(2, 4), nn.ReLU(), nn.Linear(4, 1))
        >>> equal(network, network).verdict
        'equal'
    """
    from setwise._shrink.convolutions import is_fixed, on_rows
    from setwise._shrink.loading import load_model
    from setwise._shrink.reader import read_net

    deadline, seed = deadline_after(time_limit), whole(seed, "seed", 0)
    given = [load_model(network)[0] for network in (first, second)]
    models = [on_rows(model) for model in given]
    nets = [read_net(model) for model in models]
    if certificate is None:
        _demand_same_outline(*nets)
        answer = _decide(models, nets, nets[0].read_box(box), seed, deadline)
        if is_fixed(given[0]) and isinstance(feed := answer.counterexample, dict):
            return replace(
                answer,
                counterexample={name: np.transpose(rows)[None, :, :, None].tolist() for name, rows in feed.items()},
            )
        return answer
    proof = certificate if isinstance(certificate, Certificate) else Certificate.load(certificate)
    ends = proof.box if box is None else nets[0].read_box(box)
    rounding = check(proof, *nets)
    if proof.box is not None and ends is not None:
        inside = (proof.box[:, 0] <= ends[:, 0]).all() and (ends[:, 1] <= proof.box[:, 1]).all()
        demand(inside, f"it holds only on {describe_box(proof.box)}")
    verdict = "equal_up_to_rounding" if rounding.weights else "equal"
    return Equality(verdict, "certificate", _listed(ends), error_bound=rounding.bound, error_slope=rounding.slope)


def _listed(box: np.ndarray | None) -> Any:
    return None if box is None else box.tolist()


def _demand_same_outline(first: Net, second: Net) -> None:
    # One input can be cut into rows in two ways.
    rows_differ = first.closed and second.closed and first.layers[0].key != second.layers[0].key
    if first.outline == second.outline and not rows_differ:
        return
    for net, other, which in ((first, second, "first"), (second, first, "second")):
        for key, name in net.rest.items():
            if key not in other.rest and _ends(first) == _ends(second):
                raise InputError(
                    f"The {which} network has a {name} operator that the other does not have in the same form. Outside "
                    "their dense layers, the two must be identical. Compare the dense parts alone."
                )
    raise InputError(
        f"The networks cannot be compared: the first's dense layers {_ends(first)}, and the second's {_ends(second)}. "
        f"Other operators: {', '.join(sorted({*first.rest.values(), *second.rest.values()})) or 'none'}. "
        "Give two networks with the same shapes of input and output."
    )


def _ends(net: Net) -> str:
    inputs, outputs = [layer.width for layer in net.layers if layer.entry], [net.layers[i].width for i in net.exits]
    return f"take {'+'.join(map(str, inputs))} numbers and give {'+'.join(map(str, outputs))}"


def _decide(models: list[Any], nets: list[Net], box: np.ndarray | None, seed: int, deadline: float) -> Equality:
    from setwise._shrink.branching import separating_points
    from setwise._shrink.multipliers import find_bounds
    from setwise._shrink.regions import OutOfTime
    from setwise._shrink.search import likely_points, separating_feed

    closed = all(net.closed for net in nets)
    nets[1].read_box(box)
    atoms = Atoms()
    forms = _differences(atoms, nets, [find_bounds(net, None, deadline)[0] for net in nets])
    if not forms:
        return Equality("equal", "canonical form", _listed(box))
    if closed:
        for point in likely_points(nets, box, seed):
            if (answer := _different(nets, point, box, "search")) is not None:
                return answer
    elif found := separating_feed(models, nets, box, seed, deadline):
        return Equality("different", "search", _listed(box), *found)
    if box is not None:
        share = (deadline - time.monotonic()) / 3
        forms = _differences(atoms, nets, [find_bounds(net, box, time.monotonic() + share)[0] for net in nets])
        if not forms:
            return Equality("equal", "bounds", _listed(box))
    base = np.full(nets[0].layers[0].width, ZERO) if box is None else np.array([end(np.clip(0, *x)) for x in box])
    alarms = 0
    try:
        for values in islice(separating_points(atoms, forms, box, deadline), _FALSE_ALARMS if closed else 1):
            alarms += 1
            point = np.array([values.get(j, x) for j, x in enumerate(base)], dtype=object)
            if closed and (answer := _different(nets, point, box, "branching")) is not None:
                return answer
    except OutOfTime:
        alarms += 1
    return Equality("undecided", None, _listed(box)) if alarms else Equality("equal", "branching", _listed(box))


def _differences(atoms: Atoms, nets: list[Net], bounds: list[Bounds]) -> list[Form]:
    first, second = (atoms.exits(net, known) for net, known in zip(nets, bounds, strict=True))
    return [form for a, b in zip(first, second, strict=True) if (form := combine([(ONE, a), (-ONE, b)]))]


def _different(nets: list[Net], point: np.ndarray, box: np.ndarray | None, method: str) -> Equality | None:
    """Return the verdict if exact evaluation separates the nets at a point or at a float next to it."""
    from setwise._shrink.search import gap_at, storable

    tried = set()
    for near in storable(point, box):
        if tuple(near) not in tried and (gap := gap_at(nets, near)):
            shown = [outward(x, 1) if outward(x, 1) == x else str(x) for x in near]
            return Equality("different", method, _listed(box), shown, outward(gap, -1))
        tried.add(tuple(near))
    return None
