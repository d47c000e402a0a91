#!/usr/bin/env bash
# Usage: make_manual.sh PROGRAM VERSION GUIDE FOLDER
# Writes into FOLDER a manual page of what PROGRAM --help prints, and one for each command that it
# lists. GUIDE is where the README and docs/ are installed.
set -euo pipefail

program=$1 version=$2 guide=$3 folder=$4
name=$(basename "$program")
date=$(date --utc --date="@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F)
commands=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z-]\+\).*/\1/p')

# Usage: write_page PAGE RELATED [COMMAND]
write_page() {
  "$program" "${@:3}" --help |
    awk -f "$(dirname "$0")/manual_page.awk" -v page="$1" -v related="$2" -v version="$version" \
      -v date="$date" -v guide="$guide" | gzip -9n >"$folder/$1.1.gz"
}

related=
for command in $commands; do
  write_page "$name-$command" "$name" "$command"
  related+=" $name-$command"
done
write_page "$name" "${related:-$name-cli}"
