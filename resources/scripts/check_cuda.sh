#!/usr/bin/env bash
# Usage: check_cuda.sh [ARCHITECTURE...]
# Compiles the CUDA back end, with warnings as errors, for each generation of cards or for these.
# The compiler is $CUDACXX, or the nvcc on PATH. It needs no GPU.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
nvcc=$(command -v "${CUDACXX:-nvcc}") || { echo "There is no ${CUDACXX:-nvcc}." >&2; exit 1; }
nvcc=$(realpath --no-symlinks "$nvcc")
version=$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\).*/\1/p')
build=$root/build-cuda-$version

if (($# == 0)); then
  set -- 75 80 86 89 90
  if [[ $("$nvcc" --list-gpu-code) == *sm_120* ]]; then set -- "$@" 120; fi
fi
architectures=$(printf '%s-real;' "$@")

cmake -S "$root" -B "$build" --preset headless --log-level=NOTICE -DQUANTSCOPE_TESTS=OFF \
  -DCMAKE_CUDA_COMPILER="$nvcc" -DCMAKE_CUDA_ARCHITECTURES="${architectures%;}" \
  -DCMAKE_COMPILE_WARNING_AS_ERROR=ON >&2

# The rest of the kernels does not depend on the toolkit.
mapfile -t objects < <(ninja -C "$build" -t targets all |
  grep -oE '^kernels/[^:]*(\.cu|/cuda/[^:/]*\.cpp)\.o')
[[ ${objects[*]} == *.cu.o* ]] || { echo "The build does not use CUDA $version." >&2; exit 1; }
cmake --build "$build" --target "${objects[@]}" >&2
echo "CUDA $version: ${#objects[@]} sources compile for$(printf ' sm_%s' "$@")"
