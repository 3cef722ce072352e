#!/usr/bin/env bash
# Runs every benchmark, or those named.
#   scripts/bench.sh [NAME ...]
set -euo pipefail
cd "$(dirname "$0")/.."
npm run --silent build
[ $# -gt 0 ] || set -- run history broker server
for name in "$@"; do scripts/offline.sh node "bench/$name.mjs"; done
