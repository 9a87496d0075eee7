#!/usr/bin/env bash
# Builds the manylinux wheel into dist/. It needs only micromamba, and keeps the toolchain and each
# PyTorch release's headers in the folder $1.
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
cache=$(realpath -m "$1")
tools=$cache/tools
oldest_torch=2.11

# The C library and the C++ library are those of manylinux_2_28, as in PyTorch's own wheels.
if [ ! -e "$cache/has_tools" ]; then
  rm -rf "$tools" "$cache/libstdc++"
  micromamba create -q -y -p "$cache/libstdc++" -c conda-forge --no-deps libstdcxx-ng=8.5
  micromamba create -q -y -p "$tools" -c conda-forge python=3.12 pip patchelf gxx_linux-64=12 \
    sysroot_linux-64=2.28 cuda-version=12.9 cuda-nvcc-impl cuda-cudart-dev cuda-cudart-static
  "$tools/bin/python" -m pip install -q --root-user-action ignore auditwheel build cmake ninja setuptools
  # conda's compiler would have each library look for others in this machine's folder.
  sed -i 's/%{!static:-rpath [^}]*}//' "$tools"/lib/gcc/*/*/specs
  touch "$cache/has_tools"
fi
export PATH=$tools/bin:$PATH

all_releases() {
  python -m pip index versions --json torch |
    python -c 'import json, sys; print(*json.load(sys.stdin)["versions"], sys.argv[1], sep="\n")' $oldest_torch |
    sort -V | sed "1,/^$oldest_torch\$/d"
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
releases=${TORCH_RELEASES:-$(all_releases)}
libtorch=()
for release in $releases; do
  libtorch+=("$cache/torch-$release")
  [ ! -e "$cache/torch-$release" ] || continue
  echo "Fetching PyTorch $release"
  python -m pip download -q --no-deps --no-cache-dir --dest "$scratch" "torch==$release"
  rm -rf "$cache/unpacking"
  unzip -q "$scratch"/torch-*.whl -d "$cache/unpacking" \
    'torch/include/*' torch/version.py torch/lib/lib{c10,torch_cpu}.so
  mv "$cache/unpacking/torch" "$cache/torch-$release"
  rm "$scratch"/torch-*.whl
done

# From an sdist, so that the checkout's own build stays and no stray file gets in.
python -m build --quiet --no-isolation --sdist --outdir "$scratch" "$source"
mkdir "$scratch/source"
tar -xf "$scratch"/*.tar.gz -C "$scratch/source" --strip-components 1

# The few functions that the old C++ library lacks are linked statically.
export CXX=$tools/bin/x86_64-conda-linux-gnu-g++
old_and_new="$cache/libstdc++/lib/libstdc++.so.6 $("$CXX" -print-file-name=libstdc++.a)"
TILEOPS_LIBTORCH=$(IFS=:; echo "${libtorch[*]}") TILEOPS_GPU=cuda TILEOPS_BUILD_DIR=$scratch/source/build/cmake \
  TORCH_CUDA_ARCH_LIST=${WHEEL_ARCHITECTURES:-7.5 8.0 9.0 10.0 12.0+PTX} \
  CUDACXX=$tools/bin/nvcc CUDAHOSTCXX=$CXX CCACHE_BASEDIR=$scratch/source \
  CMAKE_ARGS="${CMAKE_ARGS:-} '-DCMAKE_CXX_STANDARD_LIBRARIES=$old_and_new'" \
  LDFLAGS="-s -Wl,--as-needed,--gc-sections,--enable-new-dtags" \
  python -m build --no-isolation --wheel --outdir "$scratch" "$scratch/source" |
  grep --line-buffered -Ev '^(adding|copying|creating) '

# It refuses a library that needs more than the platform promises.
auditwheel repair --only-plat --plat manylinux_2_28_x86_64 --exclude libtorch_cpu.so --exclude libc10.so \
  --wheel-dir "$source/dist" "$scratch"/torch_tileops-*.whl
