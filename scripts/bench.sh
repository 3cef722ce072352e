#!/usr/bin/env bash
# Runs every benchmark, or those named. NAME is a file in bench/, with some of its rows if it has any: speed:run,turn
#   [ROUNDS=N] scripts/bench.sh [NAME[:ROW,...] ...]
set -euo pipefail
cd "$(dirname "$0")/.."

# The install gets a scratch home and npm's settings, and nothing else of this environment.
install_peers() {
  ! cmp -s bench/peers.json .cache/peers/installed.json || return 0
  mkdir -p .cache/peers .cache/install-home
  cp bench/peers.json .cache/peers/package.json
  local settings=("npm_config_userconfig=$(npm config get userconfig)" "npm_config_cache=$(npm config get cache)")
  for name in $(compgen -e | grep -iE '^(npm_config_(registry|cafile|.*proxy)|(https?|no)_proxy|NODE_EXTRA_CA_CERTS)$' || true); do
    settings+=("$name=${!name}")
  done
  env -i PATH="$(dirname "$(command -v node)"):$(dirname "$(command -v npm)"):/usr/bin:/bin" \
    HOME="$PWD/.cache/install-home" "${settings[@]}" npm install --prefix .cache/peers --no-audit --no-fund >&2
  cp bench/peers.json .cache/peers/installed.json
}

[ -d .cache/gangway/agents ] || scripts/setup.sh claude codex gemini opencode >&2
npm run --silent build >&2
if [ $# = 0 ]; then
  for name in speed agents scaling history broker server fleet console; do
    [ ! -f "bench/$name.mjs" ] || set -- "$@" "$name"
  done
fi
# A benchmark that fails does not keep the later ones from running.
status=0
for wanted in "$@"; do
  IFS=:, read -r -a words <<<"$wanted"
  [ "${words[0]}" != speed ] || install_peers
  scripts/offline.sh ${ROUNDS:+"ROUNDS=$ROUNDS"} node "bench/${words[0]}.mjs" "${words[@]:1}" || status=1
done
exit $status
