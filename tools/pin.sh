#!/usr/bin/env bash
# Writes the resolved versions and their hashes, with no index address, to a file.
set -euo pipefail
cd "$(dirname "$0")/.."
file="${1:-requirements.lock.txt}"
mkdir -p "$(dirname "$file")"
pins="$(python3 -m uv export --all-packages --no-emit-workspace --no-header --no-annotate)"
printf '%s\n' "$pins" >"$file"
