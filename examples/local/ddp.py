"""Trains a small network with DistributedDataParallel over gloo, from `python` or `torchrun`."""

import argparse
import hashlib
import os

import torch
import torch.distributed as dist
from torch import nn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoint", help="Where to save the model at the end.")
    flags = parser.parse_args()
    dist.init_process_group("gloo")
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(rank)  # Only communication can make the ranks' weights agree.
    layers = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(flags.steps):
        inputs = torch.randn(64, 8)
        loss = nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(f"step {step} loss {loss.item():.6f}", flush=True)
    weights = nn.utils.parameters_to_vector(model.parameters()).tolist()
    digest = hashlib.sha256(repr(weights).encode()).hexdigest()[:16]
    print(f"rank {rank} of {size} weights {digest}", flush=True)
    if flags.checkpoint:
        torch.save(layers.state_dict(), flags.checkpoint)
    dist.barrier()
    dist.destroy_process_group()
    # gloo's threads may still be freeing the last step, and then a normal exit aborts or hangs.
    os._exit(0)


if __name__ == "__main__":
    main()
