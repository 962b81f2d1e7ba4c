"""The makers' own tools quantize a tiny model, and cpumoe must find the weights that they do."""

import multiprocessing

import pytest
import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import cpumoe
import cpumoe.transformers
from cpumoe._packed_modules import expand

torch.set_num_threads(1)  # OpenMP's threads don't survive a fork

SIZES = {
    "vocab_size": 128,
    "hidden_size": 256,
    "intermediate_size": 128,
    "moe_intermediate_size": 128,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 4,
    "head_dim": 64,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}


@pytest.fixture
def original(tmp_path):
    """A folder with a Qwen3-MoE. Some of its scale groups have no negative weight, so that their
    zero point is 0."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("qwen3_moe", **SIZES))
    for name, each in model.state_dict().items():
        if each.dim() > 1:
            each.normal_(0, 0.06)
        if ".experts." in name:
            each[:, ::5, :128].abs_()
    model.to(torch.bfloat16).save_pretrained(tmp_path / "original")

    words = Tokenizer(models.WordLevel({f"w{n}": n for n in range(128)}, "w3"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    special = {"pad_token": "w0", "bos_token": "w1", "eos_token": "w2"}
    PreTrainedTokenizerFast(tokenizer_object=words, **special).save_pretrained(
        tmp_path / "original"
    )
    return str(tmp_path / "original")


@pytest.fixture
def tokens():
    return torch.randint(3, 128, (8, 64), generator=torch.Generator().manual_seed(1))


@pytest.fixture
def compare(tmp_path, monkeypatch, original, tokens):
    """`quantize(folder)` saves a checkpoint there, and gives the weights of each quantized module.
    The makers round those to 16 bits, which is all that the tolerance is for."""

    monkeypatch.chdir(tmp_path)  # GPTQModel writes logs there
    monkeypatch.setenv("GPTQMODEL_CPU_WORKERS", "2")  # it won't start with fewer

    def check(quantize, formats):
        # In a child, as these tools patch transformers' classes.
        child = multiprocessing.get_context("fork").Process(
            target=lambda: torch.save(quantize(str(tmp_path / "saved")), tmp_path / "theirs.pt")
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        theirs = torch.load(tmp_path / "theirs.pt")
        folder = next(tmp_path.glob("saved/**/config.json")).parent

        files = cpumoe.load(folder)
        assert sum(".experts." in name for name in theirs) == 3 * SIZES["num_experts"]
        assert {files.matrix(name).format for name in theirs} == set(formats.split())
        for name, wanted in theirs.items():
            found = expand(files.matrix(name))
            torch.testing.assert_close(found, wanted.float(), rtol=2**-7, atol=1e-5)

        floats = AutoModelForCausalLM.from_pretrained(original, dtype=torch.float32)
        put_weights(floats, theirs)
        packed = cpumoe.transformers.from_pretrained(folder, dtype=torch.float32)
        floats.load_state_dict(packed.state_dict(), strict=False)  # AWQ rescales the norms
        with torch.no_grad():
            found, wanted = packed(tokens).logits, floats(tokens).logits
        assert ((found - wanted).norm(dim=-1) / wanted.norm(dim=-1)).median() < 0.04

    return check


def put_weights(model, weights):
    for name, values in weights.items():
        block, _, rest = name.partition(".experts.")
        if not rest:
            model.get_submodule(name).weight.data.copy_(values)
            continue
        experts, (index, role) = model.get_submodule(f"{block}.experts"), rest.split(".")
        gate, up = experts.gate_up_proj.data[int(index)].chunk(2)
        down = experts.down_proj.data[int(index)]
        {"gate_proj": gate, "up_proj": up, "down_proj": down}[role].copy_(values)
