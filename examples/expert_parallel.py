"""Runs one layer of a model with its experts spread over several processes.

torchrun --standalone --nproc-per-node 2 examples/expert_parallel.py MODEL LAYER
"""

import sys

import torch
import torch.distributed as dist

import cpumoe
from cpumoe.distributed import ParallelLayer, even_share

path, index = sys.argv[1], int(sys.argv[2])
dist.init_process_group("gloo")

# Opening a model reads none of its experts, and so this is cheap.
experts = cpumoe.load(path, held_experts=range(1)).layer(index).experts
layer = cpumoe.load(path, held_experts=even_share(experts)).layer(index)
parallel = ParallelLayer(layer)

torch.manual_seed(dist.get_rank())
x = torch.randn(16, layer.hidden, dtype=torch.bfloat16)
y = parallel(x)
print(
    f"rank {dist.get_rank()} holds {layer.held_experts}: output norm {y.float().norm():.4f}, "
    f"{parallel.bytes_sent / len(x):.0f} bytes sent for each token\n",
    end="",
)
dist.destroy_process_group()
