#!/usr/bin/env bash
# Runs a command beside a Docker engine, Podman and a one-node Kubernetes of its own. All share private namespaces
# with no way out, as in scripts/offline.sh, and all end with the command. scripts/testbeds/setup.sh installs them.
#   scripts/testbeds/run.sh COMMAND [ARG ...]
# TESTBEDS names fewer of them, as in TESTBEDS=docker. The command finds in NO_DOCKER, NO_PODMAN and NO_K8S why one
# is absent.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
. "$here/needs.sh"
[ $# -gt 0 ] || { echo "usage: $0 COMMAND [ARG ...]" >&2; exit 2; }

beds=() absent=()
for bed in docker podman k8s; do
  reason=$(obstacle "$bed")
  [[ " ${TESTBEDS:-$bed} " == *" $bed "* ]] || reason="TESTBEDS leaves it out"
  if [ -z "$reason" ]; then beds+=("$bed"); else absent+=("NO_${bed^^}=$reason"); echo "No $bed testbed: $reason." >&2; fi
done
[ ${#beds[@]} -gt 0 ] || exec "$here/../offline.sh" "${absent[@]}" "$@"

state=$(mktemp -d) cgroups=() box=
clean_up() {
  # With the first process of the box go all the others, and every mount.
  [ -z "$box" ] || { kill -KILL "$box" 2>/dev/null && wait "$box"; } 2>/dev/null || true
  for cgroup in "${cgroups[@]}"; do
    for _ in {1..100}; do find "$cgroup" -depth -type d -delete 2>/dev/null && break || sleep 0.1; done
  done
  rm -rf --one-file-system "$state"
}
trap clean_up EXIT

# The engines make their cgroups below these, so the machine's own stay as they are.
while IFS=: read -r _ controller path; do
  parent=/sys/fs/cgroup/$(cgroup_folder "$controller")${path%/}
  [ -d "$parent" ] || continue
  mkdir "$parent/gangway-testbed-$$"
  cgroups+=("$parent/gangway-testbed-$$")
  [ "$controller" != cpuset ] || for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"${cgroups[-1]}/$file"; done
done </proc/self/cgroup

mkdir "$state"/{bin,home,log}
chmod 755 "$state"
for tool in node npm bwrap; do ln -s "$(command -v "$tool")" "$state/bin/$tool"; done
(
  for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
  exec env -i HOME="$state/home" PATH="$state/bin:/usr/sbin:/usr/bin:/sbin:/bin" LANG=C.UTF-8 TERM="${TERM:-dumb}" \
    $([ -t 1 ] && [ -z "${NO_COLOR:-}" ] || echo NO_COLOR=1) GANGWAY_OFFLINE=1 "${absent[@]}" \
    unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc \
    catatonit -- bash "$here/inside.sh" "$state" "$KUBERNETES" "${beds[*]}" "$@"
) &
box=$!
wait "$box" && status=0 || status=$?
box=
exit "$status"
