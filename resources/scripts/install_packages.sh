#!/usr/bin/env bash
# Usage: install_packages.sh PURPOSE...
# Installs the missing packages that packages.txt lists for these purposes. On a system other
# than Debian 12 it only names them.
set -euo pipefail
exec >&2

installed=$(dpkg-query --show --showformat='${db:Status-Status}:${Package}\n' 2>/dev/null || true)
missing=()
while read -ra words; do
  [[ ${#words[@]} -gt 0 && " $* " == *" ${words[0]} "* ]] || continue
  for package in "${words[@]:1}"; do
    grep -qxF "installed:$package" <<<"$installed" || missing+=("$package")
  done
done <"$(dirname "$0")/packages.txt"
((${#missing[@]})) || exit 0

if ! grep -qsx 'ID=debian' /etc/os-release || ! grep -qsx 'VERSION_ID="12"' /etc/os-release; then
  echo "This is not Debian 12, so nothing is installed for you. Going on in the hope that you have"
  echo "this system's equivalents of: ${missing[*]}"
  exit 0
fi

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing and there is no sudo. Run this as root, then try again:"
    echo "  apt-get update && apt-get install ${missing[*]}"
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi

echo "Installing ${missing[*]}"
# One unreachable third-party source fails the update, yet Debian's own lists may be fine.
"${apt[@]}" update </dev/null || echo "The package lists were not all updated; going on."
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null
