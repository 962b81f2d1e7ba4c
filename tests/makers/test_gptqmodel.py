"""GPTQModel quantizes and saves, then loads the files again and dequantizes them."""

import pytest
import torch

EIGHT_BIT_DOWNS = {r"+:.*down_proj": {"bits": 8, "group_size": 64, "sym": False}}


@pytest.mark.parametrize(
    ("settings", "formats"),
    [
        ({"sym": True}, "GPTQ"),
        ({"sym": False}, "GPTQ"),
        ({"sym": False, "format": "gptq_v2", "desc_act": True}, "GPTQ"),
        ({"sym": False, "bits": 8}, "GPTQ8"),
        ({"sym": True, "dynamic": EIGHT_BIT_DOWNS}, "GPTQ GPTQ8"),
        ({"sym": False, "method": "awq", "format": "gemm"}, "AWQ"),
    ],
)
def test_its_checkpoints_hold_what_it_dequantizes(original, tokens, compare, settings, formats):
    def quantize(folder):
        # Only in the child, as it starts threads.
        from gptqmodel import BACKEND, GPTQModel, QuantizeConfig

        awq = formats == "AWQ"
        usual = {"bits": 4, "group_size": 32, "offload_to_disk": False, "pack_impl": "original"}
        model = GPTQModel.load(original, QuantizeConfig(**usual | settings), device="cpu")
        samples = [{"input_ids": row, "attention_mask": [1] * len(row)} for row in tokens.tolist()]
        model.quantize(samples, backend=BACKEND.AWQ_TORCH if awq else BACKEND.GPTQ_TORCH)
        model.save(folder)

        loaded = GPTQModel.load(
            folder, device="cpu", backend=BACKEND.AWQ_TORCH if awq else BACKEND.GPTQ_TORCH
        )
        theirs = {
            name: (
                module(torch.eye(module.in_features).half()) if awq else module.dequantize_weight()
            ).T
            for name, module in loaded.model.named_modules()
            if hasattr(module, "qweight")
        }
        return theirs

    compare(quantize, formats)
