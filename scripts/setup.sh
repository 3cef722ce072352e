#!/usr/bin/env bash
# Sets up a checkout: system packages, npm packages, the build, and the pins of the named agents in .cache/.
#   scripts/setup.sh [AGENT ...]
set -euo pipefail
cd "$(dirname "$0")/.."

[ "$(uname)" = Linux ] || { echo "The demo and the tests need Linux, for their sandbox and their closed network." >&2; exit 1; }

missing=()
# Each is PROGRAM:PACKAGE. Debian keeps PostgreSQL's programs off the PATH.
programs=$(printf '%s:' "$PATH" /usr/sbin /sbin /usr/lib/postgresql/*/bin)
for pair in bwrap:bubblewrap ip:iproute2 git:git unshare:util-linux ${EXTRA_PACKAGES:-}; do
  PATH="${programs%:}" command -v "${pair%%:*}" >/dev/null || missing+=("${pair##*:}")
done
if [ ${#missing[@]} -gt 0 ]; then
  command -v apt-get >/dev/null || { echo "Install these, then run this again: ${missing[*]}" >&2; exit 1; }
  echo "Installing ${missing[*]} with apt-get."
  sudo=(); [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi

[ node_modules/.package-lock.json -nt package-lock.json ] || npm ci --no-audit --no-fund
npm run --silent build

[ $# -gt 0 ] || exit 0
# The install gets a scratch home and npm's settings, and nothing else of this environment.
mkdir -p .cache/install-home
settings=("npm_config_userconfig=$(npm config get userconfig)" "npm_config_cache=$(npm config get cache)")
for name in $(compgen -e | grep -iE '^(npm_config_(registry|cafile|.*proxy)|(https?|no)_proxy|NODE_EXTRA_CA_CERTS)$' || true); do
  settings+=("$name=${!name}")
done
env -i PATH="$(dirname "$(command -v node)"):$(dirname "$(command -v npm)"):/usr/bin:/bin" TERM="${TERM:-dumb}" \
  HOME="$PWD/.cache/install-home" GANGWAY_HOME="$PWD/.cache/gangway" "${settings[@]}" \
  node dist/cli.js agents install "$@"
