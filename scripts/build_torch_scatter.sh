#!/usr/bin/env bash
# Builds the real torch_scatter for the CPU in the folder $1, against the PyTorch of the Python $2.
# Its own build optimises seven files, each with all of PyTorch's headers. One plain unit will do.
set -euo pipefail
python=$2
torch=$("$python" -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')
mkdir -p "$1"
cd "$1"
[ "$(cat built_for 2>/dev/null)" != "$torch $(cksum <"$torch/version.py")" ] || exit 0

BUILD_DOCS=1 "$python" -m pip download -q --no-deps --no-binary :all: --no-build-isolation torch_scatter==2.1.2
tar -xf torch_scatter-*.tar.gz --strip-components 1
echo '#include <torch/script.h>' >csrc/extensions.h
for file in csrc/*.cpp csrc/cpu/*.cpp; do
  # Each file has a static variable of this name.
  printf '#define registry registry_%s\n#include "%s"\n#undef registry\n' "$(basename "$file" .cpp)" "$file"
done >all.cpp
${CMAKE_CXX_COMPILER_LAUNCHER:-} "${CXX:-c++}" -std=c++20 -w -fPIC -I"$torch/include" -c all.cpp
"${CXX:-c++}" -shared all.o -L"$torch/lib" -ltorch_cpu -lc10 -o torch_scatter/all.so
for name in version scatter segment_csr segment_coo; do ln -sf all.so "torch_scatter/_${name}_cpu.so"; done
echo "$torch $(cksum <"$torch/version.py")" >built_for
