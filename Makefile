# Each target sets up what it needs. PYTHON may name a Python that already has PyTorch.
PYTHON ?= python3
with = $(PYTHON) scripts/environment.py
build_in_place = setup.py --quiet build_ext --inplace
cxx_files = $(shell find csrc tests examples -name '*.h' -o -name '*.cuh' -o -name '*.cpp' -o -name '*.cu')
# Packages are installed without bytecode, and compiling PyTorch takes seconds in each process.
unexport PYTHONDONTWRITEBYTECODE
# A few tests take minutes, so an idle worker takes over what waits behind them.
pytest = pytest -q -n auto --maxprocesses 8 --dist worksteal
version_tests = arguments atomic_transforms backend compiled_autograd dtensor export interface \
  modes plans stock_samples storage transforms

.PHONY: build demo test-build test test-install test-newest bench bench-cliffs bench-sweep bench-training hip sanitize lint format clean
.NOTPARALLEL:

build:
	$(with) build $(build_in_place)

demo: build
	$(with) demo -m examples.quantize_colors $(ARGS)

bench: build
	$(with) bench -m benchmarks $(ARGS)

bench-cliffs: build
	$(with) bench -m benchmarks.cliffs $(ARGS)

bench-sweep: build
	$(with) bench -m benchmarks.sweep $(ARGS)

bench-training: build
	$(with) training -m benchmarks.training $(ARGS)

test-build:
	scripts/fetch_boost.sh build/boost
	CMAKE_ARGS="-DTILEOPS_TESTS=ON $(CMAKE_ARGS)" $(with) test $(build_in_place)

test: test-build
	$(with) test -m $(pytest) $(ARGS)

test-install:
	$(with) test -m $(pytest) tests/packaging/installs.py

# What depends on PyTorch's version, against the newest release, in an environment of its own.
test-newest: export TILEOPS_VENV := $(or $(TILEOPS_VENV),.venv)-newest
test-newest: export TILEOPS_BUILD_DIR = build/newest
test-newest: export TILEOPS_GPU = none
test-newest:
	CMAKE_ARGS="-DTILEOPS_TESTS=ON -DTILEOPS_EXECUTOR=OFF" $(with) newest $(build_in_place)
	$(TILEOPS_VENV)/bin/python -m $(pytest) -k "not (wave or cuda or inductor)" $(ARGS) \
	  $(patsubst %,tests/test_%.py,$(version_tests))

# Compiles, links and inspects the AMD back end. It needs no AMD GPU.
hip:
	scripts/build_hip.sh build/hip "$$($(with) test -c 'import sys; print(sys.executable)')"
	$(with) test -m pytest -q --confcutdir tests/hip tests/hip

# Every kernel strategy under NVIDIA's checkers. It needs the GPU.
sanitize: build
	for tool in memcheck racecheck initcheck synccheck; do $(with) test scripts/sanitize.py $$tool || exit; done

lint: test-build
	$(with) lint -m ruff check
	$(with) lint -m ruff format --check
	$(with) lint -m mypy
	clang-format --dry-run --Werror $(cxx_files)
	echo build/cmake/CMakeFiles/tileops_*.dir/Unity/*.cxx csrc/ops/backends.cpp \
	  $(filter-out csrc/ops/%,$(filter %.cpp,$(cxx_files))) | xargs -n 1 -P $$(nproc) clang-tidy --quiet -p build/cmake

format:
	$(with) lint -m ruff check --quiet --fix-only
	$(with) lint -m ruff format
	clang-format -i $(cxx_files)

clean:
	rm -rf build torch_tileops/_lib
