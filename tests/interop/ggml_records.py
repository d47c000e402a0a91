"""Decodes the records of ggml's block types with NumPy. Functions take one record to a line."""

import numpy as np

NON_LINEAR = np.float32([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])


def half(records, offset):
    return np.float32(records[:, offset : offset + 2].copy().view("<f2"))


def slices(packed, run, width):
    """Splits runs of `run` bytes: first the lowest `width` bits of each byte, then the next."""
    runs = packed.reshape(len(packed), -1, 1, run)
    shifts = np.arange(0, 8, width, dtype=np.uint8).reshape(-1, 1)
    return (runs >> shifts & 2**width - 1).reshape(len(packed), -1)


def nibbles(packed, run):
    return slices(packed, run, 4)


def per_group(numbers):
    return np.repeat(np.float32(numbers), 256 // numbers.shape[1], axis=1)


def five_bits(packed):
    return np.float32(nibbles(packed[:, 4:], 16) + 16 * slices(packed[:, :4], 1, 1))


def q2_k(records):
    scales, offsets = per_group(records[:, :16] & 15), per_group(records[:, :16] >> 4)
    codes = np.float32(slices(records[:, 16:80], 32, 2))
    return half(records, 80) * scales * codes - half(records, 82) * offsets


def q3_k(records):
    scales = nibbles(records[:, 96:104], 8) + 16 * slices(records[:, 104:108], 4, 2)
    codes = slices(records[:, 32:96], 32, 2) + 4 * slices(records[:, :32], 32, 1)
    return half(records, 108) * (per_group(scales) - 32) * (np.float32(codes) - 4)


def with_six_bit_groups(records, codes):
    first, second, third = records[:, 4:8], records[:, 8:12], records[:, 12:16]
    scales = per_group(np.hstack([first & 63, (third & 15) + 16 * (first >> 6)]))
    offsets = per_group(np.hstack([second & 63, (third >> 4) + 16 * (second >> 6)]))
    return half(records, 0) * scales * np.float32(codes) - half(records, 2) * offsets


def q5_k(records):
    codes = nibbles(records[:, 48:], 32) + 16 * slices(records[:, 16:48], 32, 1)
    return with_six_bit_groups(records, codes)


def q6_k_fields(records):
    """Each weight's scale and code."""
    codes = nibbles(records[:, :128], 64) + 16 * slices(records[:, 128:192], 32, 2)
    return half(records, 208) * per_group(records[:, 192:208].view(np.int8)), codes


def q6_k(records):
    scales, codes = q6_k_fields(records)
    return scales * (np.float32(codes) - 32)


def iq4_xs(records):
    scales = nibbles(records[:, 4:8], 1) + 16 * slices(records[:, 2:4], 1, 2)
    return half(records, 0) * (per_group(scales) - 32) * NON_LINEAR[nibbles(records[:, 8:], 16)]


def tq1_0(records):
    def digits(packed, count):
        powers = np.uint8([1, 3, 9, 27, 81][:count]).reshape(-1, 1)
        return (np.uint16(packed[:, None] * powers) * 3 >> 8).reshape(len(packed), -1)

    runs = digits(records[:, :32], 5), digits(records[:, 32:48], 5), digits(records[:, 48:52], 4)
    return half(records, 52) * (np.float32(np.hstack(runs)) - 1)


# The bytes of a record, and its decoder.
TYPES = {
    "q1_0": (18, lambda r: half(r, 0) * (2 * np.float32(slices(r[:, 2:], 1, 1)) - 1)),
    "tq1_0": (54, tq1_0),
    "tq2_0": (66, lambda r: half(r, 64) * (np.float32(slices(r[:, :64], 32, 2)) - 1)),
    "q4_0": (18, lambda r: half(r, 0) * (np.float32(nibbles(r[:, 2:], 16)) - 8)),
    "q4_1": (20, lambda r: half(r, 0) * np.float32(nibbles(r[:, 4:], 16)) + half(r, 2)),
    "q5_0": (22, lambda r: half(r, 0) * (five_bits(r[:, 2:]) - 16)),
    "q5_1": (24, lambda r: half(r, 0) * five_bits(r[:, 4:]) + half(r, 2)),
    "q8_0": (34, lambda r: half(r, 0) * np.float32(r[:, 2:].view(np.int8))),
    "q2_k": (84, q2_k),
    "q3_k": (110, q3_k),
    "q4_k": (144, lambda r: with_six_bit_groups(r, nibbles(r[:, 16:], 32))),
    "q5_k": (176, q5_k),
    "q6_k": (210, q6_k),
    "iq4_nl": (18, lambda r: half(r, 0) * NON_LINEAR[nibbles(r[:, 2:], 16)]),
    "iq4_xs": (136, iq4_xs),
}


def decode_records(name, plane):
    size, decode = TYPES[name]
    return decode(plane.reshape(-1, size))
