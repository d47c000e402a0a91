"""What every check works with: the command line, the real models, and a table for its results."""

import fcntl
import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
HOME = ROOT / "build-interop"
CLI = Path(os.environ.get("QUANTSCOPE_CLI", ROOT / "build/bin/quantscope-cli"))
PEERS = Path(os.environ.get("QUANTSCOPE_PEERS", HOME))
MODELS = os.environ.get("QUANTSCOPE_MODELS")  # Folders named as "gpt2", in place of the cache.

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "openai-community/gpt2"
DISTILGPT2 = "distilbert/distilgpt2"
T5 = "google-t5/t5-small"


def execute(*command):
    """Runs a program to its end. A failure raises with the end of what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(
        words, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode != 0:
        output = (done.stdout + done.stderr)[-3000:]
        raise RuntimeError(f"{shlex.join(words)} ended with status {done.returncode}:\n{output}")
    return done


@dataclass
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[list[str], bool | None]] = field(default_factory=list)

    def add(self, *cells, passed):
        """`passed` is None for a row that only informs."""
        assert len(cells) == len(self.columns), cells
        self.rows.append(([str(cell) for cell in cells], None if passed is None else bool(passed)))

    @property
    def passed(self):
        return bool(self.rows) and all(passed is not False for _, passed in self.rows)

    def markdown(self):
        def line(cells):
            return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"

        verdicts = {True: "pass", False: "**FAIL**", None: ""}
        head = line([*self.columns, "Result"]) + "|---" * (len(self.columns) + 1) + "|\n"
        body = "".join(line([*cells, verdicts[passed]]) for cells, passed in self.rows)
        return f"### {self.title}\n\n{head}{body}"


@dataclass
class Bench:
    scratch: Path  # Empty at the start of a check, and removed after it.
    threads: int
    quick: bool = False  # Whether a long check tries only a few of its cases.
    models: Sequence[str] = ()  # Parts of the names of the only models to try.
    cases: Sequence[str] = ()  # Likewise of cases.
    store: Path | None = None  # Where `keep` puts what later runs may use.

    def chosen(self, repositories):
        """Those that --models names. Without it, --quick leaves the first."""
        if self.models:
            return [name for name in repositories if any(part in name for part in self.models)]
        return list(repositories)[: 1 if self.quick else None]

    def wants(self, case):
        return not self.cases or any(part in case for part in self.cases)

    def kept(self, name):
        """Where `keep` has or would put a file."""
        return (self.store or self.scratch / "kept") / ("quick" if self.quick else "") / name

    def keep(self, name, make):
        """A file that make(path) writes once. Another run that needs it meanwhile waits."""
        path = self.kept(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_name(f".{path.name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                unfinished = path.with_name(f"unfinished-{path.name}")
                make(unfinished)
                unfinished.replace(path)
        return path

    def keep_figures(self, name, measure):
        """Likewise for what measure() returns, as JSON."""
        path = self.keep(name, lambda path: path.write_text(json.dumps(measure())))
        return json.loads(path.read_text())

    def cli(self, command, *arguments):
        """Runs a command of quantscope-cli and gives what it prints for --json."""
        computes = command not in ("info", "schemes", "decode")
        threads = ["--threads", self.threads] if computes else []
        return json.loads(execute(CLI, command, *arguments, *threads, "--json").stdout)

    def in_parallel(self, work, items, most):
        """Gives work(bench, item) for each item, with the threads shared among `most` at once."""
        workers = min(most, self.threads)
        share = replace(self, threads=self.threads // workers)
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(lambda item: work(share, item), items))

    def export(self, model, name, *options):
        """Exports under `name` in the scratch folder, and gives the path."""
        self.cli("export", model, "-o", self.scratch / name, "--force", "--no-trial", *options)
        return self.scratch / name

    def calibrate(self, model, text, *options):
        """Calibrates in float32 into the scratch folder, and gives the path."""
        path = self.scratch / "calibration.safetensors"
        words = ["--text", text, "-o", path, "--dtype", "f32", "--force", *options]
        self.cli("calibrate", model, *words)
        return path

    def model(self, repository, *further):
        """The folder of a model in the Hugging Face cache. What it lacks is downloaded."""
        if MODELS:
            return Path(MODELS, repository.split("/")[1])
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        usual = "model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json"
        for name in (*further, *usual):
            cached = try_to_load_from_cache(repository, name)
            path = cached if isinstance(cached, str) else hf_hub_download(repository, name)
        return Path(path).parent
