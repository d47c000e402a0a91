#!/usr/bin/env bash
# Usage: make_pictures.sh
# Makes the pictures of docs/images anew, by walking through the guide in the window. It needs the
# tests built (./run test), SmolLM2-135M-Instruct in the Hugging Face cache, and pngquant.
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/../.."

if ! command -v pngquant >/dev/null; then
  echo "The pictures are made small with pngquant: sudo apt-get install pngquant" >&2
  exit 1
fi

pictures=$(mktemp -d)
trap 'rm -r "$pictures"' EXIT
QUANTSCOPE_GUIDE_MODEL=HuggingFaceTB/SmolLM2-135M-Instruct QUANTSCOPE_GUIDE_PICTURES=$pictures \
  build/bin/window-tests --gtest_filter='Guide.*'
for picture in "$pictures"/*.png; do
  pngquant --force --strip --nofs --speed 1 --output "docs/images/$(basename "$picture")" "$picture"
done
