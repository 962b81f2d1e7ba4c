"""rank.py MODEL CUTS TOKENS [die]: one rank of test_distributed.py, which reads its JSON."""

import json
import os
import re
import sys
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import cpumoe
from cpumoe.distributed import ParallelLayer

path, cuts, tokens = Path(sys.argv[1]), json.loads(sys.argv[2]), json.loads(sys.argv[3])
dist.init_process_group("gloo", timeout=timedelta(minutes=10))
rank = dist.get_rank()
layer = cpumoe.load(path, held_experts=range(*cuts[rank : rank + 2])).layer(0)
parallel = ParallelLayer(layer)
torch.manual_seed(rank)
x = torch.randn(tokens[rank], layer.hidden)

if "die" in sys.argv:
    parallel(x)
    if rank == 1:
        os._exit(0)  # with any other status, torchrun would end the others for us
    try:
        parallel(x)
    except RuntimeError as error:
        path.with_name(f"{rank}.json").write_text(json.dumps(str(error)))
    os._exit(0)

y = parallel(x)
sent = parallel.bytes_sent
touched = re.search(
    rf"{re.escape(str(path))}\n.*?Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.S
)
whole = cpumoe.load(path).layer(0)
to_first = torch.zeros(len(x), 1, dtype=torch.int64), torch.ones(len(x), 1)
pairs = [
    (y, whole(x)),
    (parallel(x, *to_first), whole(x, *to_first)),
    (parallel(x.bfloat16()[None]).float(), whole(x.bfloat16()[None]).float()),
]
errors = [float((found - wanted).norm() / (wanted.norm() + 1e-30)) for found, wanted in pairs]
found = {"errors": errors, "touched": 1024 * int(touched[1]), "sent": sent}
path.with_name(f"{rank}.json").write_text(json.dumps(found))
dist.destroy_process_group()
