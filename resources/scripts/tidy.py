"""Usage: tidy.py BUILD_FOLDER FILE...

Runs clang-tidy in parallel and remembers clean results, which all checkouts share. Most of its
time goes into headers, so it takes the sources in the build's batches where it can.
"""

import enum
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "quantscope-tidy"
TIDY = "clang-tidy-22"

# The compiler and flags of each source, without its input and output.
Commands = dict[Path, list[str]]

# The sources that each generated file includes.
Batches = dict[Path, set[Path]]


class Outcome(enum.Enum):
    CLEAN = "clean"
    CACHED = "cached as clean"
    SKIPPED = "skipped"
    FAILED = "failed"


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def read_commands(build: Path) -> tuple[Commands, Batches]:
    commands: Commands = {}
    batches: Batches = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file, words = Path(entry["file"]).resolve(), shlex.split(entry["command"])
        if file.parent.name == "Unity":
            names = re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE)
            batches[file] = {Path(name).resolve() for name in names if "_autogen/" not in name}
        if file in batches or file.suffix == ".cpp":
            commands |= dict.fromkeys([file, *batches.get(file, [])], words[: words.index("-o")])
    return commands, batches


def choose_sources(files: list[Path], commands: Commands) -> set[Path]:
    """Returns the given sources and, for each header that they miss, one that includes it."""
    texts = {path: path.read_text() for path in {*files, *commands} if path.is_file()}
    sources = {path for path in files if path.suffix == ".cpp"}
    for header in (path for path in files if path.suffix == ".h"):
        include = f'#include "{header.relative_to(ROOT)}"'
        users = [path for path in texts if path.suffix == ".cpp" and include in texts[path]]
        if users and sources.isdisjoint(users):
            sources.add(min(users, key=lambda path: (path.stem != header.stem, path)))
    return sources


def batched(sources: set[Path], batches: Batches) -> list[Path]:
    """The longest go first, so that no core is left alone with one at the end."""
    whole = {batch: members for batch, members in batches.items() if set() < members <= sources}
    units = whole | {source: {source} for source in sources.difference(*whole.values())}
    return sorted(units, key=lambda unit: -sum(path.stat().st_size for path in units[unit]))


@functools.cache
def content_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


@functools.cache
def tool_version() -> str:
    # The other lines name the processor, which does not change the findings.
    return next(line for line in run(TIDY, "--version").stdout.splitlines() if "version" in line)


def config_for(source: Path) -> str:
    """A batch lies in the build folder, under the path that its sources have in the project."""
    parts = source.relative_to(ROOT).parts
    own = ROOT / parts[1 if source.parent.name == "Unity" else 0] / ".clang-tidy"
    return f"--config-file={own if own.exists() else ROOT / own.name}"


def cache_entry(source: Path, command: list[str]) -> Path | None:
    """Names all that the result depends on, or returns None if the source does not preprocess."""
    rule = run(*command, "-M", source)
    if rule.returncode != 0:
        return None
    inputs = [word.replace("\\ ", " ") for word in re.findall(r"(?:\\ |[^\s\\])+", rule.stdout)[1:]]
    parts = [
        tool_version(),
        run(TIDY, config_for(source), "--dump-config", source, "--").stdout,
        *command,
    ]
    parts += [f"{path} {content_hash(path)}" for path in inputs]
    key = "\n".join(parts).replace(str(ROOT), "<root>")
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def check(commands: Commands, source: Path) -> Outcome:
    # A source that this configuration leaves out borrows the flags of its nearest neighbour.
    nearest = max(commands, key=lambda other: len(os.path.commonpath([source, other])))
    command = commands[nearest]
    entry = cache_entry(source, command)
    if entry is None and source not in commands:
        print(f"{source.relative_to(ROOT)}: skipped, not built here and its headers are missing")
        return Outcome.SKIPPED
    if entry is not None and entry.exists():
        return Outcome.CACHED

    result = run(TIDY, config_for(source), "--quiet", source, "--", *command[1:])
    if result.returncode != 0:
        print(result.stdout + result.stderr, end="", flush=True)
        return Outcome.FAILED
    if entry is not None:
        entry.touch()
    return Outcome.CLEAN


def main() -> int:
    commands, batches = read_commands(Path(sys.argv[1]))
    files = [Path(name).resolve() for name in sys.argv[2:]]
    sources = batched(choose_sources(files, commands), batches)
    CACHE.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "1"))) as pool:
        outcomes = Counter(pool.map(functools.partial(check, commands), sources))
    summary = ", ".join(f"{count} {outcome.value}" for outcome, count in outcomes.items())
    print(f"clang-tidy: {summary or 'no source to check'}")
    return 1 if outcomes[Outcome.FAILED] else 0


if __name__ == "__main__":
    sys.exit(main())
