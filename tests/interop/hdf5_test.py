"""Opens HDF5 files of every kind that h5py writes, and the archives built around Keras models."""

import io
import json
import unittest
import zipfile

import h5py
import numpy as np
from inputs import DATA, InputTest, by_name

KERAS = DATA / "samples/keras/model.keras"


class Hdf5Test(InputTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "model.h5"

    def test_layouts_and_filters(self):
        # Larger than one read, so that reads start and end in the middle of rows and chunks.
        large, small = self.normal(7, 11, 53, 131), self.normal(5, 9)
        partial = np.full((6, 8), 2.5, np.float32)
        partial[:2, :4] = 1
        with h5py.File(self.path, "w", userblock_size=512) as file:
            file["plain"] = small
            file.create_dataset("gzip", data=large, chunks=(3, 4, 16, 50), compression="gzip")
            file.create_dataset("swapped", data=large.astype(">f8"), chunks=True, shuffle=True)
            file.create_dataset("unwritten", (3, 4), "f4")
            file.create_dataset("partial", (6, 8), "f4", chunks=(2, 4), fillvalue=2.5)[:2, :4] = 1
            compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            compact.set_layout(h5py.h5d.COMPACT)
            file.create_dataset("compact", data=small, dcpl=compact)
            file["flags"] = np.array([True, False])
        expected = {"plain": small, "gzip": large, "swapped": large, "compact": small}
        expected |= {"unwritten": np.zeros((3, 4)), "partial": partial}
        self.assert_values(self.path, expected | {"flags": np.array([True, False])})

    def test_other_types_are_carried_along(self):
        records = np.array([(1, 2.0)], [("a", "i2"), ("b", "f4")])
        with h5py.File(self.path, "w") as file:
            file["words"] = ["ab", "", "ç"]
            file["fixed"] = np.array([b"xy", b"z"])
            file["records"] = records
            file["mixed"] = np.array([("a", 1)], [("s", h5py.string_dtype()), ("n", "i4")])
        listed = by_name("info", self.path)
        self.assertEqual(listed["words"]["dtype"], "string")
        self.assertIn("left out", listed["mixed"]["note"])
        expected = {"words": "ab\0\0ç\0".encode(), "fixed": b"xyz\0", "mixed": b""}
        expected["records"] = records.tobytes()
        self.assert_values(self.path, {k: np.frombuffer(v, "u1") for k, v in expected.items()})

    def test_links_are_not_followed(self):
        with h5py.File(self.folder / "other.h5", "w") as other:
            other["w"] = self.normal(4)
        with h5py.File(self.path, "w") as file:
            file["a/b/w"] = self.normal(4)
            file["a/b/up"] = file["a"]
            file["a/root"] = file["/"]
            file["loop"] = h5py.SoftLink("/loop")
            file["outside"] = h5py.ExternalLink("other.h5", "/w")
        listed = by_name("info", self.path)
        self.assertEqual(sorted(listed), ["a/b/w", "outside"])
        self.assertEqual(listed["outside"]["bytes"], 0)
        self.assertIn("not followed", listed["outside"]["note"])

    def test_refusals(self):
        def external(file):
            file.create_dataset("w", (4,), "f4", external=[(str(self.folder / "raw"), 0, 16)])

        def virtual(file):
            layout = h5py.VirtualLayout((4,), "f4")
            layout[:] = h5py.VirtualSource("other.h5", "w", (4,))
            file.create_virtual_dataset("w", layout)

        def unknown_filter(file):
            file.create_dataset("w", (4,), "f4", compression=300, allow_unknown_filter=True)

        for fill, cause in (
            (external, "lies in other files"),
            (virtual, "lies in other files"),
            (unknown_filter, "needs the HDF5 filter"),
            (lambda file: file.create_group("g/" * 65), "nested more than 64"),
            (lambda file: file.create_dataset("w", (2**40,), "f4"), "beyond the limit"),
            (lambda file: file.create_dataset("w", (2**28,), "f4", chunks=(2**28,)), "chunks"),
        ):
            with h5py.File(self.path, "w") as file:
                fill(file)
            self.assert_refused(self.path, cause)

    def test_a_string_that_overruns_its_heap(self):
        with h5py.File(self.path, "w") as file:
            file.attrs["backend"] = "torch"
        data = bytearray(self.path.read_bytes())
        length = data.index(b"GCOL") + 24
        for wrong in (2**20, 2**31, 2**40):
            data[length : length + 8] = wrong.to_bytes(8, "little")
            self.path.write_bytes(data)
            self.assert_refused(self.path, "is damaged")

    def test_keras_shards(self):
        weights = {f"layers/dense/vars/{i}": self.normal(4, 2) for i in range(2)}
        shards = [f"model_{i:05}.weights.h5" for i in range(2)]
        for shard, (name, values) in zip(shards, weights.items(), strict=True):
            with h5py.File(self.folder / shard, "w") as file:
                file[name] = values
        index = {"weight_map": {"/layers/dense/vars": shards}}
        (self.folder / "model.weights.json").write_text(json.dumps(index))
        self.assert_values(self.folder, weights)

    def test_a_compressed_keras_archive(self):
        path = self.folder / "deflated.keras"
        with zipfile.ZipFile(KERAS) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
            for name in old.namelist():
                new.writestr(name, old.read(name))
        self.assert_values(path, self.decoded(KERAS))


def keras_sample():
    """The sample's JSON, and its weights in the model's order under the names that we give."""
    recurrent = ("kernel", "recurrent_kernel", "bias")
    layers = {
        "conv2d": ("kernel", "bias"),
        "batch_normalization": ("gamma", "beta", "moving_mean", "moving_variance"),
        "conv1d": ("kernel", "bias"),
        "gru": recurrent,
        "layer_normalization": ("gamma", "beta"),
        "dense": ("kernel", "bias"),
    }
    weights = {}
    with zipfile.ZipFile(KERAS) as archive:
        file = h5py.File(io.BytesIO(archive.read("model.weights.h5")))
        for layer, parts in layers.items():
            group = file[f"layers/{layer}/cell/vars" if layer == "gru" else f"layers/{layer}/vars"]
            weights |= {f"{layer}_2/{part}": group[str(i)][...] for i, part in enumerate(parts)}
        return json.loads(archive.read("config.json")), weights


def uniquant(weights, bits, pack):
    """The records of one tensor, and what they decode to."""
    if weights.shape[-1] < pack:
        return weights.astype(">f4").tobytes(), weights
    half, records, values = 2 ** (bits - 1), b"", []
    for row in weights.reshape(-1, weights.shape[-1]):
        for block in np.split(row, range(pack, len(row), pack)):
            scale = np.abs(block).max() / np.float32(half - 1)
            levels = np.rint(block / scale) if scale else block
            codes = (levels + half).astype(np.uint8)
            if bits == 4:
                codes = np.append(codes, np.full(len(codes) % 2, half, np.uint8))
                codes = codes[::2] << 4 | codes[1::2]
            records += np.array(scale, ">f4").tobytes() + codes.tobytes()
            values.append(levels * scale)
    return records, np.concatenate(values).reshape(weights.shape)


class UniqTest(InputTest):
    def archive(self, model, data, bits=4, pack=32, source="tf"):
        path = self.folder / "model.uniq"
        settings = {"pack_size": str(pack), "quant_size": str(bits), "source": source}
        with zipfile.ZipFile(path, "w") as archive:
            if model:
                archive.writestr("model.json", json.dumps(model))
            archive.writestr("quant.json", json.dumps(settings))
            archive.writestr("quant.bin", data)
        return path

    def test_all_six_classes(self):
        model, weights = keras_sample()
        for bits, pack in ((4, 32), (8, 32), (4, 8), (8, 10), (4, 6), (4, 2), (4, 64)):
            coded = {name: uniquant(values, bits, pack) for name, values in weights.items()}
            path = self.archive(model, b"".join(data for data, _ in coded.values()), bits, pack)
            with self.subTest(bits=bits, pack=pack):
                self.assert_values(path, {name: values for name, (_, values) in coded.items()})
                listed = by_name("info", path)
                for name, (data, _) in coded.items():
                    self.assertEqual(listed[name]["bytes"], len(data))
                    self.assertEqual("scheme" in listed[name], weights[name].shape[-1] >= pack)
                self.assertEqual(listed["gru_2/recurrent_kernel"]["label"]["class"], "GRU")

    def test_options_and_nested_models(self):
        def layer(kind, name, shape, **config):
            entry = {"class_name": kind, "config": {"name": name, **config}}
            return entry | {"build_config": {"input_shape": [None, *shape]}}

        first = {"data_format": "channels_first", "groups": 2}
        inner = [
            layer("Dense", "a", [7, 5], units=3, use_bias=False),
            layer("GRU", "b", [7, 3], units=2, reset_after=False),
        ]
        layers = [
            layer("Conv1D", "a", [4, 9], filters=6, kernel_size=[3], **first),
            layer("BatchNormalization", "c", [6, 7], axis=1, scale=False),
            {"class_name": "Sequential", "config": {"layers": inner}},
        ]
        shapes = {"a/kernel": (3, 2, 6), "a/bias": (6,), "c/beta": (6,), "c/moving_mean": (6,)}
        shapes |= {"c/moving_variance": (6,), "a~2/kernel": (5, 3), "b/kernel": (3, 6)}
        shapes |= {"b/recurrent_kernel": (2, 6), "b/bias": (6,)}
        weights = {name: self.normal(*shape) for name, shape in shapes.items()}
        data = b"".join(values.astype(">f4").tobytes() for values in weights.values())
        self.assert_values(self.archive({"config": {"layers": layers}}, data), weights)

    def test_refusals(self):
        model, weights = keras_sample()
        data = b"".join(uniquant(values, 4, 32)[0] for values in weights.values())
        self.assert_refused(self.archive(None, b"\x80\x04.", source="xgb"), "Python pickle")
        self.assert_refused(self.archive(None, data), "lacks model.json")
        self.assert_refused(self.archive(model, data[:-1]), "truncated within 'dense_2/bias'")
        self.assert_refused(self.archive(model, data, bits=3), "4 or 8")
        self.assert_refused(self.archive(model, data, pack=0), "even number")
        model["config"]["layers"].append({"class_name": "PReLU", "config": {}})
        self.assert_refused(self.archive(model, data + bytes(20)), "PReLU")
        del model["config"]["layers"][1]["build_config"]
        self.assert_refused(self.archive(model, data), "shape of 'conv2d_2/kernel'")


if __name__ == "__main__":
    unittest.main()
