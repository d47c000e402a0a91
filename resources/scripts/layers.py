"""Fails if a source includes a header of a layer that is not below its own, or of the system."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# From the bottom up. Layers on one line know nothing of each other. A layer is a folder, or the
# files that lie directly in the folder above, which are written as that folder with a slash,
# or one header with its source, which are written without a suffix.
LAYERS = """
    kernels/numbers kernels/platform
    kernels/
    kernels/schemes kernels/statistics
    kernels/backend kernels/codec kernels/kv kernels/products kernels/reading
    kernels/feedback_solver
    kernels/device kernels/fit
    kernels/families
    kernels/feedback
    kernels/reference
    kernels/simd kernels/cuda
    kernels/comparison
    engine/
    engine/platform
    engine/io
    engine/model
    engine/architecture
    engine/readers
    engine/writers engine/recipe
    engine/calibration
    engine/analysis
    engine/runner
    engine/quality engine/refine
    engine/targets engine/inspect engine/kv
    engine/export engine/sweep engine/compare engine/hub
    engine/planner engine/report
    engine/saved
    engine/publish
    engine/session
    engine/engine.h
    widgets/
    widgets/common
    widgets/plots widgets/bytes widgets/settings
    widgets/budget widgets/layers widgets/share widgets/sweep
    widgets/explore widgets/inspector widgets/kv widgets/quality
    app/cli app/window
"""
HEIGHTS = {
    layer: height for height, line in enumerate(LAYERS.splitlines()) for layer in line.split()
}

# The C++ standard's headers and Qt's have no ".h". Any that has one and is not of these libraries
# counts as the system's, and is for the platform layers alone.
LIBRARIES = re.compile(
    r"(curl|fmt|hwy|openssl|tbb)/.+|cu(da_|blas_|solver).+"
    r"|cblas|hdf5|H5.+|qcustomplot|utf8proc|xxhash|zip|zlib"
)


def layer_of(path: Path) -> str | None:
    own = f"{path.parent}/" if len(path.parts) == 2 else None
    candidates = (str(path), str(path.with_suffix("")), own, *map(str, path.parents))
    return next((layer for layer in candidates if layer in HEIGHTS), None)


def faults_in(source: Path) -> Iterator[str]:
    layer = layer_of(source)
    if layer is None:
        yield f"{source}: is in no layer; add its folder to {Path(__file__).name}"
        return
    text = (ROOT / source).read_text()
    for header in re.findall(r"^#include <(.+)\.h>", text, re.MULTILINE):
        if not layer.endswith("/platform") and not LIBRARIES.fullmatch(header):
            yield f"{source}: includes <{header}.h>, but system calls belong in a platform layer"
    for header in re.findall(r'^#include "(\w+/[^"]+)"', text, re.MULTILINE):
        other = layer_of(Path(header))
        if other is not None and other != layer and HEIGHTS[other] >= HEIGHTS[layer]:
            yield f"{source}: includes {header}, but {other} is not below {layer}"


def main() -> int:
    tops = sorted({layer.split("/")[0] for layer in HEIGHTS})
    files = [file.relative_to(ROOT) for top in tops for file in sorted((ROOT / top).rglob("*"))]
    sources = [file for file in files if file.suffix in (".h", ".cpp", ".cu", ".cuh")]
    faults = [fault for source in sources for fault in faults_in(source)]
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
