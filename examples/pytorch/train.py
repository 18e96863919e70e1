"""Fits y = 3x + 1 on two or more ranks, which average their gradients with an all-reduce.

batchdeck's pytorch plugin sets RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
STEPS (default 100) and PAUSE (seconds a step, default 0.1) leave time to watch, or to kill a rank.
"""

import os
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist

steps = int(os.environ.get("STEPS", "100"))
pause = float(os.environ.get("PAUSE", "0.1"))
checkpoint = Path(tempfile.gettempdir(), os.environ.get("JOB", "pytorch") + ".pt")

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()

weights, first = torch.load(checkpoint) if checkpoint.exists() else (torch.zeros(2), 0)
weights.requires_grad_()
print(
    f"rank {rank} of {size}, pid {os.getpid()}, port {os.environ['MASTER_PORT']}, from step {first}",
    flush=True,
)

# Each rank has its own share of the data.
x = torch.linspace(-1, 1, 256)[rank::size]
y = 3 * x + 1

for step in range(first, steps):
    loss = (weights[0] * x + weights[1] - y).square().mean()
    (gradient,) = torch.autograd.grad(loss, weights)
    dist.all_reduce(gradient)
    with torch.no_grad():
        weights -= 0.2 * gradient / size
    if rank == 0 and step % 10 == 0:
        draft = checkpoint.with_suffix(".new")
        torch.save((weights.detach(), step + 1), draft)
        draft.replace(checkpoint)
        print(f"step {step}: loss {loss.item():.6f}", flush=True)
    time.sleep(pause)

dist.barrier()
if rank == 0:
    checkpoint.unlink(missing_ok=True)
print(f"rank {rank} learned y = {weights[0].item():.2f}x + {weights[1].item():.2f}")
dist.destroy_process_group()
