#!/bin/bash
# Runs every linter. `make lint` installs them first.
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${CPUMOE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cpumoe}

sources() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

sources '*.c' '*.h' | xargs clang-format --dry-run --Werror
sources '*.sh' .ci/run tests/rungs/run-on-cpu | xargs shellcheck
"$cache/lint/bin/ruff" check -q
"$cache/lint/bin/ruff" format -q --check
sources 'tools/*.py' | xargs "$cache/lint/bin/mypy" --no-error-summary
sources '*.py' ':!tests' ':!tools' | xargs "$cache/lint/bin/mypy" --python-executable "$cache/torch/bin/python" --no-error-summary

# Prints the arguments of each run of clang-tidy, a line for each. The build compiles a unit of kernels
# for many rungs. Here each unit is read for one rung, and each SIMD header with at least one unit.
tidy_runs() {
    local units=src/kernel/units file
    local common="-std=c11 -D_GNU_SOURCE -DVECTORS=__FILE__ -DMODELS=__FILE__ -I. -Iinclude -Isrc -Ibuild/generated -isystem $cache/onednn/include"
    local avx2="-mavx2 -mfma -mf16c"
    local avx512="$avx2 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mavx512vbmi -mavx512vbmi2 -mavx512bf16"
    local arm="--target=aarch64-linux-gnu -isystem /usr/aarch64-linux-gnu/include"

    unit() {
        echo "$units/$1.c -- $common -DRUNG=$2 -DSIMD_HEADER=<simd/$3.h> ${*:4}"
    }
    for file in small large grid planar floats rows quantize probes; do
        unit "$file" avx2 avx2 "$avx2"
    done
    for file in mxfp4 wide_floats bfloats amx_quantized amx_floats amx_probes; do
        unit "$file" amx avx512 "$avx512"
    done
    unit probes scalar scalar -O2
    unit probes ssse3 ssse3 -mssse3
    unit probes neon neon "$arm"
    unit i8mm_quantized i8mm i8mm "$arm -march=armv8.2-a+dotprod+i8mm"
    echo "bench/one_kernel.c -- $common -DRUNG=avx2 -DSIMD_HEADER=<simd/avx2.h> $avx2 -DONLY=Q4_0"
    echo "tests/rungs/operations.c -- $common -DSIMD_HEADER=<simd/avx512.h> $avx512"
    echo "tests/rungs/rom/kernel.c -- -ffreestanding"
    for file in $(sources '*windows.c'); do
        echo "$file -- $common --target=x86_64-w64-mingw32 -isystem /usr/share/mingw-w64/include -D_WIN32_WINNT=0x0a00"
    done
    for file in $(sources '*.c' ":!$units" ':!bench/one_kernel.c' ':!tests/rungs/rom' ':!tests/rungs/operations.c' ':!tests/hosts' ':!*windows.c'); do
        echo "$file -- $common"
    done
}
tidy_runs | xargs -L1 -P"$(nproc)" clang-tidy --quiet 2> >(grep -v ' generated\.$' >&2)
