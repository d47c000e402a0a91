"""Checks the stored grids of ggml's lattice types, which the C++ tests hold ours to."""

import hashlib
import unittest

from container import golden_outputs
from lattice_records import LATTICES, decode_lattice_records

# How the SHA-256 of each grid's signed bytes begins.
DIGESTS = {
    "iq1_s": "07540ffc1aeaf6ad",
    "iq1_m": "07540ffc1aeaf6ad",
    "iq2_xxs": "05826b5d3e472a3a",
    "iq2_xs": "06e47aaca60b4dc1",
    "iq2_s": "e1aa1473412b0552",
    "iq3_xxs": "46e35f5a997efdee",
    "iq3_s": "bd1af4945a1717c6",
}


class LatticeTest(unittest.TestCase):
    def test_the_grids_have_their_digests(self):
        grids = {name: golden_outputs()[f"{name}.grid"].tobytes() for name in LATTICES}
        digests = {name: hashlib.sha256(grid).hexdigest()[:16] for name, grid in grids.items()}
        self.assertEqual(digests, DIGESTS)

    def test_numpy_decodes_random_records_as_libggml_does(self):
        golden = golden_outputs()
        for name in LATTICES:
            with self.subTest(name):
                packed, grid = golden[f"{name}.random.packed"], golden[f"{name}.grid"]
                values = decode_lattice_records(name, packed, grid)
                self.assertEqual(values.tobytes(), golden[f"{name}.random.decoded"].tobytes())


if __name__ == "__main__":
    unittest.main()
