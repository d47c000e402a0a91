"""Decodes Quantscope's containers with NumPy and h5py alone, as docs/file-formats.md says."""

import json
from pathlib import Path

import h5py
import numpy as np

# Types that NumPy lacks are held as the unsigned integer of their width, as in the HDF5 form.
NUMPY_TYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "F8_E4M3": "u1",
    "F8_E5M2": "u1",
    "I64": "<i8",
    "I32": "<i4",
    "I16": "<i2",
    "I8": "i1",
    "U64": "<u8",
    "U32": "<u4",
    "U16": "<u2",
    "U8": "u1",
    "BOOL": "?",
}


def read_safetensors(path):
    """Returns the metadata and the arrays by key."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int(data[:8].view("<u8")[0])
    header = json.loads(data[8:start].tobytes())
    metadata = header.pop("__metadata__", {})
    arrays = {}
    for key, entry in header.items():
        begin, end = entry["data_offsets"]
        array = np.asarray(data[start + begin : start + end]).view(NUMPY_TYPES[entry["dtype"]])
        arrays[key] = array.reshape(entry["shape"])
    return metadata, arrays


def open_container(path):
    """Returns the manifest and a mapping from keys to arrays."""
    if Path(path).suffix == ".h5":
        arrays = h5py.File(path, "r")
        manifest = json.loads(arrays["quantscope"][()])
    else:
        metadata, arrays = read_safetensors(path)
        manifest = json.loads(metadata["quantscope"])
    if manifest["version"] != 1:
        raise ValueError(f"{path} has version {manifest['version']}")
    return manifest, arrays


def widen(array):
    """Floating values as float32 or wider. Unsigned 16-bit integers are taken as bfloat16."""
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array if array.dtype == np.float64 else array.astype(np.float32)


def per_weight(per_block, tensor):
    blocks = per_block.reshape(tensor["rows"], -1)
    return blocks[:, np.arange(tensor["columns"]) // tensor["block_size"]]


def decode_integers(tensor, scheme, planes):
    rows, columns, width = tensor["rows"], tensor["columns"], scheme["bits"]
    bits = np.unpackbits(planes["codes"], axis=1, count=columns * width, bitorder="little")
    codes = np.packbits(bits.reshape(rows, columns, width), axis=2, bitorder="little")
    codes = codes[:, :, 0].astype(np.float32)
    scales = per_weight(widen(planes["scales"]), tensor)
    if "offsets" in planes:
        return codes * scales + per_weight(widen(planes["offsets"]), tensor)
    return (codes - np.float32(2 ** (width - 1))) * scales


def decode_kbit(tensor, scheme, planes):
    words = planes["codes"].reshape(-1, scheme["bits"], 1)
    bits = np.unpackbits(words.view(np.uint8), axis=2, bitorder="little")
    codes = np.packbits(bits, axis=1, bitorder="little").reshape(-1)[: tensor["columns"]]
    exponent, mantissa = np.divmod(planes["scales"].astype(np.int32), 16)
    scales = np.ldexp(mantissa + 16.0 * (exponent > 0), np.maximum(exponent, 1) - 15)
    return np.float32(scheme["levels"])[codes] * per_weight(scales.astype(np.float32), tensor)


DECODERS = {"int": decode_integers, "kbit": decode_kbit}


def read_tensor(manifest, arrays, tensor):
    """A kept tensor as it is stored, or a packed one as float32."""
    if "scheme" not in tensor:
        return np.asarray(arrays[tensor["array"]][...])
    planes = {name: arrays[key][...] for name, key in tensor["planes"].items()}
    decode = DECODERS[tensor["scheme"].split(":")[0].rstrip("0123456789")]
    return decode(tensor, manifest["schemes"][tensor["scheme"]], planes).reshape(tensor["shape"])
