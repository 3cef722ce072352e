# A Docker engine with no bridge. inside.sh sources this.
export DOCKER_HOST=unix:///run/testbed-docker.sock
[ ! -x "$COMPOSE/bin/docker-compose" ] || ln -s "$COMPOSE/bin/docker-compose" "$state/bin"

start_docker() {
  # dockerd would leave a key in /etc/docker, and its containerd a folder in /opt.
  mount -t tmpfs tmpfs /etc/docker
  printf 'version = 2\nroot = "%s"\nstate = "/run/docker-containerd"\n%s\n[grpc]\naddress = "/run/docker-containerd.sock"\n' \
    "$state/docker-containerd" 'disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.grpc.v1.cri"]' \
    >"$state/docker-containerd.toml"
  ln -s "$(command -v containerd)" "$state/docker-containerd-daemon"
  daemon "$state/docker-containerd-daemon" --config "$state/docker-containerd.toml"
  eventually test -S /run/docker-containerd.sock
  daemon dockerd --host "$DOCKER_HOST" --containerd /run/docker-containerd.sock --data-root "$state/docker" \
    --storage-driver overlay2 --exec-opt native.cgroupdriver=cgroupfs \
    --bridge none --iptables=false --ip-forward=false --ip-masq=false
  eventually docker version
  docker import --change "ENV PATH=$BASE_PATH" "$state/base.tar" "$TESTBED_IMAGE" >/dev/null
}
