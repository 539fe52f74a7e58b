"""The processes of a data-parallel fit. A fit on its own is a team of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as distributed
from torch import Tensor


@dataclass(frozen=True)
class Team:
    """Every process draws the same batch and works on its own share of it. Rank 0 alone writes and prints."""

    rank: int = 0
    size: int = 1

    def share(self, costs: np.ndarray) -> np.ndarray:
        """Return which of a batch's sets are this process's. Each, largest first, goes to whoever has least work."""
        if self.size == 1:
            return np.arange(len(costs))
        loads, owners = np.zeros(self.size), np.empty(len(costs), np.int64)
        for item in np.argsort(-costs, kind="stable"):
            owners[item] = loads.argmin()
            loads[owners[item]] += costs[item]
        return np.flatnonzero(owners == self.rank)

    def add_up(self, tensor: Tensor) -> Tensor:
        """Replace ``tensor`` by its sum over the team."""
        if self.size > 1:
            distributed.all_reduce(tensor)
        return tensor

    def any(self, flag: bool) -> bool:
        """Return whether the flag is set anywhere in the team."""
        return flag if self.size == 1 else bool(self.add_up(torch.tensor(float(flag))))


@contextmanager
def launched_team(device: str) -> Iterator[tuple[Team, str]]:
    """Join the processes that ``torchrun`` started, if it did. Yields the team and this process's device."""
    if int(os.environ.get("WORLD_SIZE", "1")) < 2 or "RANK" not in os.environ:
        yield Team(), device
        return
    if device == "cuda":
        device = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device.startswith("cuda") else "gloo")
    try:
        yield Team(distributed.get_rank(), distributed.get_world_size()), device
    finally:
        distributed.destroy_process_group()
