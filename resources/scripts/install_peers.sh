#!/usr/bin/env bash
# Usage: install_peers.sh FOLDER
# Installs the runtimes that `./run interop` tries: Python's in FOLDER/venv and llama.cpp in
# FOLDER/llama. What is there and up to date is left alone.
set -euo pipefail
exec >&2

requirements=$(dirname "$(readlink -f "$0")")/interop_requirements.txt
llama_package='llama.cpp=9222=cpu*'
venv=$1/venv
llama=$1/llama
mkdir -p "$1"

if [[ $(cat "$llama/package.txt" 2>/dev/null) != "$llama_package" ]]; then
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

if ! cmp -s "$requirements" "$venv/requirements.txt"; then
  echo "Installing the Python runtimes in $venv, which takes some minutes and gigabytes"
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$requirements"
  cp "$requirements" "$venv/requirements.txt"
fi
