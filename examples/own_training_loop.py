"""Learn a pair potential in a plain torch loop, and read off the forces."""

import torch

from setwise.nn import DeepSets, DistanceLayer, SetBatch

torch.manual_seed(0)
model = torch.nn.Sequential(DistanceLayer(16, reach=4.0, bumps=12), DeepSets(16, 1, hidden=(16,), activation="silu"))
optimizer = torch.optim.Adam(model.parameters(), 5e-3)


def energy(points):
    return torch.exp(-(torch.cdist(points, points) ** 2)).sum((1, 2)) / 2 - points.shape[1] / 2


def predict(points):
    count, size, _ = points.shape
    batch = SetBatch(torch.zeros(count * size, 16), torch.arange(count + 1) * size, positions=points.flatten(0, 1))
    return model(batch)[:, 0]


for _ in range(300):
    points = torch.randn(32, 6, 3)
    loss = (predict(points) - energy(points)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

points = torch.randn(100, 6, 3, requires_grad=True)
learned, true = (torch.autograd.grad(function(points).sum(), points)[0] for function in (predict, energy))
print(f"Relative error of the forces: {(learned - true).norm() / true.norm():.2f}")
