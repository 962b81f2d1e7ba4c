"""For each rung, its builds and an emulated CPU that has that rung and nothing above it."""

import pytest
from common import BUILD, ROOT

X86 = {"gcc": BUILD, "clang": BUILD / "clang"}
ARM = {"gcc": BUILD / "arm-gcc", "clang": BUILD / "arm-clang"}


def bochs(model, *options):
    return [ROOT / "tests/rungs/run-on-cpu", "-t", 600, *options, model]


CPUS = [
    ("scalar", X86, ["qemu-x86_64", "-cpu", "qemu64"]),
    ("ssse3", X86, ["qemu-x86_64", "-cpu", "Conroe"]),
    ("avx", X86, bochs("sandybridge")),
    ("avx2", X86, bochs("haswell")),
    ("avxvnni", X86, bochs("alderlake")),
    ("avx512", X86, bochs("skylake-x")),
    ("avx512vnni", X86, bochs("cascadelake")),
    ("avx512vbmi", X86, bochs("icelake")),
    ("avx512bf16", X86, bochs("zen4")),
    ("neon", ARM, ["qemu-aarch64", "-cpu", "cortex-a53"]),
    ("dotprod", ARM, ["qemu-aarch64", "-cpu", "neoverse-n1"]),
    # qemu 7.2 has no real core with i8mm. test_objects.py rules out the rest of what `max` has.
    ("i8mm", ARM, ["qemu-aarch64", "-cpu", "max,sve=off,sme=off"]),
]
EMULATORS = {rung: emulator for rung, _, emulator in CPUS}

each_compiler = pytest.mark.parametrize("compiler", ["gcc", "clang"])
each_rung = pytest.mark.parametrize(("rung", "builds", "emulator"), CPUS, ids=list(EMULATORS))
