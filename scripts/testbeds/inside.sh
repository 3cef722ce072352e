# What run.sh starts in its namespaces: shields the machine, brings the testbeds up, and runs the command.
set -euo pipefail
[ $PPID = 1 ] || { echo "Only run.sh starts this." >&2; exit 2; }
here=$(dirname "$0") state=$1 TESTBED_KUBERNETES=$2 beds=$3
shift 3
. "$here/needs.sh"
export TESTBED_IMAGE=localhost/gangway-base:test TESTBED_LAYER=$state/base.tar

shield() {
  hostname testbed
  ip link set lo up
  # The daemons write to these.
  for folder in /run /var/lib /var/log /var/cache /dev/shm; do mount -t tmpfs tmpfs $folder; done
  mount -t sysfs sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while IFS=: read -r _ controller _; do
    folder=/sys/fs/cgroup/$(cgroup_folder "$controller")
    mkdir "$folder"
    case $controller in
      "") mount -t cgroup2 cgroup2 "$folder" ;;
      name=*) mount -t cgroup -o "none,$controller" cgroup "$folder" ;;
      *) mount -t cgroup -o "$controller" cgroup "$folder" ;;
    esac
  done </proc/self/cgroup
  # Of the sysctls, only this network's stay writable.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  # The kernel gives bubblewrap a /proc only if one is in view with nothing mounted over it.
  mkdir -m 700 /run/whole && mkdir /run/whole/proc && mount -t proc proc /run/whole/proc
  mount --make-rshared /
}

# The base image's one layer: this machine's node, bash and git with their libraries, and BusyBox.
pack_base() {
  local root=$state/base node file
  node=$(node -p process.execPath)
  mkdir -p "$root"/{bin,etc,tmp,usr/bin,image/bin}
  chmod 1777 "$root/tmp"
  # Not where this machine has it, as in a user's image.
  cp "$node" "$root/image/bin/node"
  cp /bin/bash /bin/busybox /usr/bin/git "$root/bin"
  for file in $(ldd "$node" /bin/bash /usr/bin/git | grep -oP '\s\K/\S+' | sort -u) $(dirname "$(ldd /bin/bash | grep -o '/\S*/libc.so.6')")/lib{rt.so.1,util.so.1}; do
    cp -L --parents "$file" "$root"
  done
  for file in $(busybox --list); do [ -e "$root/bin/$file" ] || ln -s busybox "$root/bin/$file"; done
  ln -s /bin/busybox "$root/usr/bin/env"
  tar -C "$root" -cf "$state/base.tar" .
}
BASE_PATH=/image/bin:/bin

daemon() {
  "$@" </dev/null >"$state/log/${1##*/}.log" 2>&1 &
}

# eventually COMMAND...: repeats it until it succeeds, for two minutes at most.
eventually() {
  local deadline=$((SECONDS + 120))
  until "$@" >/dev/null 2>&1; do
    [ $SECONDS -lt $deadline ] || { echo "Gave up on: $*" >&2; tail -n 20 "$state"/log/* >&2; exit 1; }
    sleep 0.2
  done
}

shield
pack_base
starting=()
for bed in $beds; do
  . "$here/$bed.sh"
  "start_$bed" &
  starting+=($!)
done
for pid in "${starting[@]}"; do wait "$pid"; done
"$@"
