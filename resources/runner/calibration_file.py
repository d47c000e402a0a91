"""The files that calibration writes. docs/file-formats.md describes them."""

import json
import struct

import torch

TYPE_NAMES = {
    torch.float32: "F32",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.int32: "I32",
    torch.int64: "I64",
}


def write_tensors(path: str, tensors: dict[str, torch.Tensor], metadata: dict[str, str]) -> None:
    """As safetensors, in place: the engine holds the file open, and names it when it is whole."""
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)  # Keeps them aligned.
    header: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for name, tensor in ordered:
        span = [end, end := end + tensor.nbytes]
        header[name] = {
            "dtype": TYPE_NAMES[tensor.dtype],
            "shape": tensor.shape,
            "data_offsets": span,
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _, tensor in ordered:
            file.write(tensor.cpu().contiguous().view(torch.uint8).numpy())
