#!/usr/bin/env bash
# Sets up, then runs the chaos test in a closed network. Arguments go to chaos/main.ts.
set -euo pipefail
cd "$(dirname "$0")/.."
EXTRA_PACKAGES="initdb:postgresql" scripts/setup.sh
node_modules/.bin/esbuild chaos/main.ts --bundle --packages=external --platform=node --format=esm \
  --log-level=warning --outfile=.build/chaos.mjs
exec scripts/offline.sh node .build/chaos.mjs "$@"
