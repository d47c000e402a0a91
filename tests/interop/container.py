"""Decodes Quantscope's containers with NumPy and h5py alone, as docs/file-formats.md says."""

import functools
import json
import re
from pathlib import Path

import h5py
import numpy as np
from ggml_records import decode_records, nibbles, q6_k_fields
from lattice_records import decode_lattice_records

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
    if manifest["version"] not in (1, 2):
        raise ValueError(f"{path} has version {manifest['version']}")
    return manifest, arrays


def widen(array):
    """Floating values as float32 or wider. Unsigned 16-bit integers are taken as bfloat16."""
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array if array.dtype == np.float64 else array.astype(np.float32)


def rows_of(records, tensor):
    """A plane as bytes, with a line for each row of the tensor."""
    return records.view(np.uint8).reshape(tensor["rows"], -1)


def per_weight(per_block, tensor):
    """Spreads one number for each block, or for each tile, over its weights."""
    rows_per_line = 128 if "tile128" in tensor["scheme"] else 1
    lines = per_block.reshape(-(-tensor["rows"] // rows_per_line), -1)
    columns = np.arange(tensor["columns"]) // tensor["block_size"]
    return lines[np.arange(tensor["rows"]) // rows_per_line][:, columns]


def bit_stream(tensor, width, plane):
    rows, columns = tensor["rows"], tensor["columns"]
    bits = np.unpackbits(rows_of(plane, tensor), axis=1, count=columns * width, bitorder="little")
    return np.packbits(bits.reshape(rows, columns, width), axis=2, bitorder="little")[:, :, 0]


def high_nibbles_first(packed):
    return np.stack([packed >> 4, packed & 15], axis=-1).reshape(len(packed), -1)


def small_floats(exponent_bits, mantissa_bits):
    """The value of each code of a sign, an exponent and a mantissa, none being Inf or NaN."""
    exponent, mantissa = np.divmod(
        np.arange(2 ** (exponent_bits + mantissa_bits)), 2**mantissa_bits
    )
    bias = 2 ** (exponent_bits - 1) - 1
    fraction = mantissa / 2**mantissa_bits + (exponent > 0)
    magnitudes = np.ldexp(fraction, np.maximum(exponent, 1) - bias)
    return np.float32([*magnitudes, *-magnitudes])


def decode_integers(tensor, scheme, planes):
    codes = np.float32(bit_stream(tensor, scheme["bits"], planes["codes"]))
    scales = per_weight(widen(planes["scales"]), tensor)
    if "zero_points" in planes:
        return (codes - per_weight(np.float32(planes["zero_points"]), tensor)) * scales
    if "offsets" in planes:
        return codes * scales + per_weight(widen(planes["offsets"]), tensor)
    return (codes - np.float32(2 ** (scheme["bits"] - 1))) * scales


def tile_slots(tensor):
    """Where each block lies in k-bit's tiles of 128 rows and two blocks."""
    row, block = np.indices((tensor["rows"], tensor["columns"] // 32))
    tile = block // 2 * (tensor["rows"] // 128) + row // 128
    return (tile * 256 + row % 128 * 2 + block % 2).reshape(-1)


def decode_kbit(tensor, scheme, planes):
    words, scales = planes["codes"].reshape(-1, scheme["bits"], 1), planes["scales"].reshape(-1)
    if "tiled" in tensor["scheme"]:
        words, scales = words[tile_slots(tensor)], scales[tile_slots(tensor)]
    bits = np.unpackbits(words.view(np.uint8), axis=2, bitorder="little")
    codes = np.packbits(bits, axis=1, bitorder="little").reshape(tensor["rows"], -1)
    if scales.dtype == np.uint8:
        exponent, mantissa = np.divmod(scales.astype(np.int32), 16)
        scales = np.ldexp(mantissa + 16.0 * (exponent > 0), np.maximum(exponent, 1) - 15)
    levels = planes["codebook"].ravel() if "codebook" in planes else np.float32(scheme["levels"])
    return levels[codes[:, : tensor["columns"]]] * per_weight(np.float32(scales), tensor)


def decode_uniquant(tensor, scheme, planes):
    width, rows = scheme["bits"], rows_of(planes["blocks"], tensor)
    blocks, start = [], 0
    for first in range(0, tensor["columns"], tensor["block_size"]):
        count = min(tensor["block_size"], tensor["columns"] - first)
        end = start + 4 + -(-count * width // 8)
        scale, codes = rows[:, start : start + 4].copy().view(">f4"), rows[:, start + 4 : end]
        codes = high_nibbles_first(codes)[:, :count] if width == 4 else codes
        blocks.append((np.float32(codes) - np.float32(2 ** (width - 1))) * np.float32(scale))
        start = end
    return np.hstack(blocks)


def decode_bitsandbytes(tensor, scheme, planes):
    if scheme["bits"] == 4:
        codes = high_nibbles_first(planes["codes"])[:, : tensor["columns"]]
    else:
        codes = bit_stream(tensor, scheme["bits"], planes["codes"])
    scales = planes["scales"].ravel()
    if "group_scales" in planes:
        spread = planes["group_scales"].ravel()[np.arange(scales.size) // 256]
        scales = np.float32(scheme["scale_levels"])[scales] * spread + planes["scale_offset"]
    return np.float32(scheme["levels"])[codes] * per_weight(widen(scales), tensor)


def decode_small_floats(tensor, scheme, planes):
    name = tensor["scheme"].replace("w8a8_fp8", "fp8_e4m3")
    exponent_bits, mantissa_bits = map(int, re.search(r"_e(\d)m(\d)", name).groups())
    codes = bit_stream(tensor, scheme["bits"], planes["codes"])
    levels = small_floats(exponent_bits, mantissa_bits)
    return levels[codes] * per_weight(widen(planes["scales"]), tensor)


def decode_nvfp4(tensor, _, planes):
    scales = small_floats(4, 3)[planes["scales"]] / planes["tensor_scale"]
    return small_floats(2, 1)[bit_stream(tensor, 4, planes["codes"])] * per_weight(scales, tensor)


def decode_nvfp4_gguf(_tensor, scheme, planes):
    records = planes["blocks"].reshape(-1, 36)
    scales = small_floats(4, 3)[records[:, :4]] / planes.get("tensor_scale", np.float32(1))
    return np.float32(scheme["levels"])[nibbles(records[:, 4:], 8)] * np.repeat(scales, 16, axis=1)


def decode_mxfp4(tensor, scheme, planes):
    if "blocks" in planes:
        records = planes["blocks"].reshape(-1, 17)
        exponents, codes = records[:, 0], nibbles(records[:, 1:], 16).reshape(tensor["rows"], -1)
    else:
        exponents, codes = planes["scales"], bit_stream(tensor, 4, planes["codes"])
    scales = np.float32(np.ldexp(1.0, exponents.astype(np.int32) - 127))
    return np.float32(scheme["levels"])[codes] * per_weight(scales, tensor)


def decode_ggml(tensor, _, planes):
    return decode_records(tensor["scheme"].split(":")[0], planes["blocks"])


@functools.cache
def golden_outputs():
    return read_safetensors(Path(__file__).parents[1] / "data/golden/outputs.safetensors")[1]


def decode_lattice(tensor, _, planes):
    name = tensor["scheme"]
    return decode_lattice_records(name, planes["blocks"], golden_outputs()[f"{name}.grid"])


def decode_fp6_k(_tensor, _scheme, planes):
    scales, codes = q6_k_fields(planes["blocks"].reshape(-1, 210))
    return scales * small_floats(3, 2)[codes]


def decode_trellis(tensor, scheme, planes):
    """Of the codebook mul1."""
    inputs, outputs = (widen(planes[name]).reshape(-1, 128) for name in ("suh", "svh"))
    bits = scheme["bits"]
    stream = np.unpackbits(planes["trellis"].astype(">u4").view(np.uint8)).reshape(-1, 256 * bits)
    position = np.arange(256)
    states = (
        stream[:, (position[:, None] + 1) * bits - 16 + np.arange(16)] @ 2 ** np.arange(16)[::-1]
    )
    hashes = np.ascontiguousarray(states * int(planes["codebook"].item()), np.uint32)
    levels = hashes.view(np.uint8).reshape(-1, 256, 4).sum(-1)
    tiles = np.empty((len(stream), 16, 16), np.float16)
    row = position // 32 + position // 4 % 2 * 8
    column = position // 8 % 4 * 2 + position % 2 + position // 2 % 2 * 8
    tiles[:, row, column] = (1024 + levels) * 1774 / 2**18 - 10.3828125

    # In float32, and with the additions in this order, the values are the same to the last bit.
    values = tiles.reshape(-1, outputs.size // 16, 16, 16).transpose(1, 2, 0, 3).astype(np.float32)
    for stride in (inputs.size, 1):
        for distance in 2 ** np.arange(7):
            upper, lower = values.reshape(-1, 2, distance * stride).swapaxes(0, 1)
            values = np.stack([upper + lower, upper - lower], 1)
    values = values.reshape(outputs.size, -1) / 128 * np.outer(outputs, inputs)
    return values[: tensor["rows"], : tensor["columns"]]


def decode_cast(_tensor, _scheme, planes):
    return widen(planes["values"])


# By a pattern for the scheme's name.
DECODERS = {
    r"u?int\d|w8a8_int8": decode_integers,
    r"kbit\d": decode_kbit,
    r"uniquant\d": decode_uniquant,
    r"nf\d|fp4": decode_bitsandbytes,
    r"fp\d_e\dm\d|w8a8_fp8": decode_small_floats,
    r"nvfp4": decode_nvfp4,
    r"nvfp4_gguf": decode_nvfp4_gguf,
    r"mxfp4": decode_mxfp4,
    r"iq[123]_\w+": decode_lattice,
    r"(t?q\d|iq4)_\w+": decode_ggml,
    r"fp6_k": decode_fp6_k,
    r"trellis\d": decode_trellis,
    r"b?f\d\d": decode_cast,
}


def read_tensor(manifest, arrays, tensor):
    """A kept tensor as it is stored, or a packed one as float32."""
    if "scheme" not in tensor:
        return np.asarray(arrays[tensor["array"]][...])
    planes = {name: arrays[key][...] for name, key in tensor["planes"].items()}
    name = tensor["scheme"].split(":")[0]
    (decode,) = (decode for pattern, decode in DECODERS.items() if re.fullmatch(pattern, name))
    values = decode(tensor, manifest["schemes"][tensor["scheme"]], planes)
    if not tensor.get("turned"):
        return values.reshape(tensor["shape"])
    axes = tensor["turn"]["axes"]
    return values.reshape([tensor["shape"][axis] for axis in axes]).transpose(np.argsort(axes))
