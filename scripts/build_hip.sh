#!/usr/bin/env bash
# Builds the HIP back end in the folder $1, against the PyTorch of the Python $2, which may be any.
# Without ROCm it first assembles a toolchain from Debian's Clang and conda-forge's HIP runtime.
set -euo pipefail
build=$1
python=$2
export PYTORCH_ROCM_ARCH=${PYTORCH_ROCM_ARCH:-gfx90a gfx942 gfx1100}
PATH=$(dirname "$python"):$PATH
options=(-DTILEOPS_GPU=hip -DTILEOPS_PYTHON="$python" -DTILEOPS_TESTS=ON -DTILEOPS_EXECUTOR=OFF)

install_clang() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get -qq update
  "${sudo[@]}" apt-get -qq install -y --no-install-recommends \
    clang-19 lld-19 llvm-19 clang-tools-19 libclang-rt-19-dev
}

install_runtime() {
  if ! command -v micromamba >/dev/null; then
    echo "make hip needs ROCm (set ROCM_PATH), or micromamba to fetch the HIP runtime." >&2
    exit 1
  fi
  micromamba create -q -y -p "$1" -c conda-forge hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3
  ln -s lib/amdgcn "$1/amdgcn"
}

# conda-forge has no HIP headers, and Debian 12's are too old for this runtime.
install_headers() (
  source "$(dirname "$0")/private_apt.sh"
  scratch=$(mktemp -d)
  trap 'rm -r "$scratch"' EXIT
  cd "$scratch"
  # shellcheck disable=SC2016 # apt's own placeholder
  mirror=$(apt-get indextargets --format '$(REPO_URI)' | grep -v security | grep '/debian/$' | sed -n 1p)
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror forky main" >sources.list
  open_private_apt -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=-
  unpack_packages libamdhip64-dev
  cp -r usr/include usr/share "$1"
)

if [ ! -d "${ROCM_PATH:-/opt/rocm}" ]; then
  rocm=${TILEOPS_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/torch_tileops}/rocm
  if ! hash clang++-19 ld.lld-19 llvm-objdump-19 clang-offload-bundler-19 2>/dev/null ||
    [ ! -e "$rocm/include/hip/hip_runtime.h" ]; then
    install_clang # which also refreshes the package lists that name the mirror
  fi
  [ -e "$rocm/amdgcn" ] || install_runtime "$rocm"
  [ -e "$rocm/include/hip/hip_runtime.h" ] || install_headers "$rocm"
  # The runtime wants a newer libstdc++ than the system's, which lies beside it.
  options+=(-DCMAKE_HIP_COMPILER=clang++-19 -DCMAKE_HIP_COMPILER_ROCM_ROOT="$rocm"
    -DCMAKE_HIP_FLAGS="--rocm-path=$rocm -Wl,--allow-shlib-undefined,-rpath,$rocm/lib -Qunused-arguments")
fi

if command -v ninja >/dev/null; then export CMAKE_GENERATOR=Ninja; fi
# shellcheck disable=SC2086 # CMAKE_ARGS holds several words
cmake -S "$(dirname "$0")/.." -B "$build" "${options[@]}" ${CMAKE_ARGS:-}
cmake --build "$build" --parallel "${MAX_JOBS:-$(nproc)}"
