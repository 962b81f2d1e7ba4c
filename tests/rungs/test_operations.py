"""Runs operations.c for every rung: on this CPU if it has the rung, and else on an emulator."""

import re

import pytest
from common import ROOT, succeed, tool_json
from emulators import each_compiler, each_rung

# Kernels reach these only through look_up_grid and load_levels.
HELPERS = {"has_byte_indices", "index_word", "index_at", "load_entries"}


@each_compiler
@each_rung
def test_each_operation_equals_its_definition(rung, builds, emulator, compiler):
    runner = [] if rung in tool_json("info")["isa"]["available"] else emulator
    report = succeed(*runner, builds[compiler] / f"operations_{rung}").stdout
    assert re.fullmatch(r"0 of \d{5,} cases failed\n", report)


@pytest.mark.parametrize("header", ["simd.h", "vector.h", "grid.h", "i8mm.h", "amx_bytes.h"])
def test_no_operation_is_left_out(header):
    source = (ROOT / "src/simd" / header).read_text()
    operations = set(re.findall(r"^(?:static|INLINE) \w+ (\w+)\(", source, re.M))
    operations -= HELPERS
    called = set(re.findall(r"(\w+)\(", (ROOT / "tests/rungs/operations.c").read_text()))
    assert operations and operations - called == set()
