"""`--download` against a mock of the Hub on loopback."""

import fcntl
import json
import os
import random
import shutil
import signal
import struct
import subprocess
import time
import unittest

from mock_hub import NAME, MockHub, hash_of
from runner_test import HERE, PYTHON, Case

WEIGHTS = "model.safetensors"
GGUF = (HERE.parent / "data/samples/gguf/f16.gguf").read_bytes()

FIND_OFFLINE = """
import sys, huggingface_hub as hub
print(hub.snapshot_download(sys.argv[1]))
print(hub.hf_hub_download(sys.argv[1], "model.safetensors"))
cache = hub.scan_cache_dir()
print([(repo.repo_id, repo.nb_files, list(repo.refs)) for repo in cache.repos], cache.warnings)
"""


def safetensors(tensor, size=200_000):
    header = json.dumps({tensor: {"dtype": "U8", "shape": [size], "data_offsets": [0, size]}})
    return struct.pack("<Q", len(header)) + header.encode() + random.Random(tensor).randbytes(size)


def status(code, **headers):
    return lambda request, _: request.answer(code, b"No.", **headers)


def redirect(location):
    return lambda request, _: request.redirect(location)


def cut(most):
    return lambda request, data: request.send(data, most)


def body(data):
    return lambda request, _: request.answer(200, data)


class HubCase(Case):
    def setUp(self):
        super().setUp()
        self.hub = MockHub({WEIGHTS: safetensors("w"), "config.json": b"{}"})
        self.addCleanup(self.hub.close)
        self.home = self.folder / "home"
        self.repository = self.home / "hub/models--some-org--Tiny"
        # None of the user's tokens, proxies or caches.
        kept = ("PATH", "LD_LIBRARY_PATH", "ASAN_OPTIONS", "LSAN_OPTIONS", "UBSAN_OPTIONS")
        self.environment = {name: os.environ[name] for name in kept if name in os.environ}
        self.environment |= {"HF_HOME": str(self.home), "HF_ENDPOINT": self.hub.endpoint}

    def download(self, name=NAME):
        """The files that the snapshot has afterwards, all of which must be right."""
        self.cli("info", name, "--download")
        snapshot = self.repository / "snapshots" / self.hub.commit
        files = {str(file.relative_to(snapshot)) for file in snapshot.rglob("*") if file.is_file()}
        for file in files:
            self.assertEqual((snapshot / file).read_bytes(), self.hub.files[file], file)
        return files

    def failure(self, name=NAME):
        message = self.refusal("info", name, "--download")
        self.assertFalse((self.repository / "snapshots").exists())
        return message

    def ranges(self):
        return [headers["Range"] for url, headers in self.hub.requests if "/signed/" in url]

    def part(self):
        return self.repository / "blobs" / f"{hash_of(WEIGHTS, self.hub.files[WEIGHTS])}.incomplete"


class Consent(HubCase):
    def test_nothing_is_asked_without_the_flag(self):
        self.assertIn("download it with --download", self.refusal("info", NAME))
        self.assertEqual(self.hub.requests, [])

    def test_what_is_no_name_is_not_sent(self):
        (self.folder / "models").mkdir()
        for path in ("typo", "models/typo", "some/typo.gguf", "./a/b", "../a/b", "/a/b", "a/b?c"):
            self.assertIn("no such file", self.failure(path))
        self.assertIn("not the name of a model", self.failure("some--org/Tiny"))
        self.assertEqual(self.hub.requests, [])

    def test_the_size_is_told_and_a_cached_model_needs_no_request(self):
        message = self.start("info", NAME, "--download").communicate()[1]
        self.assertIn(f"downloading {NAME} to {self.home}/hub: 2 files, 195 KiB\n", message)
        self.hub.requests.clear()
        self.download()
        self.cli("info", NAME.upper())
        self.assertEqual(self.hub.requests, [])

    def test_offline_is_respected(self):
        self.environment["HF_HUB_OFFLINE"] = "True"
        self.assertIn("while HF_HUB_OFFLINE is set", self.failure())
        self.assertEqual(self.hub.requests, [])
        self.environment["HF_HUB_OFFLINE"] = "0"
        self.download()

    def test_compare_downloads_both_models(self):
        self.hub.files = {"a.gguf": GGUF, "b.gguf": GGUF}
        self.cli("compare", f"{NAME}/a.gguf", f"{NAME}/b.gguf", "--download")
        self.assertEqual(len(self.ranges()), 1)  # They are one blob.

    @unittest.skipUnless(PYTHON, "QUANTSCOPE_PYTHON is not set, as ./run test sets it")
    def test_huggingface_hub_finds_it_offline(self):
        self.download()
        offline = self.environment | {"HF_HUB_OFFLINE": "1"}
        found = subprocess.check_output([PYTHON, "-c", FIND_OFFLINE, NAME], env=offline, text=True)
        snapshot = self.repository / "snapshots" / self.hub.commit
        expected = [str(snapshot), str(snapshot / WEIGHTS), f"[('{NAME}', 2, ['main'])] []"]
        self.assertEqual(found.splitlines(), expected)


