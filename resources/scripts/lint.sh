#!/usr/bin/env bash
# Usage: lint.sh [FILE...]
# Runs every checker that applies to these files or folders, or to all that git does not ignore.
set -euo pipefail

scripts=$(dirname "$(readlink -f "$0")")
root=$(readlink -f "$scripts/../..")
build=$root/build-lint
venv=$build/venv
failed=()

# Usage: check NAME COMMAND...
check() {
  "${@:2}" || failed+=("$1")
}

# Precompiled headers are off because clang cannot read GCC's.
update_compile_database() {
  local command=(cmake --build "$build" --target build.ninja) log
  [[ -f $build/build.ninja ]] || command=(cmake --preset release -B "$build"
    -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DQUANTSCOPE_UNITY=ON)
  log=$("${command[@]}" 2>&1) || { echo "$log" >&2; return 1; }
}

tidy() {
  update_compile_database && python3 "$scripts/tidy.py" "$build" "$@"
}

update_python_tools() {
  cmp -s "$scripts/lint_requirements.txt" "$venv/requirements.txt" && return
  python3 -m venv --clear "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$scripts/lint_requirements.txt"
  cp "$scripts/lint_requirements.txt" "$venv/requirements.txt"
}

paths=()
for path in "$@"; do paths+=("$(realpath -e -- "$path")"); done
cd "$root"
files=$(git -c core.quotePath=false ls-files --cached --others --exclude-standard \
  --error-unmatch -- "${paths[@]}")

native=() python=() typed=() shell=()
while IFS= read -r file; do
  [[ -f $file ]] || continue
  case $file in
    *.h | *.cpp | *.cu | *.cuh) native+=("$file") ;;
    tests/*.py) python+=("$file") ;;
    *.py) python+=("$file") typed+=("$file") ;;
    *.sh | *.bash | run | */run) shell+=("$file") ;;
  esac
done <<<"$files"

if ((${#shell[@]})); then
  check shellcheck shellcheck "${shell[@]}"
fi
if ((${#python[@]})); then
  update_python_tools
  check "ruff check" "$venv/bin/ruff" check --quiet "${python[@]}"
  check "ruff format" "$venv/bin/ruff" format --quiet --diff "${python[@]}"
fi
if ((${#typed[@]})); then
  check mypy "$venv/bin/mypy" --no-error-summary "${typed[@]}"
fi
if ((${#native[@]})); then
  check layers python3 "$scripts/layers.py"
  check clang-format clang-format-19 --dry-run --Werror "${native[@]}"
  check clang-tidy tidy "${native[@]}"
fi

if ((${#failed[@]})); then
  printf 'lint: %s failed\n' "${failed[@]}" >&2
  exit 1
fi
echo "lint: clean (${#native[@]} C++ or CUDA, ${#python[@]} Python, ${#shell[@]} shell)"
