#!/usr/bin/env bash
# Runs a command with an empty environment, a scratch home, and no network but a loopback of its own.
# Everything that it starts ends with it. Real agents in tests, benchmarks and the demo run only in here.
#   scripts/offline.sh [NAME=VALUE ...] COMMAND [ARG ...]
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 [NAME=VALUE ...] COMMAND [ARG ...]" >&2; exit 2; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/home" "$scratch/bin"
for tool in node npm bwrap; do ln -s "$(command -v "$tool")" "$scratch/bin/$tool"; done

as_user=() drop=""
if [ "$(id -u)" != 0 ]; then
  # Capabilities are kept only to bring the loopback up: bubblewrap refuses to start with any.
  as_user=(--user --map-current-user --keep-caps)
  drop="setpriv --ambient-caps=-all --inh-caps=-all"
fi

# The shell stays as pid 1, to reap orphans.
env -i HOME="$scratch/home" PATH="$scratch/bin:/usr/sbin:/usr/bin:/sbin:/bin" LANG=C.UTF-8 TERM="${TERM:-dumb}" \
  $([ -t 1 ] && [ -z "${NO_COLOR:-}" ] || echo NO_COLOR=1) GANGWAY_OFFLINE=1 \
  unshare "${as_user[@]}" --net --pid --fork --kill-child --mount-proc \
  sh -c "ip link set lo up && $drop env \"\$@\"; exit \$?" sh "$@"