class Choice(HubCase):
    def offer(self, needed, others=()):
        self.hub.files = needed | dict.fromkeys(others, b"not needed")

    def test_one_set_of_weights_comes_with_its_companions(self):
        needed = self.hub.files | {"mtp.safetensors": safetensors("head", 8), "merges.txt": b""}
        needed |= {"LICENSE": b"Free.", "modules.json": b"[]", "1_Pooling/config.json": b"{ }"}
        needed["README.md"] = b"---\nlicense: mit\n---"
        others = ["pytorch_model.bin", "consolidated.safetensors", "onnx/model.onnx", "NOTES.md"]
        self.offer(needed, [*others, "train.py", "trainer_state.json", "onnx/config.json"])
        self.assertEqual(self.download(), set(needed))

    def test_an_index_names_its_shards_and_a_config_its_code(self):
        shards = {"a": "one #1 100%.safetensors", "b": "two.safetensors"}
        needed = {file: safetensors(tensor, 8) for tensor, file in shards.items()}
        needed[f"{WEIGHTS}.index.json"] = json.dumps({"weight_map": shards}).encode()
        needed |= {"config.json": b'{"auto_map": {}}', "modeling.py": b"pass"}
        self.offer(needed, ["old-00001-of-00001.safetensors"])
        self.assertEqual(self.download(), set(needed))
        (self.repository / "snapshots" / self.hub.commit / shards["b"]).resolve().unlink()
        self.assertEqual(self.download(), set(needed))

    def test_a_pipeline_comes_with_one_variant_of_each_part(self):
        needed = {"model_index.json": b'{"unet": ["a", "b"], "scheduler": ["a", "c"]}'}
        needed |= {"unet/diffusion_pytorch_model.safetensors": safetensors("w", 8)}
        needed |= {"unet/config.json": b"{}", "scheduler/scheduler_config.json": b"{ }"}
        others = ["unet/diffusion_pytorch_model.fp16.safetensors", "old/model.bin", "whole.ckpt"]
        self.offer(needed, others)
        self.assertEqual(self.download(), set(needed))

    def test_one_of_several_models_must_be_named_and_outlasts_a_new_revision(self):
        self.offer({"q4.gguf": GGUF, "big/q8.gguf": GGUF + b"\0"}, ["q5.gguf", "config.json"])
        self.assertIn(f"name one, as {NAME}/NAME: q4.gguf, q5.gguf", self.failure())
        self.assertIn("has no file or folder 'q6.gguf'", self.failure(f"{NAME}/q6.gguf"))
        self.assertEqual(self.download(f"{NAME}/q4.gguf"), {"q4.gguf"})
        self.hub.commit = "d1" * 20
        self.assertEqual(self.download(f"{NAME}/big"), {"q4.gguf", "big/q8.gguf"})

    def test_missing_weights_are_found_out_first(self):
        self.offer({}, ["config.json"])
        self.assertIn("holds no model", self.failure())
        self.offer({}, ["model-00001-of-00002.safetensors"])
        self.assertIn("lacks 'model-00002-of-00002.safetensors'", self.failure())
        self.assertFalse(self.home.exists())


