#!/usr/bin/env bash
# Runs every benchmark, or those named. NAME is a file in bench/, with some of its rows if it has any: speed:run,turn
#   [ROUNDS=N] scripts/bench.sh [NAME[:ROW,...] ...]
set -euo pipefail
cd "$(dirname "$0")/.."

. scripts/npm-settings.sh

install_peers() {
  ! cmp -s bench/peers.json .cache/peers/installed.json || return 0
  mkdir -p .cache/peers
  cp bench/peers.json .cache/peers/package.json
  installing npm install --prefix .cache/peers --no-audit --no-fund >&2
  cp bench/peers.json .cache/peers/installed.json
}

[ -d .cache/gangway/agents ] || scripts/setup.sh claude codex gemini opencode >&2
npm run --silent build >&2
[ $# -gt 0 ] || set -- speed follow-ups agents scaling history sessions checkpoints drafts broker masking server fleet console
# A benchmark that fails does not keep the later ones from running.
status=0
for wanted in "$@"; do
  IFS=:, read -r -a words <<<"$wanted"
  case ${words[0]} in speed | follow-ups) install_peers ;; esac
  scripts/offline.sh ${ROUNDS:+"ROUNDS=$ROUNDS"} node "bench/${words[0]}.mjs" "${words[@]:1}" || status=1
done
exit $status
