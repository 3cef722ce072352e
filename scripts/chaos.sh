#!/usr/bin/env bash
# Sets up, then runs the chaos test in a closed network. Arguments go to chaos/main.ts.
set -euo pipefail
cd "$(dirname "$0")/.."
EXTRA_PACKAGES="initdb:postgresql" scripts/setup.sh
node_modules/.bin/rolldown chaos/main.ts --platform node --external @photostructure/sqlite,pg,graphile-worker --no-codeSplitting \
  --logLevel warn --file .build/chaos.mjs >/dev/null
exec scripts/offline.sh --not-root node .build/chaos.mjs "$@"
