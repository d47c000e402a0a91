#!/usr/bin/env bash
# Usage: install_peers.sh FOLDER [CHECK...]
# Installs the runtimes that `./run interop` tries: Python's in FOLDER/venv and llama.cpp in
# FOLDER/llama. vLLM and llm-compressor each need a PyTorch of their own, so they go in FOLDER/vllm
# and FOLDER/quantizers, and only if their check is named. What is up to date is left alone.
set -euo pipefail
exec >&2

scripts=$(dirname "$(readlink -f "$0")")
llama_package='llama.cpp=9222=cpu*'
llama=$1/llama
mkdir -p "$1"

# The families need no llama.cpp, and so no micromamba.
if [[ ${*:2} != families?( --quick) && $(cat "$llama/package.txt" 2>/dev/null) != "$llama_package" ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "llama.cpp is installed with micromamba, which is not on PATH. It is a single program:"
    echo "follow 'Micromamba Installation' in the Mamba manual, or, if you have conda, run"
    echo "  conda install -c conda-forge micromamba"
    echo "To use runtimes that you have already, set QUANTSCOPE_PEERS (see docs/building.md)."
    exit 1
  fi
  echo "Installing llama.cpp in $llama"
  rm -rf "$llama"
  micromamba create --quiet --yes --prefix "$llama" --override-channels --channel conda-forge \
    "$llama_package"
  echo "$llama_package" >"$llama/package.txt"
fi

# Makes the environment $1 with the requirements in $2.
install_python() {
  cmp -s "$2" "$1/requirements.txt" && return
  echo "Installing Python runtimes in $1, which takes some minutes and gigabytes"
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check -r "$2"
  cp "$2" "$1/requirements.txt"
}

install_python "$1/venv" "$scripts/interop_requirements.txt"

# Puts the packages in $2 into the folder $1, where only the checks that add it to their path find
# them: transformers behaves otherwise once it finds GPTQModel or torchao.
install_beside() {
  cmp -s "$2" "$1/requirements.txt" && return
  "$1/../venv/bin/pip" install --quiet --disable-pip-version-check --no-deps --upgrade \
    --target "$1" -r "$2"
  cp "$2" "$1/requirements.txt"
}

if [[ ${*:2} != families?( --quick) ]]; then
  mkdir -p "$1/exl3" "$1/int_folders"
  install_beside "$1/exl3" "$scripts/exl3_requirements.txt"
  install_beside "$1/int_folders" "$scripts/int_folder_requirements.txt"
fi
if [[ " ${*:2} " == *" vllm "* ]]; then
  install_python "$1/vllm" "$scripts/vllm_requirements.txt"
fi
if [[ " ${*:2} " == *" refine_peers "* ]]; then
  install_python "$1/quantizers" "$scripts/quantizer_requirements.txt"
fi
