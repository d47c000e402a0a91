#!/usr/bin/env bash
# Usage: arm_sysroot.sh FOLDER
# Unpacks Debian's arm64 builds of the libraries that Quantscope needs into FOLDER/root. APT keeps
# its lists and downloads in FOLDER too, so this needs no root and changes none of the system's
# packages.
set -euo pipefail
exec >&2

mkdir -p "$1"
folder=$(readlink -f "$1")
mapfile -t packages < <(grep -E '^(build|test) ' "$(dirname "$0")/packages.txt" |
  grep -oE '[^ ]+-dev\b')
packages+=(libstdc++-12-dev)
[[ $(cat "$folder/unpacked" 2>/dev/null) != "${packages[*]}" ]] || exit 0

rm -rf "$folder/root" "$folder/apt"
mkdir -p "$folder/root" "$folder"/apt/{lists,archives}/partial
touch "$folder/apt/status"
apt=(apt-get -q -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
  -o "APT::Sandbox::User=$(id -un)" -o "Dir::State=$folder/apt" -o "Dir::Cache=$folder/apt"
  -o "Dir::State::status=$folder/apt/status")

# One unreachable third-party source fails the update, yet Debian's own lists may be fine.
"${apt[@]}" update </dev/null || echo "The package lists were not all updated; going on."
"${apt[@]}" install --download-only --yes --no-install-recommends "${packages[@]}" </dev/null
for package in "$folder"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$folder/root"; done
rm -rf "$folder/apt"

# An absolute link would lead out to this machine's own files.
while read -r link; do
  ln -sfnr "$folder/root$(readlink "$link")" "$link"
done < <(find "$folder/root" -type l -lname '/*')

# Installing OpenBLAS would make these links.
for part in include lib; do
  place=$folder/root/usr/$part/aarch64-linux-gnu
  ln -sfr "$place"/openblas-pthread/*.* "$place"
done
echo "${packages[*]}" >"$folder/unpacked"
