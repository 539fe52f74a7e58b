"""What `shrink` hands to the checker, and its file.

A certificate is a safetensors file with a format version (1) and a checksum. Its arrays are ``box``, and ``claims.L.R``
(neuron and sign) with ``multipliers.L.R`` for layer L and round R. Its header lists ``removals``, each as
``[layer, neuron, reason, shares, constant]``: the neuron is unused, or is the constant plus those shares of others.
A neuron of ``null`` says that the whole layer is linear.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from setwise._files import PathLike, load_archive, save_archive
from setwise.errors import FormatError

_KIND = "shrink certificate"
_FORMAT_VERSION = 1

Claims = dict[int, list[tuple[np.ndarray, np.ndarray]]]


@dataclass(frozen=True)
class Removal:
    """The claim that a neuron is unused, or equals ``constant + sum(share * neuron i for i, share in shares)``.

    A ``neuron`` of ``None`` claims that the whole layer is linear. ``reason`` is for people; the checker ignores it.
    """

    layer: int
    neuron: int | None
    reason: str
    shares: tuple[tuple[int, Fraction], ...] = ()
    constant: Fraction = Fraction(0)


@dataclass(frozen=True, eq=False)
class Certificate:
    """A box, multipliers that prove bounds on it, and the removals in order. Nothing in it is taken on trust."""

    box: np.ndarray | None
    claims: Claims
    removals: tuple[Removal, ...]

    def save(self, path: PathLike) -> None:
        arrays = {} if self.box is None else {"box": self.box}
        for layer, rounds in self.claims.items():
            for number, (claims, multipliers) in enumerate(rounds):
                arrays |= {f"claims.{layer}.{number}": claims, f"multipliers.{layer}.{number}": multipliers}
        removals = [
            [step.layer, step.neuron, step.reason, [[i, str(share)] for i, share in step.shares], str(step.constant)]
            for step in self.removals
        ]
        save_archive(path, _KIND, _FORMAT_VERSION, {"removals": removals}, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Certificate:
        _, header, arrays = load_archive(path, _KIND, _FORMAT_VERSION)
        try:
            claims: Claims = {}
            for name in sorted(name for name in arrays if name.startswith("claims.")):
                pair = arrays[name].astype(np.int64), arrays[name.replace("claims", "multipliers")].astype(float)
                claims.setdefault(int(name.split(".")[1]), []).append(pair)
            removals = tuple(
                Removal(
                    int(layer),
                    None if neuron is None else int(neuron),
                    str(reason),
                    tuple((int(i), _fraction(share)) for i, share in shares),
                    _fraction(constant),
                )
                for layer, neuron, reason, shares, constant in header["removals"]
            )
        except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError) as error:
            raise FormatError(f"The certificate '{path}' is malformed. Run shrink again.") from error
        return cls(arrays["box"].astype(float) if "box" in arrays else None, claims, removals)


def _fraction(text: str) -> Fraction:
    top, _, bottom = text.partition("/")
    return Fraction(int(top), int(bottom or 1))
