"""Decodes the records of ggml's lattice types with NumPy. Functions take one record to a line."""

import numpy as np
from ggml_records import half, per_group, slices

GROUPS = np.arange(4)


def words(packed, dtype):
    return packed.copy().view(dtype).astype(np.int64)


def fields(numbers, width):
    """The four lowest fields of each number, one after the other."""
    return (numbers[..., None] >> width * GROUPS & 2**width - 1).reshape(len(numbers), -1)


def signs_of(packed):
    return 1 - 2 * np.float32(slices(packed.astype(np.uint8), 1, 1))


def even_signs_of(sevens):
    parity = np.unpackbits(sevens.astype(np.uint8)[..., None], axis=-1).sum(axis=-1) % 2
    return signs_of(sevens + 128 * parity.astype(np.int64))


def scaled(d, sub_scales, grid, rows, shifts=0):
    levels = np.float32(grid[rows]).reshape(len(rows), -1) + shifts
    return d * per_group(2 * sub_scales + 1) * levels


def high_rows(low, high):
    return low + 256 * high.astype(np.int64)


def iq1_s(records, grid):
    spans = words(records[:, 34:], "<u2")
    rows = high_rows(records[:, 2:34], fields(spans, 3))
    return scaled(
        half(records, 0), spans >> 12 & 7, grid, rows, per_group(0.125 - (spans >> 15) / 4)
    )


def iq1_m(records, grid):
    groups, scales = slices(records[:, 32:48], 1, 4), words(records[:, 48:], "<u2")
    d = (scales >> 12 << 4 * GROUPS).sum(axis=1, keepdims=True).astype("<u2").view("<f2")
    rows = high_rows(records[:, :32], groups & 7)
    return scaled(
        np.float32(d), fields(scales, 3), grid, rows, per_group(0.125 - (groups >> 3) / 4)
    )


def iq2_xxs(records, grid):
    pairs = words(records[:, 2:], "<u4")
    rows, rest = fields(pairs[:, ::2], 8), pairs[:, 1::2]
    return scaled(half(records, 0) / 8, rest >> 28, grid, rows) * even_signs_of(fields(rest, 7))


def iq2_xs(records, grid):
    groups, sub_scales = words(records[:, 2:66], "<u2"), slices(records[:, 66:], 1, 4)
    return scaled(half(records, 0) / 8, sub_scales, grid, groups & 511) * even_signs_of(groups >> 9)


def iq2_s(records, grid):
    rows = high_rows(records[:, 2:34], slices(records[:, 66:74], 1, 2))
    sub_scales = slices(records[:, 74:], 1, 4)
    return scaled(half(records, 0) / 8, sub_scales, grid, rows) * signs_of(records[:, 34:66])


def iq3_xxs(records, grid):
    rows, rest = records[:, 2:66], words(records[:, 66:], "<u4")
    return scaled(half(records, 0) / 4, rest >> 28, grid, rows) * even_signs_of(fields(rest, 7))


def iq3_s(records, grid):
    rows = high_rows(records[:, 2:66], slices(records[:, 66:74], 1, 1))
    sub_scales = slices(records[:, 106:], 1, 4)
    return scaled(half(records, 0), sub_scales, grid, rows) * signs_of(records[:, 74:106])


# The bytes of a record, and its decoder.
LATTICES = {
    "iq1_s": (50, iq1_s),
    "iq1_m": (56, iq1_m),
    "iq2_xxs": (66, iq2_xxs),
    "iq2_xs": (74, iq2_xs),
    "iq2_s": (82, iq2_s),
    "iq3_xxs": (98, iq3_xxs),
    "iq3_s": (110, iq3_s),
}


def decode_lattice_records(name, plane, grid):
    size, decode = LATTICES[name]
    return decode(plane.reshape(-1, size), grid)
