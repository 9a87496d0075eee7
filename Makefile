# Each target sets up what it needs. PYTHON may name a Python that already has PyTorch.
PYTHON ?= python3
with = $(PYTHON) scripts/environment.py
build_in_place = setup.py --quiet build_ext --inplace
cxx_files = $(shell find benchmarks csrc tests examples -name '*.h' -o -name '*.cuh' -o -name '*.cpp' -o -name '*.cu')
# Packages are installed without bytecode, and compiling PyTorch takes seconds in each process.
unexport PYTHONDONTWRITEBYTECODE
# A few tests take minutes, so an idle worker takes over what waits behind them.
pytest = pytest -q -n auto --maxprocesses 8 --dist worksteal
python = "$$($(with) test -c 'import sys; print(sys.executable)')"
cache = $(or $(TILEOPS_CACHE),build)
torch_scatter = $(cache)/torch_scatter

.PHONY: build demo wheel torch-scatter-wheel test-build test test-install test-wheel test-newest test-torch-scatter bench bench-host bench-cliffs bench-edges bench-programs bench-sweep bench-training hip sanitize lint format clean
.NOTPARALLEL:

build:
	$(with) build $(build_in_place)

# With no GPU, it does not wait for kernels that it cannot run.
demo: export TILEOPS_GPU ?= $(if $(wildcard /dev/nvidiactl /dev/kfd /dev/dxg),auto,none)
demo: build
	$(with) demo -m examples.quantize_colors $(ARGS)
	@printf '\nUnchanged PyTorch programs, without and with torch_tileops.enable():\n\n'
	@$(with) demo -m benchmarks.programs hash_grid force_field

wheel:
	scripts/build_wheel.sh $(cache)/wheel

# A wheel named torch_scatter, for projects that require that package.
torch-scatter-wheel:
	$(with) packaging -m build --wheel --outdir dist wheels/torch_scatter

bench: build
	$(with) bench -m benchmarks $(ARGS)

bench-host: build
	$(with) bench -m benchmarks.host $(ARGS)

bench-cliffs: build
	$(with) bench -m benchmarks.cliffs $(ARGS)

bench-edges: build
	$(with) training -m benchmarks.edges $(ARGS)

bench-programs: build
	$(with) bench -m benchmarks.programs $(ARGS)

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

# Tests the wheel in dist/, under each Python in WHEEL_PYTHONS.
test-wheel: torch-scatter-wheel
	$(with) packaging -m pytest -q -s --confcutdir tests/packaging $(ARGS) tests/packaging/wheels.py

# Compares compat.torch_scatter with the real package.
test-torch-scatter: test-build
	scripts/build_torch_scatter.sh $(torch_scatter) $(python)
	PYTHONPATH=$(torch_scatter) $(with) test -m pytest -q $(ARGS) tests/compat/torch_scatter/differential.py

# What depends on PyTorch's version, against the newest release. It has an environment and a copy
# of the source of its own, so that the usual build stays.
test-newest: export TILEOPS_VENV := $(abspath $(or $(TILEOPS_VENV),.venv))-newest
test-newest: export TILEOPS_BUILD_DIR = $(CURDIR)/build/newest/build/cmake
test-newest: export TILEOPS_GPU = none
test-newest: export CCACHE_BASEDIR = $(CURDIR)/build/newest
# Inductor's scalar loops compile faster than its vector ones, which `make test` covers.
test-newest: export TORCHINDUCTOR_VEC_ISA_OK = 0
test-newest: copied = CMakeLists.txt README.md pyproject.toml setup.py benchmarks cmake csrc examples scripts tests torch_tileops
test-newest:
	mkdir -p build/newest && cd build/newest && rm -rf $(copied)
	tar -c --exclude=_lib --exclude=__pycache__ $(copied) | tar -xC build/newest
	cd build/newest && CMAKE_ARGS="-DTILEOPS_TESTS=ON -DTILEOPS_EXECUTOR=OFF $(CMAKE_ARGS)" $(with) newest $(build_in_place)
	cd build/newest && $(TILEOPS_VENV)/bin/python -m $(pytest) -m "newest and not (cuda or wave32 or wave64)" $(ARGS) \
	  tests/pytorch tests/ops tests/stock tests/packaging

# Compiles, links and inspects the AMD back end. It needs no AMD GPU.
hip:
	scripts/build_hip.sh build/hip $(python)
	$(with) test -m pytest -q --confcutdir tests/hip tests/hip

# Every kernel strategy under NVIDIA's checkers. It needs the GPU.
sanitize: build
	for tool in memcheck racecheck initcheck synccheck; do $(with) test scripts/sanitize.py $$tool || exit; done

lint: test-build
	$(with) lint -m ruff check
	$(with) lint -m ruff format --check
	$(with) lint -m mypy
	clang-format --dry-run --Werror $(cxx_files)
	actionlint
	$(PYTHON) scripts/tidy.py build/cmake $(filter %.cpp,$(cxx_files))

format:
	$(with) lint -m ruff check --quiet --fix-only
	$(with) lint -m ruff format
	clang-format -i $(cxx_files)

clean:
	rm -rf build torch_tileops/_lib
