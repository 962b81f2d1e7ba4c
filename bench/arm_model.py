"""Counts the instructions of Arm kernels under qemu, and has llvm-mca model their cycles.

Each format's kernel is built alone, and run once for each number of tokens while qemu logs every
instruction. llvm-mca then schedules that trace on its model of a core, in which every load hits
L1 and no branch is mispredicted. The figures are for 256 weights of one row and all the tokens.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ROWS, COLUMNS = 8, 1024

# Each rung's extensions, header of operations and skeleton.
RUNGS = {
    "neon": ("armv8-a", "neon", "quantized_product"),
    "dotprod": ("armv8.2-a+dotprod", "neon", "quantized_product"),
    "i8mm": ("armv8.2-a+dotprod+i8mm", "i8mm", "i8mm_product"),
}


def run(*words: object, text: str | None = None) -> str:
    command = [str(word) for word in words]
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(program: Path, compiler: str, source: Path, rung: str, name: str) -> None:
    march, header, skeleton = RUNGS[rung]
    (program.parent / "decoders.h").write_text(
        "".join(f'#include "{path}"\n' for path in sorted(source.glob("kernel/decode/*.h")))
    )
    run(
        *compiler.split(),
        *("-std=c11", "-O2", "-ffp-contract=off", "-static", f"-march={march}", "-o", program),
        *(f"-I{folder}" for folder in (ROOT / "include", source, program.parent)),
        *(f"-DRUNG={rung}", f"-DONLY={name}", f'-DSIMD_HEADER="simd/{header}.h"'),
        f'-DSKELETON="kernel/{skeleton}.h"',
        *(ROOT / "bench/one_kernel.c", ROOT / "bench/one_product.c", source / "format/grids.c"),
    )


def disassemble(program: Path) -> dict[int, str]:
    """The instruction at each address. A trace has no use for the targets of branches."""
    listing = run("aarch64-linux-gnu-objdump", "-d", "--no-show-raw-insn", program)
    listing = re.sub(r"[0-9a-f]+ <.*>", ".", listing)
    # llvm-mca charges 100 cycles for a call, whose instructions are in the trace already.
    listing = re.sub(r"\t(bl|blr|ret)\b.*", "\tb .", listing)
    return {int(at, 16): text for at, text in re.findall(r"^ +(\w+):\t(.*)$", listing, re.M)}


def trace(program: Path, tokens: int) -> list[int]:
    """The addresses of the instructions that the product ran, in order."""
    log = program.with_suffix(".log")
    qemu = ["qemu-aarch64", "-cpu", "max,sve=off", "-singlestep", "-d", "exec,nochain", "-D", log]
    run(*qemu, program, ROWS, COLUMNS, tokens)
    executed = re.findall(r"\[\w+/(\w+)/.*\] (.*)", log.read_text())
    functions = [function for _, function in executed]
    first = next(i for i, function in enumerate(functions) if function.endswith("_product"))
    return [int(at, 16) for at, _ in executed[first : functions.index("main", first)]]


def model_cycles(instructions: list[str], core: str) -> int:
    options = ["-mtriple=aarch64", f"-mcpu={core}", "-iterations=1", "-all-views=0"]
    report = run("llvm-mca-19", *options, "-summary-view", text="\n".join(instructions))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="+", type=str.upper, help="GGUF's, such as q4_k")
    parser.add_argument("--rungs", nargs="+", choices=RUNGS, default=["dotprod", "i8mm"])
    parser.add_argument("--tokens", nargs="+", type=int, choices=range(1, 49), default=[1, 4, 24])
    parser.add_argument("--cores", nargs="+", default=["neoverse-v2"], help="llvm-mca's names")
    parser.add_argument("--compiler", default="aarch64-linux-gnu-gcc")
    parser.add_argument("--source", type=Path, default=ROOT / "src", help="another version's src")
    options = parser.parse_args()
    blocks = ROWS * COLUMNS // 256

    print("format", "rung", "tokens", "instructions", *options.cores, sep="\t")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "one-product"
        for name in options.formats:
            for rung in options.rungs:
                build(program, options.compiler, options.source.resolve(), rung, name)
                code = disassemble(program)
                for tokens in options.tokens:
                    ran = [code[at] for at in trace(program, tokens)]
                    totals = [len(ran), *(model_cycles(ran, core) for core in options.cores)]
                    figures = (f"{total / blocks:.0f}" for total in totals)
                    print(name, rung, tokens, *figures, sep="\t", flush=True)


if __name__ == "__main__":
    main()
