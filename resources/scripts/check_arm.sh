#!/usr/bin/env bash
# Usage: check_arm.sh [GTEST_FILTER]
# Cross-compiles the command line and the kernels' tests for aarch64, and runs them on emulated
# processors: one with NEON alone, and others with SVE vectors of 128, 256 and 512 bits.
set -euo pipefail

root=$(readlink -f "$(dirname "$0")/../..")
build=$root/build-arm
filter=${1:-*Golden*:*Lattice.RandomBytes*}
processors=(cortex-a72 "max,pauth=off,sve-default-vector-length="{16,32,64})

"$root/resources/scripts/arm_sysroot.sh" "$build/sysroot"
cmake -S "$root" --preset arm --log-level=NOTICE --no-warn-unused-cli >&2
cmake --build "$build" --target kernel-tests quantscope-cli >&2

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
emulate() {
  qemu-aarch64 -L "$build/sysroot/root" -cpu "$processor" "$build/bin/$1" "${@:2}"
}

# Prints a checksum of the values that each scheme's export decodes to.
export_and_decode() {
  for scheme in int4:search nf4:nested nvfp4 q4_k q6_k iq2_xs; do
    emulate quantscope-cli export "$root/tests/data/golden/inputs.safetensors" --all \
      --scheme "$scheme" -o "$scratch/packed.h5" --force &>"$scratch/log" ||
      { cat "$scratch/log" >&2; return 1; }
    emulate quantscope-cli decode "$scratch/packed.h5" -o "$scratch/values.safetensors" --force \
      >/dev/null
    echo "$scheme $(sha256sum <"$scratch/values.safetensors")"
  done
}

for processor in "${processors[@]}"; do
  echo "== $processor"
  emulate kernel-tests --gtest_brief=1 --gtest_filter="$filter:-*cuda*"
  export_and_decode >"$scratch/$processor"
  diff "$scratch/${processors[0]}" "$scratch/$processor"
done
echo "The tests pass and the exports agree on ${#processors[@]} emulated processors."
