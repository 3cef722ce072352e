# What the testbeds need of the machine. The other scripts here source it.
KUBERNETES=${TESTBED_KUBERNETES:-$(readlink -m "$(dirname "${BASH_SOURCE[0]}")/../../.cache/kubernetes")}
COMPOSE=$(dirname "$KUBERNETES")/compose

# Prints why a testbed cannot run here, or nothing.
obstacle() {
  if [ "$(id -u)" != 0 ]; then echo "it needs root"
  elif [ ! -d /sys/fs/cgroup/memory ]; then echo "it needs cgroup v1"
  elif ! command -v dpkg-query >/dev/null; then echo "it needs Debian's packages"
  elif [ "$1" = k8s ] && [ ! -x "$KUBERNETES/bin/kubelet" ] && ! command -v micromamba >/dev/null; then
    echo "it needs micromamba, to install Kubernetes"
  fi
}

# The folder in /sys/fs/cgroup for a controller, as /proc/self/cgroup names it.
cgroup_folder() {
  local name=${1#name=}
  echo "${name:-unified}"
}
