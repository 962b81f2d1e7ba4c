"""llm-compressor calibrates and saves, and compressed-tensors decompresses the same model."""

import pytest
from compressed_tensors import ModelCompressor
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier
from transformers import AutoModelForCausalLM


def integers(targets, **weights):
    usual = {"type": "int", "strategy": "group", "group_size": 32}
    return {"targets": [targets], "weights": usual | weights}


@pytest.mark.parametrize(
    ("scheme", "formats"),
    [
        ("W4A16", "INT4"),
        ("W4A16_ASYM", "UINT4"),
        ("W8A16", "UINT8"),
        ("W8A8", "INT8"),
        ("W4A8", "INT8"),
        ("FP8_BLOCK", "FP8"),
        ("MXFP8A16", "MXFP8"),
        ("NVFP4A16", "NVFP4_PLANAR"),
        (
            {
                "eight": integers("re:.*down_proj", num_bits=8, symmetric=False),
                "four": integers("re:.*(gate|up)_proj", num_bits=4, symmetric=True),
            },
            "INT4 UINT8",
        ),
    ],
)
def test_its_checkpoints_hold_what_it_decompresses(original, compare, scheme, formats):
    def quantize(folder):
        choice = {"scheme": scheme, "targets": "Linear"}
        recipe = QuantizationModifier(
            ignore=["lm_head", "re:.*mlp.gate$"],
            **(choice if isinstance(scheme, str) else {"config_groups": scheme}),
        )
        model = oneshot(model=AutoModelForCausalLM.from_pretrained(original), recipe=recipe)
        model.save_pretrained(folder, save_compressed=True)

        ModelCompressor.from_pretrained_model(model).decompress_model(model)
        theirs = {
            name: module.weight.detach()
            for name, module in model.named_modules()
            if hasattr(module, "quantization_scheme")
        }
        return theirs

    compare(quantize, formats)
