"""Rules of the source tree: which way includes point, what the library exports and needs, and where
a format may be named."""

import re

from common import BUILD, ROOT, succeed

# Each may include only itself and those before it.
LAYERS = ["base", "format", "simd", "kernel", "cpu", "dispatch", "os"]
LAYERS += ["schedule", "pool", "runtime", "layer"]


def included_folders(folder):
    text = "".join(path.read_text() for path in (ROOT / folder).rglob("*.[ch]"))
    return set(re.findall(r'#include "(\w+)/', text))


def test_includes_point_one_way():
    assert {path.name for path in (ROOT / "src").iterdir()} == {*LAYERS, "model"}
    for index, folder in enumerate(LAYERS):
        assert included_folders(f"src/{folder}") <= set(LAYERS[: index + 1]), folder
    assert not included_folders("src/model") & {"schedule", "pool", "runtime", "layer"}
    assert included_folders("cli") <= {"cli", "reference", "base", "format", "os", "model"}
    sources = "".join(path.read_text() for path in (ROOT / "cli").rglob("*.[ch]"))
    assert set(re.findall(r'#include "model/(.*)"', sources)) == {"json.h"}
    assert included_folders("bindings") <= {"bindings", "base", "os"}
    assert included_folders("reference") == {"reference", "format"}


def test_the_shared_library_exports_the_public_functions_alone():
    headers = "".join(path.read_text() for path in (ROOT / "include/cpumoe").glob("*.h"))
    declared = set(re.findall(r"\nCPUMOE_API [^(;]*?(\w+)\(", headers))
    symbols = succeed("nm", "-D", "--defined-only", "-j", BUILD / "libcpumoe.so").stdout
    assert set(symbols.split()) == declared


def test_the_library_is_small_and_needs_libc_alone():
    assert (BUILD / "libcpumoe.so").stat().st_size < 8 * 2**20
    needed = re.findall(r"NEEDED\s+(\S+)", succeed("objdump", "-p", BUILD / "libcpumoe.so").stdout)
    assert {name for name in needed if not name.startswith(("ld-", "libpthread"))} == {"libc.so.6"}


def test_a_format_is_named_by_its_line_of_the_list_and_never_by_its_place():
    names = set(re.findall(r"X\((\w+), \w+, \d", (ROOT / "src/format/list.h").read_text()))
    assert {"F32", "Q4_K", "AWQ"} < names

    def matches(pattern, *places):
        files = (path for place in places for path in ROOT.glob(f"{place}.[ch]"))
        return {
            (path.name, found) for path in files for found in re.findall(pattern, path.read_text())
        }

    general = (f"src/{folder}/*" for folder in ("format", "layer", "os", "runtime", "dispatch"))
    quantized = "|".join(names - {"F32", "F16", "BF16"})
    assert not matches(rf"\bCPUMOE_(?:{quantized})\b", *general, "reference/synthetic")
    compared = rf" [<>]=? (?:CPUMOE|FORMAT)_(?:{'|'.join(names)})\b"
    assert not matches(compared, "src/**/*", "cli/**/*", "reference/*")


def test_a_kernel_file_includes_only_those_above_it_in_the_manual():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.split("### The kernels' files")[1].split("\n## ")[0]
    order = re.findall(r"`(\w+\.h)`", table)
    assert {"sink.h", "decoder.h", "scales.h"} < set(order)
    for index, name in enumerate(order):
        included = re.findall(r'#include "kernel/(.*)"', (ROOT / "src/kernel" / name).read_text())
        assert not set(included) & set(order[index:]), name
