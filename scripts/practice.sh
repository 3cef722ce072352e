#!/usr/bin/env bash
# Opens a shell in which docs/tutorial.md can be followed with no account.
set -euo pipefail
cd "$(dirname "$0")/.."
agents=$PWD/.cache/gangway/agents
# A checkout that has been set up needs no network.
compgen -G "$agents/claude-*" >/dev/null || scripts/setup.sh claude
[ -f dist/cli.js ] || npm run --silent build
exec scripts/offline.sh AGENTS="$agents" node demo/practice.mjs
