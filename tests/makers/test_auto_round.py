"""AutoRound leaves its dequantized weights in the model, and packs them when it saves."""

import pytest
from auto_round import AutoRound
from torch import nn

EIGHT_BIT_DOWNS = {"down_proj": {"bits": 8, "group_size": 64}}


@pytest.mark.parametrize(
    ("layout", "settings", "formats"),
    [
        ("auto_round", {"scheme": "W4A16"}, "GPTQ"),
        ("auto_round:gptqmodel", {"scheme": "W4A16", "sym": False}, "GPTQ"),
        ("auto_round", {"scheme": "W4A16", "layer_config": EIGHT_BIT_DOWNS}, "GPTQ GPTQ8"),
        ("auto_gptq", {"scheme": "W8A16"}, "GPTQ8"),
        ("auto_awq", {"scheme": "W4A16", "sym": False}, "AWQ"),
        ("auto_round", {"scheme": "MXFP4"}, "MXFP4_PLANAR"),
        ("auto_round", {"scheme": "MXFP8"}, "MXFP8"),
    ],
)
def test_its_checkpoints_hold_what_it_dequantizes(original, compare, layout, settings, formats):
    def quantize(folder):
        run = AutoRound(
            original, iters=0, disable_opt_rtn=True, disable_model_free=True, **settings
        )
        model, _ = run.quantize()
        theirs = {
            name.removesuffix(".orig_layer"): module.weight.detach().clone()
            for name, module in model.named_modules()
            if isinstance(module, nn.Linear) and "_proj" in name
        }
        run.save_quantized(folder, format=layout)
        return theirs

    compare(quantize, formats)
