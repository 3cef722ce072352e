#!/usr/bin/env bash
# Builds the Dockerfile and starts deploy/compose.yaml on the Docker testbed. It takes too long for `npm test`, which
# must have run once.
#   scripts/testbeds/compose.sh [AGENT]
set -euo pipefail
cd "$(dirname "$0")/../.."
agent=${1:-claude}

# The testbed has no way out, so the build's installs are served from this cache.
cache=$PWD/.cache/image-npm scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch"/{gangway,agent}
cp package.json package-lock.json "$scratch/gangway"
cp "$(printf '%s\n' .cache/gangway/agents/"$agent"-* | tail -1)/package.json" "$scratch/agent"
for folder in "$scratch"/*; do
  (cd "$folder" && npm install --cache "$cache" --ignore-scripts --no-audit --no-fund --silent)
done

TESTBEDS=docker scripts/testbeds/run.sh \
  env TIERS_AGENT="$agent" NPM_CACHE="$cache" NPM_REGISTRY="$(npm config get registry)" \
  node_modules/.bin/vitest run --project tiers --reporter verbose test/tiers/compose.test.ts
