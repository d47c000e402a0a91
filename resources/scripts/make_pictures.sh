#!/usr/bin/env bash
# Usage: make_pictures.sh
# Makes the pictures of docs/images anew: the window's by walking through the guide, and the
# report's in a browser. It needs the tests built and the runner installed (./run test), and
# SmolLM2-135M-Instruct in the Hugging Face cache. It installs the packages that it lacks.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."
resources/scripts/install_packages.sh pictures

export QUANTSCOPE_PYTHON=${QUANTSCOPE_PYTHON:-$PWD/build/data/quantscope/runner/bin/python}
model=HuggingFaceTB/SmolLM2-135M-Instruct
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

QUANTSCOPE_GUIDE_MODEL=$model QUANTSCOPE_GUIDE_PICTURES=$work \
  build/bin/window-tests --gtest_filter='Guide.*'

build/bin/quantscope-cli report "$model" --recipe Q4_K_M -o "$work/report.html"
browser=(chromium --headless --user-data-dir="$work/profile"
  --disable-background-networking --log-level=3)
((EUID != 0)) || browser+=(--no-sandbox) # Chromium has none for root.
"${browser[@]}" --hide-scrollbars --window-size=1200,1440 --screenshot="$work/report.png" \
  "file://$work/report.html"

for picture in "$work"/*.png; do
  pngquant --force --strip --nofs --speed 1 --output "docs/images/$(basename "$picture")" "$picture"
done
