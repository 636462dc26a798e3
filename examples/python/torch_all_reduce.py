"""Sums a tensor over all PEs: torchrun --nproc-per-node 2 torch_all_reduce.py"""

import torch
import torch.distributed as dist

import warpshmem as ws

dist.init_process_group("gloo")  # any backend will do; it only carries the job's id
ws.init(dist.group.WORLD)
me, pes = ws.my_pe(), ws.n_pes()

device = "cpu" if ws.device() is None else ws.device()
gradient = torch.full((1024, 1024), me + 1, dtype=torch.bfloat16, device=device)
ws.reduce(gradient, gradient, "sum")  # in place, on the current stream, like any other kernel

assert torch.all(gradient == pes * (pes + 1) / 2)
print(f"PE {me} of {pes} summed on {gradient.device}: ok")

ws.finalize()
dist.destroy_process_group()
