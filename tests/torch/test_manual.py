"""The Python examples in the manual."""

import re

import pytest
from common import ROOT
from numpy_model import Layer
from tiny_models import make, save_quantized

PAGES = "README.md", "docs/python.md", "docs/pytorch.md"


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    Layer().write(tmp_path)
    packed, expanded = save_quantized(make("gpt_oss"), tmp_path, "mxfp4")
    packed.rename("quantized-model")
    expanded.rename("model")
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert examples
    for example in examples:
        names = {}
        exec(example, names)
        if "pipeline(" in example:
            assert names["generate"].model.config._experts_implementation == "cpumoe"
