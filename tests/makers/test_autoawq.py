"""AutoAWQ no longer follows transformers' models, so it packs one module at a time."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import torch
from awq.models._config import AwqConfig
from awq.modules.linear.gemm import WQLinear_GEMM
from awq.quantize.quantizer import AwqQuantizer
from awq.utils.packing_utils import dequantize_gemm
from safetensors.torch import load_file, save_file


def test_its_modules_hold_what_it_dequantizes(original, compare):
    def quantize(folder):
        folder = Path(shutil.copytree(original, folder))
        tensors, theirs = load_file(folder / "model.safetensors"), {}
        quantizer = SimpleNamespace(group_size=64, w_bit=4, zero_point=True)
        for key in [key for key in tensors if key.endswith("_proj.weight")]:
            name, weights = key.removesuffix(".weight"), tensors.pop(key).half()
            linear = torch.nn.Linear(*weights.T.shape, bias=False)
            linear.weight.data, scales, zeros = AwqQuantizer.pseudo_quantize_tensor(
                quantizer, weights
            )
            packed = WQLinear_GEMM.from_linear(linear, 4, 64, scales=scales.T, zeros=zeros.T)
            tensors |= {
                f"{name}.{end}": each.contiguous() for end, each in packed.state_dict().items()
            }
            theirs[name] = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, 64).T

        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        config = json.loads((folder / "config.json").read_text())
        config["quantization_config"] = AwqConfig(q_group_size=64).to_transformers_dict()
        (folder / "config.json").write_text(json.dumps(config))
        return theirs

    compare(quantize, "AWQ")
