#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/setup.sh claude
exec scripts/offline.sh node demo/run.mjs
