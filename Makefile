# Short names for the usual jobs. The build itself is CMakeLists.txt.

export CPUMOE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cpumoe
JOBS ?= $(shell nproc)
MAKEFLAGS += --no-print-directory
PYTEST = $(CPUMOE_CACHE)/python/bin/python -m pytest -n $(JOBS)

# $(call build,FOLDER,CMAKE OPTIONS,TARGETS)
define build
@cmake -S . -B $(1) --log-level=WARNING $(2) >/dev/null
@cmake --build $(1) -j $(JOBS) --target $(3) -- -s
endef
.NOTPARALLEL:
.PHONY: all static demo install clean lint test test-all test-sanitizers test-rungs test-real test-hosts \
	bench-peers bench-host bench-linear

all:
	@tools/setup.sh build
	$(call build,build,,all)

static: all
	$(call build,build,,cpumoe-static)

demo: all
	@build/cpumoe check --quick --isa chosen
	@build/cpumoe bench $(if $(MODEL),"$(MODEL)",--preset qwen3-30b-a3b --dtype q4_k)

install: all
	cmake --install build

clean:
	rm -rf build

# ---- Tests ----

test: all
	@tools/setup.sh test
	$(call build,build,-DCPUMOE_TESTS=ON,all)
	ctest --test-dir build --output-on-failure -j $(JOBS) -LE sanitizers
	$(PYTEST) tests/tool

test-all: test-sanitizers test-rungs test-real test-hosts

test-sanitizers:
	@tools/setup.sh build test
	$(call build,build,-DCPUMOE_TESTS=ON,sanitized)
	ctest --test-dir build --output-on-failure -j $(JOBS) -L sanitizers

ARM = -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
test-rungs:
	@tools/setup.sh build test emulators
	$(call build,build,-DCPUMOE_TESTS=ON,all cpumoe-static tiles)
	$(call build,build/clang,-DCMAKE_C_COMPILER=clang -DCPUMOE_TESTS=ON,all cpumoe-static tiles)
	$(call build,build/arm-gcc,$(ARM) -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc,cpumoe-static)
	$(call build,build/arm-clang,$(ARM) -DCMAKE_C_COMPILER=clang -DCMAKE_C_COMPILER_TARGET=aarch64-linux-gnu,cpumoe-static)
	$(PYTEST) tests/rungs

test-real: all
	@tools/setup.sh torch
	$(CPUMOE_CACHE)/torch/bin/python -m pytest -s tests/models

test-hosts: all
	@tools/setup.sh hosts
	$(CPUMOE_CACHE)/llama-cpp-python/bin/python -m pytest tests/hosts

lint:
	@tools/setup.sh build test lint onednn
	@cmake -S . -B build --log-level=WARNING >/dev/null
	tools/lint.sh

# ---- Comparisons: see docs/performance.md ----

bench-peers: all
	$(call build,build,,cpumoe-peers)

bench-host: all
	@tools/setup.sh hosts
	PYTHONPATH=tests:tests/hosts $(CPUMOE_CACHE)/llama-cpp-python/bin/python \
		bench/end_to_end.py build $(or $(LAYERS),12) $(or $(FORMATS),Q4_K_M)

bench-linear: all
	@tools/setup.sh onednn
	$(call build,build,-DCMAKE_PREFIX_PATH=$(CPUMOE_CACHE)/onednn,cpumoe-linear)
	build/cpumoe-linear
