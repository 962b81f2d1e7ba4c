#!/bin/bash
# tools/setup.sh NEED...
#
# Installs whatever is missing for each NEED. The Makefile's targets call it.
#
# Debian's packages are installed with apt, if this runs as root or sudo asks for no password.
# Otherwise it stops, and prints one line that installs them all. Python environments and builds of
# llama.cpp go to $CPUMOE_CACHE (by default ~/.cache/cpumoe), outside the checkout.
#
#   build      a C compiler, CMake and make
#   test       cmocka, and Python with pytest, NumPy, gguf and safetensors
#   lint       the linters
#   emulators  clang, the aarch64 cross compiler, qemu and Bochs
#   fuzz       clang, with libFuzzer
#   mingw      the cross compiler for Windows
#   system     Wine, abigail, pkg-config, man and a C++ compiler
#   torch      Python with PyTorch and transformers
#   makers     the tools that quantize checkpoints, on top of torch
#   hosts      conda-forge's llama.cpp, and llama-cpp-python built for this CPU with its programs
#   more-hosts other versions and builds of llama.cpp, two for Windows among them, and Ollama
#   onednn     oneDNN, for the benchmark of small linear layers
set -euo pipefail
cd "$(dirname "$0")/.."
cache=${CPUMOE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cpumoe}

die() {
    echo "setup: $*" >&2
    exit 1
}

need_packages() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "setup: this isn't Debian, so please see that you have what Debian calls: $*" >&2
        return
    fi
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *' installed' ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    local as_root=()
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || die "please run: sudo apt-get update && sudo apt-get install -y ${missing[*]}"
        as_root=(sudo)
    fi
    echo "setup: installing ${missing[*]}" >&2
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# make_once NAME FUNCTION ARGUMENT...
# Has FUNCTION fill the folder $cache/NAME, unless it did so before with the same arguments.
make_once() {
    local folder=$cache/$1
    shift
    [[ $(cat "$folder/.made" 2>/dev/null) == "$*" ]] && return
    echo "setup: making $folder" >&2
    rm -rf "$folder"
    mkdir -p "$cache"
    "$1" "$folder" "${@:2}"
    echo "$*" >"$folder/.made"
}

python_with() {
    python3 -m venv "$1"
    "$1/bin/pip" install -q "${@:2}"
}

conda_with() {
    command -v micromamba >/dev/null || die "please install micromamba (https://mamba.readthedocs.io) for: ${*:2}"
    micromamba create -y -q -p "$1" -c conda-forge "${@:2}"
}

# conda-forge's build is a fraction of the size of PyPI's, which brings CUDA along.
torch_with() {
    if command -v micromamba >/dev/null; then
        conda_with "$1" python=3.13 pip "pytorch-cpu=$2"
        "$1/bin/pip" install -q "${@:3}"
    else
        python_with "$1" "torch==$2" "${@:3}"
    fi
}

host_from() {
    PIP=$cache/llama-cpp-python/bin/pip tests/hosts/build_host.sh "$@"
}

# This environment extends the torch one. The quantizers are installed without their requirements,
# which would bring CUDA along and conflict with each other. The second line has those they do need.
makers_with() {
    "$cache/torch/bin/python" -m venv --system-site-packages "$1"
    "$1/bin/pip" install -q --no-deps "${@:2}"
    "$1/bin/pip" install -q datasets device-smi logbar ninja nvidia-ml-py omegaconf pillow protobuf \
        'pulp<4' py-cpuinfo pypcre requests scipy threadpoolctl zstandard
}

host_version=0.3.38
testing=(pytest==9.2.0 pytest-xdist==3.8.0 numpy==2.4.6 gguf==0.19.0)
checkpoints=(safetensors==0.8.0 ml_dtypes==0.7.0)

# First the Debian packages of all the needs together, so that a user has one line to run at most.
packages=() python=()
python3 -c 'import ensurepip, venv' 2>/dev/null || python=(python3 python3-venv)
for need; do
    case $need in
    build)
        # $CC may be several words, such as "ccache gcc".
        ${CC:-cc} -E -xc - <<<'#include <stdio.h>' &>/dev/null || packages+=(gcc libc6-dev)
        command -v cmake >/dev/null || packages+=(cmake)
        command -v make >/dev/null || packages+=(make)
        ;;
    test) packages+=(libcmocka-dev "${python[@]}") ;;
    lint) packages+=(clang clang-format clang-tidy shellcheck libc6-dev-arm64-cross mingw-w64-x86-64-dev "${python[@]}") ;;
    emulators) packages+=(clang binutils qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross) ;;
    fuzz) packages+=(clang libclang-rt-dev) ;;
    mingw) packages+=(gcc-mingw-w64-x86-64-posix) ;;
    system) packages+=(wine wine64 abigail-tools pkgconf man-db g++ git) ;;
    torch | hosts) packages+=(g++ "${python[@]}") ;;
    more-hosts) packages+=(g++-mingw-w64-x86-64-posix wine wine64) ;;
    makers | onednn) ;;
    *) die "unknown need: $need" ;;
    esac
done
((${#packages[@]} == 0)) || need_packages "${packages[@]}"

# Then what goes to the cache.
for need; do
    case $need in
    test)
        make_once python python_with "${testing[@]}" "${checkpoints[@]}"
        ;;
    lint)
        make_once lint python_with ruff==0.17.8 mypy==2.5.0 matplotlib==3.10.7 "${testing[@]}"
        ;;
    emulators)
        tests/rungs/run-on-cpu --setup
        ;;
    torch)
        make_once torch torch_with 2.14.1 transformers==5.27.1 compressed-tensors==0.21.0 \
            accelerate==1.16.0 gguf==0.19.0 pytest==9.2.0 "${checkpoints[@]}"
        ;;
    makers)
        make_once makers makers_with gptqmodel==7.7.0 autoawq==0.2.9 auto-round==0.16.1 \
            llmcompressor==0.15.0 compressed-tensors==0.20.1 nvidia-modelopt==0.49.0 \
            torchao==0.18.0 tokenicer==0.0.14 defuser==0.0.28
        ;;
    hosts)
        make_once llama.cpp conda_with llama.cpp=9222
        # The wheel is compiled for this CPU, so a cache that moves to another must not be reused.
        cpu=$(grep -m1 -E '^(flags|Features)' /proc/cpuinfo | cksum | cut -d' ' -f1)
        make_once "llama-cpp-python-$cpu" python_with \
            --no-cache-dir "llama-cpp-python==$host_version" huggingface_hub==2.8.0 "${testing[@]}"
        ln -sfn "llama-cpp-python-$cpu" "$cache/llama-cpp-python"
        make_once hosts/1.0 host_from "$host_version" programs "$cache/llama-cpp-python"
        ;;
    more-hosts)
        make_once hosts/0.15 host_from 0.3.30 libraries -DGGML_OPENMP=OFF
        make_once hosts/0.20 host_from 0.3.35 libraries
        make_once hosts/0.25 host_from 0.3.36 libraries -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DGGML_OPENMP=OFF
        make_once hosts/windows-0.20 host_from 0.3.35 windows
        make_once hosts/windows-0.25 host_from 0.3.36 windows -DGGML_BACKEND_DL=ON
        make_once ollama conda_with 'ollama=0.24.0=cpu*'
        ;;
    onednn)
        make_once onednn conda_with onednn=3.13.4
        ;;
    esac
done
