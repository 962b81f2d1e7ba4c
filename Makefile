# Short names for the usual jobs. The build itself is CMakeLists.txt.

export CPUMOE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cpumoe
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
PYTHON = $(CPUMOE_CACHE)/python/bin/python
PYTEST = $(PYTHON) -m pytest -n $(JOBS)
TORCH_PYTHON = $(CPUMOE_CACHE)/torch/bin/python

# The tests make warnings errors. Other targets leave the build folder as it is set, because a change
# recompiles everything. `make WERROR=OFF`, with any target, sets it back.
WERROR ?= $(if $(filter test test-% fuzz,$(MAKECMDGOALS)),ON)

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
define build
@cmake -S . -B $(1) --log-level=NOTICE --no-warn-unused-cli $(WERROR:%=-DCPUMOE_WERROR=%) $(2) >/dev/null
@cmake --build $(1) -j $(JOBS) --target $(3) -- -s
endef
.NOTPARALLEL:
.PHONY: all static windows demo install clean lint test test-all test-sanitizers test-rungs fuzz \
	test-system test-torch test-makers test-hosts test-all-hosts small-models abi-baseline \
	benchmarks bench-peers bench-cores bench-formats bench-host bench-linear bench-torch

all:
	@tools/setup.sh build
	$(call build,build,,all)
	@cmake --install build --component python --prefix build/python/cpumoe >/dev/null

windows:
	@tools/setup.sh build mingw
	$(call build,build/windows,--toolchain cmake/mingw.cmake,all)

static: all
	$(call build,build,,cpumoe-static)

# A quick first run: it builds only the kernels that this CPU uses, in a folder of its own.
DEMO = build/demo
demo:
	@tools/setup.sh build
	$(call build,$(DEMO),-DCPUMOE_NATIVE=ON,cpumoe ggml-cpumoe)
	@$(DEMO)/cpumoe check --quick --isa chosen
	@$(DEMO)/cpumoe advise $(if $(MODEL),"$(MODEL)")

install: all
	cmake --install build

clean:
	rm -rf build

# ---- Tests ----

small-models:
	@tools/setup.sh build test
	@$(PYTHON) tests/small_models.py build/models

test: small-models benchmarks
	$(call build,build,-DCPUMOE_TESTS=ON,all)
	ctest --test-dir build --output-on-failure -j $(JOBS) -LE sanitizers
	$(PYTEST) tests/tool tests/python

test-all: test-sanitizers test-rungs fuzz test-system test-torch test-hosts

test-sanitizers: all small-models
	$(call build,build,-DCPUMOE_TESTS=ON,sanitized)
	ctest --test-dir build --output-on-failure -j $(JOBS) -L sanitizers

CLANG = -DCMAKE_C_COMPILER=clang -DCPUMOE_TESTS=ON
ARM = -DCPUMOE_TESTS=ON -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
test-rungs:
	@tools/setup.sh build test emulators
	$(call build,build,-DCPUMOE_TESTS=ON,all cpumoe-static amx_cases operations)
	$(call build,build/clang,$(CLANG),all cpumoe-static amx_cases operations)
	$(call build,build/arm-gcc,$(ARM) -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc,cpumoe-static operations)
	$(call build,build/arm-clang,$(ARM) -DCMAKE_C_COMPILER=clang -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu,cpumoe-static operations)
	$(PYTEST) tests/rungs

# Fuzzes the readers of files. By default it is a short run with a fixed seed. With FUZZ_SECONDS=900,
# each reader gets that long.
FUZZ_LENGTH = $(if $(FUZZ_SECONDS),-max_total_time=$(FUZZ_SECONDS),-seed=1 -runs=100000)
fuzz: small-models
	@tools/setup.sh build fuzz
	$(call build,build/clang,$(CLANG),fuzzers)
	cd build/models && printf '%s\n' safetensors gguf json npy | xargs -P $(JOBS) -I@ sh -c \
		'../clang/fuzz_@ $(FUZZ_LENGTH) -timeout=20 -malloc_limit_mb=64 seeds/@ 2>@.log && tail -n1 @.log || { tail -n60 @.log; false; }'

test-system: all windows
	@tools/setup.sh test system
	$(PYTEST) --dist loadgroup tests/system

# Records today's interface as the one that test-system compares with.
abi-baseline: all
	abidw --headers-dir include/cpumoe --drop-private-types --drop-undefined-syms --no-corpus-path \
		--no-comp-dir-path --no-show-locs --no-elf-needed --out-file tests/system/abi.xml build/libcpumoe.so

test-torch: all
	@tools/setup.sh torch
	$(TORCH_PYTHON) -m pytest tests/torch

# Reads checkpoints that real quantizers wrote. Not in test-all: those are large, and change often.
test-makers: all
	@tools/setup.sh torch makers
	$(CPUMOE_CACHE)/makers/bin/python -m pytest tests/makers

test-hosts: all
	@tools/setup.sh hosts
	$(CPUMOE_CACHE)/llama-cpp-python/bin/python -m pytest tests/hosts

# test-hosts with more versions of llama.cpp, with builds for Windows, and with Ollama. Not in CI.
test-all-hosts: all windows
	@tools/setup.sh hosts more-hosts
	ALL_HOSTS=1 $(CPUMOE_CACHE)/llama-cpp-python/bin/python -m pytest tests/hosts

lint:
	@tools/setup.sh build test lint onednn torch
	@cmake -S . -B build --log-level=WARNING >/dev/null
	tools/lint.sh

# ---- Comparisons: see docs/performance.md ----

BENCHMARKS = cpumoe-against cpumoe-formats cpumoe-kernels cpumoe-many-cores cpumoe-peers
benchmarks: all
	$(call build,build,,$(BENCHMARKS))

bench-peers: benchmarks

bench-cores: benchmarks
	build/cpumoe-many-cores cut
	for preset in qwen3-30b-a3b gpt-oss-20b qwen3-235b-a22b; do \
		build/cpumoe-many-cores simulate --preset $$preset || exit; done

bench-formats: all
	$(call build,build,,cpumoe-formats)
	build/cpumoe-formats --experts 32 --batch 1,16,128 \
		mxfp4_planar,nvfp4_planar,int4,uint4:int4,gptq,awq:gptq,q8_0,int8:q8_0,uint8:q8_0,gptq8:q8_0,fp8,mxfp8:fp8,f8_e4m3:fp8

bench-host: all
	@tools/setup.sh hosts
	PYTHONPATH=tests:tests/hosts $(CPUMOE_CACHE)/llama-cpp-python/bin/python bench/end_to_end.py \
		build $(CPUMOE_CACHE)/hosts/1.0/bin/llama-bench $(or $(FORMATS),Q4_K_M) \
		$(LAYERS:%=--layers %) $(ROUNDS:%=--rounds %) $(if $(IK),--ik "$(IK)")

bench-linear: all
	@tools/setup.sh onednn
	$(call build,build,-DCMAKE_PREFIX_PATH=$(CPUMOE_CACHE)/onednn,cpumoe-linear)
	build/cpumoe-linear

bench-torch: all
	@tools/setup.sh torch
	PYTHONPATH=build/python:tests $(TORCH_PYTHON) bench/pytorch.py build
