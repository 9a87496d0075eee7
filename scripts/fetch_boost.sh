#!/usr/bin/env bash
# Unpacks the distribution's Boost.Context, which the tests' executor needs, into the folder $1.
# It needs no root and changes nothing outside that folder. If it fails, the tests say what they skip.
set -Eeuo pipefail
folder=$1
header=boost/context/detail/fcontext.hpp
if [ -e "$folder/usr/include/$header" ] ||
  echo "#include <$header>" | "${CXX:-c++}" -E -x c++ - >/dev/null 2>&1; then
  exit 0
fi
source "$(dirname "$0")/private_apt.sh"
trap 'echo "Could not fetch Boost.Context; the GPU kernels will not be tested on the CPU." >&2; exit 0' ERR

mkdir -p "$folder"
cd "$folder"
open_private_apt
version=$(apt-cache "${apt[@]}" depends libboost-context-dev | grep -oP 'libboost-context\K[0-9.]+')
unpack_packages "libboost$version-dev" "libboost-context$version"{-dev,.0}
