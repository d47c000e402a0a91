#!/usr/bin/env bash
# Usage: fuzz.sh [SECONDS [TARGET...]]
# Runs these fuzzers of build-fuzz/, or all, for so long each. See docs/testing.md.
set -euo pipefail

root=$(readlink -f "$(dirname "$(readlink -f "$0")")/../..")
build=$root/build-fuzz

# Each target with the endings of its seeds in tests/data and tests/fuzz/seeds.
declare -A endings=(
  [calibration]='calibration/.*'
  [conversion]='conversion/.*json'
  [gguf]='gguf'
  [hub]='listing\.json'
  [numpy]='npy|npz'
  [onnx]='onnx'
  [project]='quantscope'
  [pytorch]='pt|pth|bin|ckpt'
  [quantized]='quantized/.*safetensors'
  [safetensors]='safetensors'
  [text]='index\.json|recipe\.json|scheme\.txt'
  [uniq]='uniq'
  [xgboost]='xgboost/.*json|ubj'
)

seconds=${1:-60}
targets=("${@:2}")
((${#targets[@]})) || mapfile -t targets < <(printf '%s\n' "${!endings[@]}" | sort)
[[ $seconds =~ ^[1-9][0-9]*$ ]] ||
  { echo "fuzz: '$seconds' is not a number of seconds" >&2; exit 2; }
for target in "${targets[@]}"; do
  [[ -v endings[$target] ]] ||
    { echo "fuzz: no target '$target'; choose from ${!endings[*]}" >&2; exit 2; }
done

status=0
for target in "${targets[@]}"; do
  work=$build/runs/$target
  rm -rf "$work/seeds"
  mkdir -p "$work/seeds" "$work/corpus"
  find "$root/tests/data" "$root/tests/fuzz/seeds" -type f -size -64k -regextype posix-extended \
    -regex ".*[./](${endings[$target]})" -exec cp --backup=numbered -t "$work/seeds" {} +
  if "$build/bin/$target-fuzzer" "$work/corpus" "$work/seeds" -max_total_time="$seconds" \
    -max_len=65536 -timeout=20 -artifact_prefix="$work/" >"$work/log" 2>&1; then
    echo "$target: $(tail -n 1 "$work/log")"
  else
    tail -n 40 "$work/log" >&2
    echo "$target: FAILED; see $work/log"
    status=1
  fi
done
exit "$status"
