"""No object holds an instruction above its rung, and a rung's code can't be reached by accident.

The judge is the GNU assembler: it is given each object's disassembly, and only that rung's
extensions.
"""

import re

import pytest
from common import BUILD, execute, succeed

AVX2 = "generic64+avx2+fma+f16c"
AVX512 = AVX2 + "+avx512f+avx512bw+avx512dq+avx512vl"
VBMI = AVX512 + "+avx512_vnni+avx512vbmi+avx512_vbmi2"
BF16 = VBMI + "+avx512_bf16"
X86 = {
    "scalar": "generic64",
    "ssse3": "generic64+ssse3",
    "avx": "generic64+avx",
    "avx2": AVX2,
    "avxvnni": AVX2 + "+avx_vnni",
    "avx512": AVX512,
    "avx512vnni": AVX512 + "+avx512_vnni",
    "avx512vbmi": VBMI,
    "avx512bf16": BF16,
    "amx": BF16 + "+amx_tile+amx_int8+amx_bf16+amx_fp16",
}
ARM = {
    "scalar": "armv8-a",
    "neon": "armv8-a",
    "dotprod": "armv8.2-a+dotprod",
    "i8mm": "armv8.2-a+dotprod+i8mm",
}

# Branches and padding don't reassemble. Old CPUs read tzcnt as bsf and endbr64 as nop, which is why
# compilers use them anywhere; xgetbv runs only after its CPUID bit is seen.
HARMLESS = re.compile(r"<|nop|^(tzcnt|endbr64|xgetbv|xchg +%ax,%ax|udf|\.word)")


def instructions_above(path, extensions, scratch):
    prefix = "aarch64-linux-gnu-" if extensions.startswith("arm") else ""
    listing = succeed(prefix + "objdump", "-dw", path).stdout
    lines = set()
    for encoding, text in re.findall(r"^ *[0-9a-f]+:\t([0-9a-f ]+)\t(.*)$", listing, re.M):
        text = text.split("//" if prefix else "#")[0].strip()
        # An EVEX encoding may disassemble to the same text as the VEX one.
        is_evex = encoding.startswith("62 ") and not text.startswith("{")
        if not HARMLESS.search(text):
            lines.add("{evex} " * is_evex + text)
    result = execute(
        prefix + "as",
        f"-march={extensions}",
        "-o",
        scratch / "again.o",
        input="\n".join(lines) + "\n",
    )
    return result.stderr if result.returncode else ""


def ways_in(path):
    """The ways in which an object's code could run without the library choosing its rung:
    initializers, and any global symbol but its installer."""
    sections = re.findall(
        r"\.(?:preinit_array|init_array|ctors)", succeed("readelf", "-SW", path).stdout
    )
    symbols = [line.split() for line in succeed("readelf", "-sW", path).stdout.splitlines()[3:]]
    shared = [row[7] for row in symbols if row[4] != "LOCAL" and row[6] != "UND"]
    return sections + [name for name in shared if not name.startswith("cm_install_")]


@pytest.mark.parametrize(
    ("folder", "rungs"), [(".", X86), ("clang", X86), ("arm-gcc", ARM), ("arm-clang", ARM)]
)
def test_each_object_stays_within_its_rung(tmp_path, folder, rungs):
    seen = set()
    for path in (BUILD / folder / "CMakeFiles").glob("*.dir/**/*.o"):
        match = re.search(r"/rung_(\w+)\.dir/", str(path))
        rung = match[1] if match else "scalar"
        seen.add(rung)
        assert instructions_above(path, rungs[rung], tmp_path) == "", path
        assert not match or ways_in(path) == [], path
    assert seen == set(rungs)


def assemble(tmp_path, source, *assembler):
    succeed(*assembler or ["as"], "-o", tmp_path / "bad.o", input=source + "\n")
    return tmp_path / "bad.o"


@pytest.mark.parametrize(
    ("rung", "instruction"),
    [
        ("scalar", "pshufb %xmm0, %xmm1"),
        ("ssse3", "pmulld %xmm0, %xmm1"),
        ("avx", "vbroadcastss %xmm0, %ymm1"),
        ("avx", "vcvtph2ps %xmm0, %xmm1"),
        ("avx2", "shlx %eax, %ebx, %ecx"),
        ("avx2", "{evex} vpaddd %ymm0, %ymm1, %ymm2"),
        ("avxvnni", "vpdpbusd %ymm0, %ymm1, %ymm2"),
        ("avx512", "vpdpbusd %zmm0, %zmm1, %zmm2"),
        ("avx512vnni", "vpermb %zmm0, %zmm1, %zmm2"),
        ("avx512vnni", "vpshrdvd %zmm0, %zmm1, %zmm2"),
        ("avx512vbmi", "vdpbf16ps %zmm0, %zmm1, %zmm2"),
        ("avx512bf16", "tilerelease"),
    ],
)
def test_the_audit_finds_an_instruction_above_the_rung(tmp_path, rung, instruction):
    assert "Error" in instructions_above(assemble(tmp_path, instruction), X86[rung], tmp_path)


@pytest.mark.parametrize(
    ("rung", "instruction"),
    [
        ("neon", "sdot v0.4s, v1.16b, v2.16b"),
        ("dotprod", "smmla v0.4s, v1.16b, v2.16b"),
        ("i8mm", "bfmmla v0.4s, v1.8h, v2.8h"),
        ("i8mm", "smmla z0.s, z1.b, z2.b"),
    ],
)
def test_the_audit_finds_an_arm_instruction_above_the_rung(tmp_path, rung, instruction):
    path = assemble(tmp_path, instruction, "aarch64-linux-gnu-as", "-march=armv8.6-a+sve")
    assert instruction.split()[0] in instructions_above(path, ARM[rung], tmp_path)


def test_the_audit_finds_an_initializer_and_a_shared_inline_function(tmp_path):
    path = assemble(tmp_path, '.weak helper\nhelper: ret\n.section .init_array,"aw"\n.quad helper')
    assert set(ways_in(path)) == {".init_array", "helper"}
