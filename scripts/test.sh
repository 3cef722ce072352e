#!/usr/bin/env bash
# Sets up all that the tests need, then lints and runs them. Arguments go to Vitest.
set -euo pipefail
cd "$(dirname "$0")/.."
EXTRA_PACKAGES="tmux:tmux openssl:openssl initdb:postgresql" scripts/setup.sh claude codex gemini opencode
npm run --silent lint
scripts/offline.sh node_modules/.bin/vitest run "$@"
