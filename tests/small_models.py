"""small_models.py FOLDER: writes tiny models for the C tests, and seeds for the fuzzers."""

import shutil
import sys
from pathlib import Path

import numpy as np
from checkpoints import SCHEMES, write_layer
from numpy_model import Layer

TINY = {"hidden": 32, "width": 32, "experts": 2, "top_k": 1, "formats": ("Q4_0",) * 3}
GGUF = {
    "qwen3moe": {"merged": True, "scales": True},
    "gpt-oss": {"biases": True},
    "deepseek2": {"shared": True, "selection_bias": True},
    "deepseek4": {"shared": True, "shared_gate": True, "clamp": 10.0},
}

root = Path(sys.argv[1])
shutil.rmtree(root, ignore_errors=True)
for reader in "gguf", "safetensors", "json", "npy":
    (root / "seeds" / reader).mkdir(parents=True)

for name, options in GGUF.items():
    Layer(name, **TINY, **options).write(root).rename(root / f"seeds/gguf/{name}")
Layer(formats=("Q8_0",) * 3, hidden=256, width=256).write(root, split_max_tensors=2)

for scheme in SCHEMES:
    oss = {"architecture": "gpt-oss", "biases": True} if scheme in ("mxfp4", "bf16") else {}
    folder = write_layer(
        root / scheme, Layer(**TINY | {"hidden": 32 + 32 * ("act" in scheme)}, **oss), scheme
    )
    config = (folder / "config.json").read_bytes()
    (root / "seeds/json" / scheme).write_bytes(config)
    (root / "seeds/safetensors" / scheme).write_bytes(
        config + b"\0" + (folder / "model.safetensors").read_bytes()
    )
write_layer(root / "sharded", Layer(), "gptq-desc-act", shards=3)
(root / "seeds/json/odd").write_text(r'[NaN, -Infinity, -1.5e-3, "\ud83d\ude00\n", {"": null}]')

for dtype in "<f2", ">f4", "<f8", "<i8", "|u1":
    np.save(root / f"seeds/npy/{dtype[1:]}", np.ones((2, 3), dtype, "CF"[dtype[1] == "f"]))
