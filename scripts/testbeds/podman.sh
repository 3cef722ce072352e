# Podman, as root, with a store of its own. inside.sh sources this.
export CONTAINERS_CONF=$state/containers.conf CONTAINERS_STORAGE_CONF=$state/storage.conf

start_podman() {
  # crun refuses a machine that has both versions of cgroups. The default ulimits can be above this machine's.
  cat >"$CONTAINERS_CONF" <<EOT
[containers]
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
[network]
network_config_dir = "$state/podman-networks"
EOT
  cat >"$CONTAINERS_STORAGE_CONF" <<EOT
[storage]
driver = "overlay"
graphroot = "$state/podman"
runroot = "/run/podman-storage"
EOT
  podman import --quiet --change "ENV PATH=$BASE_PATH" "$state/base.tar" "$TESTBED_IMAGE" >/dev/null
}
