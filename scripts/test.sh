#!/usr/bin/env bash
# Sets up all that the tests need, then lints and runs them. Arguments go to Vitest.
set -euo pipefail
cd "$(dirname "$0")/.."
EXTRA_PACKAGES="tmux:tmux openssl:openssl curl:curl /usr/bin/pip3:python3-pip initdb:postgresql" scripts/setup.sh claude codex gemini opencode
npm run --silent lint
scripts/offline.sh node_modules/.bin/vitest run "$@"
