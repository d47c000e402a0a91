"""Installs the build in a temporary folder, and uses it from there as a user would."""

import configparser
import json
import os
import re
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests/data/samples"
CMAKE = os.environ["CMAKE"]
needs_window = unittest.skipUnless(os.environ["QUANTSCOPE_WINDOW"] == "1", "a headless build")

# Plays a press of Tab after the words that follow the script's path.
PRESS_TAB = """
source /usr/share/bash-completion/bash_completion
source "$1"; shift
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*"; COMP_POINT=${#COMP_LINE}
read -ra how < <(complete -p "$1")
"${how[-2]}" "$1" "${@: -1}" "${@: -2:1}" 2>/dev/null
printf '%s\\n' "${COMPREPLY[@]}"
"""


class InstallTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cls.prefix = cls.folder / "any prefix"
        cls.share = cls.prefix / "share"
        os.environ["PATH"] = f"{cls.prefix}/bin:{os.environ['PATH']}"
        build = Path(os.environ["QUANTSCOPE_BUILD"])
        for component in ("programs", "library"):
            # The list of a real installation is what its owner uninstalls by.
            manifest = build / f"install_manifest_{component}.txt"
            if manifest.exists():
                cls.addClassCleanup(manifest.rename(manifest.with_suffix(".kept")).rename, manifest)
            cls.addClassCleanup(manifest.unlink, missing_ok=True)
            cls.output(CMAKE, "--install", build, "--prefix", cls.prefix, "--component", component)
        listed = cls.output("quantscope-cli", "--help").split("Commands:\n")[1].split("\n\n")[0]
        cls.commands = re.findall(r"^  (\S+)", listed, re.MULTILINE)

    @classmethod
    def output(cls, *command, **variables):
        done = subprocess.run(
            command,
            cwd=cls.folder,
            env=os.environ | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"{command}:\n{done.stdout}"
        return done.stdout

    def options_of(self, *command):
        listed = self.output(*command, "--help")
        return set(re.findall(r"^ +(?:-\w, ?)?(--[\w-]+)", listed, re.MULTILINE))

    def offered(self, *words):
        script = self.share / "bash-completion/completions" / words[0]
        return set(self.output("bash", "-c", PRESS_TAB, "bash", script, *words).split())

    def check_manual_page(self, *command):
        page = self.share / f"man/man1/{'-'.join(command)}.1.gz"
        shown = self.output("man", "--warnings", "-l", page, LC_ALL="C", MANWIDTH="200")
        self.assertNotIn("troff:", shown)
        listed = set(re.findall(r"^ {7}(?:-\w, )?(--[\w-]+)", shown, re.MULTILINE))
        self.assertEqual(listed, self.options_of(*command))
        words_of_help = set(re.findall(r"\w+", self.output(*command, "--help").lower()))
        lost = words_of_help - set(re.findall(r"\w+", shown.lower()))
        self.assertLessEqual(lost, {"usage", "positionals"})

    def test_another_program_uses_the_engine(self):
        example = ROOT / "tests/install/example"
        self.output(CMAKE, "-S", example, "-B", "build", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.output(CMAKE, "--build", "build")
        model = SAMPLES / "safetensors/transformer_f32.safetensors"
        printed = self.output(self.folder / "build/example", model)
        report = json.loads(self.output("quantscope-cli", "export", model, "-o", "a.h5", "--json"))
        self.assertEqual(printed, f"{report['total']['bits_per_weight']:.2f} bits per weight\n")
        self.assertEqual(
            (self.folder / "int4.h5").read_bytes(), (self.folder / "a.h5").read_bytes()
        )

    def test_the_manual_shows_that_example(self):
        source = (ROOT / "tests/install/example/main.cpp").read_text()
        manual = (self.share / "doc/quantscope/docs/installing.md").read_text()
        shown = re.search(r"```cpp\n(.*?)```", manual, re.DOTALL)[1]
        self.assertIn(textwrap.indent(shown, "  "), source)

    def test_manual_pages_hold_all_of_the_help(self):
        self.check_manual_page("quantscope-cli")
        for command in self.commands:
            with self.subTest(command):
                self.check_manual_page("quantscope-cli", command)

    def test_completion_offers_every_command_and_option(self):
        self.assertIn("analyze", self.commands)
        self.assertEqual(self.offered("quantscope-cli", ""), set(self.commands))
        for command in self.commands:
            offered = self.offered("quantscope-cli", command, "--")
            self.assertEqual(offered, self.options_of("quantscope-cli", command))

    def test_completion_offers_values_and_files(self):
        (self.folder / "Q4_K_mine.json").touch()
        for words, expected in {
            ("analyze", "--scheme", "kbit"): {"kbit2", "kbit3", "kbit4", "kbit5"},
            ("export", "--recipe", "Q4_K"): {"Q4_K_M", "Q4_K_S", "Q4_K_mine.json"},
            ("export", "--format", "gg"): {"gguf"},
            ("export", "-o", "Q4"): {"Q4_K_mine.json"},
            ("export", "--force", "Q4"): {"Q4_K_mine.json"},
            ("export", "--threads", ""): set(),
            ("info", "Q4"): {"Q4_K_mine.json"},
            ("nonsense", ""): set(),
        }.items():
            self.assertEqual(self.offered("quantscope-cli", *words), expected, words)

    @needs_window
    def test_the_window_has_a_manual_page_and_completion(self):
        self.check_manual_page("quantscope")
        self.assertEqual(self.offered("quantscope", "--"), self.options_of("quantscope"))

    @needs_window
    def test_the_desktop_entry_takes_every_kind_of_model(self):
        path = self.share / "applications/quantscope.desktop"
        self.assertEqual(self.output("desktop-file-validate", path), "")
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(path)
        entry = parser["Desktop Entry"]
        self.assertTrue((self.share / f"icons/hicolor/scalable/apps/{entry['Icon']}.svg").exists())

        self.output("update-mime-database", self.share / "mime", PKGSYSTEM_ENABLE_FSYNC="0")
        taken = set()
        for database in (self.share, Path("/usr/share")):
            globs = re.findall(
                r"^\d+:(.*):\*(\.\w+)$", (database / "mime/globs2").read_text(), re.M
            )
            taken |= {suffix for kind, suffix in globs if kind in entry["MimeType"].split(";")}
        samples = json.loads((SAMPLES / "expected.json").read_text(encoding="utf-8"))
        suffixes = {Path(name).suffix for name, facts in samples.items() if "tensors" in facts}
        # These say too little about a file.
        self.assertLessEqual(suffixes - taken, {"", ".bin", ".json"})
        self.assertIn(".gguf", suffixes)

    @needs_window
    def test_appstream_data_is_valid_and_has_this_release(self):
        path = self.share / "metainfo/org.quantscope.Quantscope.metainfo.xml"
        self.output("appstreamcli", "validate", "--no-net", path)
        version = ElementTree.parse(path).find("releases/release").get("version")
        self.assertEqual(self.output("quantscope", "--version"), f"quantscope {version}\n")


if __name__ == "__main__":
    unittest.main()