class Tokens(HubCase):
    def tokens(self):
        return {(url.split("/")[0], sent["Authorization"]) for url, sent in self.hub.requests}

    def test_only_the_hubs_own_host_and_port_get_it(self):
        self.environment["HF_TOKEN"] = "secret"
        hub, storage = (url.split("//")[1] for url in (self.hub.endpoint, self.hub.storage))
        alias = hub.replace("127.0.0.1", "localhost")
        config = f"/{self.hub.commit}/config.json"
        places = ["/moved", f"http://{alias}", f"http://{storage}", f"http://{hub}"]
        self.hub.faults["config.json"] = [redirect(place + config) for place in places]
        self.download()
        self.assertEqual(self.tokens(), {(hub, "Bearer secret"), (alias, None), (storage, None)})

    def test_its_file_is_read_however_it_was_saved(self):
        self.home.mkdir()
        self.hub.files = {}
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            (self.home / "token").write_text("secret\r\n", encoding)
            self.failure()
        self.assertEqual({token for _, token in self.tokens()}, {"Bearer secret"})
        (self.home / "token").write_text("secret\r\nHost: other")
        self.assertIn("token: does not hold a token", message := self.failure())
        self.assertNotIn("secret", message)

    def test_tls_is_checked_and_kept(self):
        pem = self.folder / "mock.pem"
        make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext"
        words = [*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem]
        subprocess.run(words, check=True, capture_output=True)
        self.environment["HF_ENDPOINT"] = self.hub.serve(pem)
        self.assertIn("certificate", self.failure())
        self.assertEqual(self.hub.requests, [])
        self.environment["SSL_CERT_FILE"] = str(pem)
        self.assertIn("an address that is not HTTPS", self.failure())
        self.hub.storage = self.hub.serve(pem)
        self.download()


class Failures(HubCase):
    def test_refusals_say_what_to_do(self):
        self.assertIn("answers 404, not found; check the name", self.failure("some-org/Other"))
        self.hub.faults["listing"] = [status(401), status(429, Retry_After=3600)]
        self.assertRegex(self.failure(), "answers 401.* needs a token, in HF_TOKEN")
        self.assertIn("too many requests; try again in 3,600 seconds", self.failure())
        self.environment["HF_TOKEN"] = "secret"
        self.hub.faults["config.json"] = [status(403)]
        self.assertRegex(self.failure(), f"{NAME}/config.json: .* 403.* its terms accepted")

    def test_a_busy_server_is_given_its_time(self):
        self.hub.faults = {"listing": [status(429, Retry_After=2)], WEIGHTS: [status(503)]}
        start = time.monotonic()
        self.download()
        self.assertGreater(time.monotonic() - start, 2.5)

    def test_a_server_that_stays_busy_is_given_up(self):
        self.hub.faults["listing"] = [status(429)] * 9
        self.assertIn("too many requests; try again later", self.failure())
        self.assertEqual(len(self.hub.requests), 5)

    def test_redirects_end_and_stay_with_http(self):
        again = f"/{self.hub.commit}/config.json"
        self.hub.faults["config.json"] = [redirect(again)] * 11
        self.assertIn("redirected more than 10 times", self.failure())
        (self.folder / "local").write_text("{}")
        self.hub.faults["config.json"] = [redirect((self.folder / "local").as_uri())]
        self.assertIn("an address that is not HTTPS", self.failure())

    def test_a_cut_connection_goes_on_where_it_was(self):
        whole = body(self.hub.files[WEIGHTS])  # As from a server that knows no ranges.
        self.hub.faults = {"listing": [cut(20)], WEIGHTS: [cut(1000)] * 5 + [whole]}
        self.download()
        self.assertEqual(self.ranges(), [None, *(f"bytes={n}000-" for n in range(1, 6))])

    def test_ctrl_c_stops_a_silent_server_and_the_next_run_resumes(self):
        self.hub.faults[WEIGHTS] = [lambda request, data: request.stall(data, 150_000)]
        process = self.start("info", NAME, "--download")
        while process.poll() is None and not (self.part().exists() and self.part().stat().st_size):
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        self.assertIn("stopped", process.communicate(timeout=20)[1])
        self.assertIn("not in the Hugging Face cache", self.refusal("info", NAME))
        kept = self.part().stat().st_size
        self.download()
        self.assertEqual(self.ranges(), [None, f"bytes={kept}-"])

    def test_a_wrong_part_is_fetched_afresh(self):
        for size, ranges in {9: ["bytes=9-", None], 300_000: [None]}.items():
            self.part().parent.mkdir(parents=True)
            self.part().write_bytes(bytes(size))
            self.hub.requests.clear()
            self.download()
            self.assertEqual(self.ranges(), ranges)
            shutil.rmtree(self.home)

    def test_wrong_bytes_never_become_a_blob(self):
        weights = self.hub.files[WEIGHTS]
        for file, data, cause in [
            ("config.json", b"[]", "does not have the hash"),
            (WEIGHTS, weights[::-1], "does not have the hash"),
            (WEIGHTS, weights + b"more", "is longer than the Hub lists it"),
        ]:
            self.hub.faults[file] = [body(data)]
            self.assertIn(f"{NAME}/{file}: {cause}", self.failure())
            blob = self.repository / "blobs" / hash_of(file, self.hub.files[file])
            self.assertFalse(blob.exists())

    def test_it_waits_for_another_download_of_the_same_file(self):
        lock = self.home / "hub/.locks" / self.repository.name / f"{self.part().stem}.lock"
        lock.parent.mkdir(parents=True)
        with lock.open("w") as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            process = self.start("info", NAME, "--download")
            self.assertIn("downloading", process.stderr.readline())
            self.assertRaises(subprocess.TimeoutExpired, process.wait, 0.5)
            self.part().parent.mkdir(parents=True, exist_ok=True)
            self.part().with_suffix("").write_bytes(self.hub.files[WEIGHTS])
        process.communicate()
        self.assertEqual((process.returncode, self.ranges()), (0, []))


