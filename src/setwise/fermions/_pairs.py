"""The pairwise network behind the Jastrow factor and backflow, and the fixed cusps between particles."""

import math

import torch
from torch import Tensor, nn

from setwise.fermions._atomic import nuclear_squares, rounded
from setwise.fermions._jet import Field, Jet, as_complex, join, squared_norm, total
from setwise.fermions._kernel import pair_layers
from setwise.fermions._system import Space, pairs_of


class PairNetwork(nn.Module):
    """Two hidden layers applied to each pair i ≠ j. Summed over pairs it is ``log p``; by particle, a displacement.

    Its inputs have no cusps, so the fixed ones stay exact. Its last layer starts at zero.
    A pair depends on 2 dim coordinates only, so its jets carry that many directions until they are summed.
    """

    def __init__(
        self, space: Space, generator: torch.Generator, *, width: int, complex: bool, relative: bool, backflow: bool
    ) -> None:
        super().__init__()
        self._space, self._complex, self._relative, self._backflow = space, complex, relative, backflow
        ordered = backflow or not relative
        self._first, self._second = pairs_of(space.n_particles, ordered=ordered)
        self._share = 0.5 if ordered else 1.0
        self._ends = torch.eye(space.n_particles, dtype=torch.float64)[:, torch.stack([self._first, self._second])]
        self._nuclei = torch.tensor(space.nuclei, dtype=torch.float64)
        self._charges = torch.tensor(space.charges, dtype=torch.float64)
        same = ((self._first < space.n_up) == (self._second < space.n_up)).double()
        self._cusps = space.coulomb / (space.dim - 1 + 2 * same) if space.coulomb else None
        spins = [torch.ones_like(same)]
        if space.n_up and space.n_down:
            spins += [same] + [(side < space.n_up).double() for side in (self._first, self._second)] * ordered
        self._spins = torch.stack(spins, -1)

        def layer(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter(torch.randn(rows, columns, generator=generator, dtype=torch.float64) * scale)

        probe = torch.ones(1, len(same), space.dim, dtype=torch.float64)
        inputs = self._features(probe, -probe, 2 * probe, squared_norm(probe)).shape[-1]
        outputs = 1 + complex + backflow * (1 + len(space.charges) + (space.kind == "trap"))
        self.first, self.first_bias = layer(inputs, width, 1 / math.sqrt(inputs)), layer(len(spins), width, 0.5)
        self.second, self.second_bias = layer(width, width, 1 / math.sqrt(width)), layer(1, width, 0.25)
        self.last = layer(width, outputs, 0.0)

    def _features(self, first: Field, second: Field, between: Field, squared: Field) -> Field:
        space = self._space
        if space.kind == "ring":
            if self._relative:
                return (between * torch.tensor([1.0, 2.0], dtype=torch.float64)).cos()
            angles = join([first, second, between, first + second, between * 2, (first + second) * 2])
            return join([angles.cos(), angles.sin()])
        squares, scales = [squared[..., None]], torch.tensor([space.length**-2], dtype=torch.float64)
        if not self._relative and space.kind == "atoms":
            squares += [nuclear_squares(side, self._nuclei) for side in (first, second)]
            scales = torch.cat([scales, self._charges, self._charges])
        scaled = join(squares) * scales
        # Odd powers of a distance belong to Coulomb problems alone.
        distances = ((rounded(scaled, 0.5) if space.coulomb else scaled) + 1).log() - 1
        if self._relative or space.kind == "atoms":
            return distances
        return join([distances, first * (0.5 / space.length), second * (0.5 / space.length)])

    def forward(self, x: Tensor, *, jets: bool = False) -> tuple[Field, Field | None]:
        """Return ``log p`` of shape (walkers,), and the displacements (walkers, particles, dim) if it has backflow."""
        space = self._space
        first: Field = x.index_select(1, self._first)
        second: Field = x.index_select(1, self._second)
        if jets:
            directions = torch.eye(2 * space.dim, dtype=x.dtype)[:, None]
            first, second = map(Jet.variable, (first, second), directions.chunk(2, -1))
        between = first - second
        squared = (between[..., 0] * 0.5).sin().square() * 4 if space.kind == "ring" else squared_norm(between)
        outputs = self._layers(self._features(first, second, between, squared))

        terms = as_complex(outputs[..., :2])[..., 0] if self._complex else outputs[..., 0]
        if self._cusps is not None:
            distance = squared.sqrt()
            terms = terms + distance / (distance + space.length) * (self._cusps * space.length)
        if space.contact != 1:
            reach = math.pi / space.n_particles  # Half the mean spacing. The network must learn all that lies beyond.
            terms = terms + (squared / (squared + reach**2)).log() * ((space.contact - 1) / 2)
        log_factor = self._sum(terms) * self._share
        if not self._backflow:
            return log_factor, None
        return log_factor, self._sum_by_particle(
            self._pushes(outputs[..., 1 + self._complex :], first, between, squared)
        )

    def _layers(self, features: Field) -> Field:
        weights = (self.first, self._spins @ self.first_bias, self.second, self.second_bias, self.last)
        jets = isinstance(features, Jet)
        if not jets and not torch.is_inference_mode_enabled():  # The plain twin, which autograd can follow.
            for matrix, bias in (weights[:2], weights[2:4]):
                features = _activation(features @ matrix + bias, once=matrix.ndim > 2)
            return features @ self.last
        stack = (
            torch.cat([features.value[None], features.laplacian[None], features.gradient]) if jets else features[None]
        )
        out = stack.new_empty(*stack.shape[:-1], self.last.shape[-1])
        pair_layers(*(part.detach().contiguous().numpy() for part in (stack, *weights, out)))
        return Jet(out[0], out[2:], out[1]) if jets else out[0]

    def _pushes(self, strengths: Field, first: Field, between: Field, squared: Field) -> Field:
        space = self._space
        if space.kind == "ring":
            return strengths * between.sin() * (1 / space.n_particles)
        pushes = (strengths[..., 0] / (squared * space.length**-2 + 1).sqrt())[..., None] * between
        if space.kind == "trap":
            return pushes + strengths[..., 1:] * first * (1 / space.n_particles)
        pulls = strengths[..., 1:] / (nuclear_squares(first, self._nuclei) + 1).sqrt()
        return pushes + pulls @ torch.ones_like(self._nuclei) * first - pulls @ self._nuclei

    def _sum(self, terms: Field) -> Field:
        if not isinstance(terms, Jet):
            return total(terms)
        local = terms.gradient.unflatten(0, (2, -1))
        gradient = torch.einsum("nsp,sdwp->ndw", self._ends.to(local.dtype), local).flatten(0, 1)
        return Jet(total(terms.value), gradient, total(terms.laplacian))

    def _sum_by_particle(self, pushes: Field) -> Field:
        owners = self._ends[:, 0]
        if not isinstance(pushes, Jet):
            return owners @ pushes
        routes = self._ends[:, None] * owners[None, :, None]
        gradient = torch.einsum("nisp,sdwpc->ndwic", routes, pushes.gradient.unflatten(0, (2, -1))).flatten(0, 1)
        return Jet(owners @ pushes.value, gradient, owners @ pushes.laplacian)


def _activation(z: Tensor, *, once: bool) -> Tensor:
    """Return ``z / √(1 + z²)``. With ``once``, only its first derivative is right, at a third of the cost."""
    if not once:
        return z * (z.square() + 1).rsqrt()
    fixed = z.detach()
    scale = torch.addcmul(fixed.new_ones(()), fixed, fixed).rsqrt_()
    value = fixed * scale
    return torch.addcmul(value.square().mul_(value), z, scale.pow_(3))