class Listings(HubCase):
    def refused(self, listing):
        data = listing if isinstance(listing, bytes) else json.dumps(listing).encode()
        self.hub.faults["listing"] = [body(data)]
        message = self.failure()
        self.assertEqual(list(self.folder.iterdir()), [])
        return message

    def with_file(self, **fields):
        listing = self.hub.listing()
        listing["siblings"][0] |= fields
        return listing

    def test_names_and_hashes_cannot_lead_out_of_the_cache(self):
        outside = str(self.folder / WEIGHTS)
        for name in (outside, f"../{WEIGHTS}", "a/../../b", "a//b", ".", "", "a\0", "a" * 1025):
            self.assertIn("cannot lie in the cache", self.refused(self.with_file(rfilename=name)))
        for listing in (
            self.hub.listing() | {"sha": "../" * 13 + "a"},
            self.with_file(lfs={"sha256": "../" * 21 + "a", "size": 1}),
            self.with_file(lfs=None, blobId=outside),
        ):
            self.assertIn("which is no hash", self.refused(listing))
        self.hub.files = {f"{WEIGHTS}.index.json": b'{"weight_map": {"a": "../../b"}}'}
        self.assertIn("lacks '../../b'", self.refused(self.hub.listing()))

    def test_limits_and_damage(self):
        for listing, cause in [
            (b"<html>", "its listing"),
            (b" " * (2**26 + 1), "longer than the limit of 64.0 MiB"),
            (self.hub.listing() | {"siblings": [0] * 100_001}, "limit of 100,000 files"),
            (self.with_file(lfs={"sha256": "a" * 64, "size": -1}), "'size'"),
            (self.with_file(lfs={"sha256": "a" * 64, "size": 2**44 + 1}), "limit of 16.0 TiB"),
            (self.with_file(lfs={"sha256": "*" * 64, "size": 1}), "is gated"),
        ]:
            self.assertIn(cause, self.refused(listing))

    def test_a_mirror_may_give_the_hashes_only_in_the_tree(self):
        names = self.hub.listing() | {"siblings": [{"rfilename": name} for name in self.hub.files]}
        folder, weights, config = self.hub.tree()
        for tree, cause in [
            ({}, "its tree is no list"),
            ([folder, weights], "gives no hash for 'config.json'"),
            ([weights, config | {"oid": "../" * 13 + "a"}], "which is no hash"),
        ]:
            self.hub.faults["tree"] = [body(json.dumps(tree).encode())]
            self.assertIn(cause, self.refused(names))
        self.hub.faults["listing"] = [body(json.dumps(names).encode())]
        self.assertEqual(self.download(), set(self.hub.files))

    def test_the_free_space_is_checked_first(self):
        names = [f"model-{number:05}-of-00900.safetensors" for number in range(1, 901)]
        files = [
            {"rfilename": name, "size": 2**44, "blobId": hash_of(".txt", name.encode())}
            for name in names
        ]
        message = self.refused(self.hub.listing() | {"siblings": files})
        self.assertRegex(message, f"needs .*iB, but only .* are free in {self.home}/hub")


if __name__ == "__main__":
    unittest.main()
