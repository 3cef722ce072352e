# An install gets a scratch home and npm's settings, and nothing else of this environment. Scripts source this.
install_path="$(dirname "$(command -v node)"):$(dirname "$(command -v npm)"):/usr/bin:/bin"
npm_network=()
for name in $(compgen -e | grep -iE '^(npm_config_(registry|cafile|.*proxy)|(https?|no)_proxy|NODE_EXTRA_CA_CERTS)$' || true); do
  npm_network+=("$name=${!name}")
done

# installing [NAME=VALUE ...] COMMAND [ARG ...]
installing() {
  mkdir -p .cache/install-home
  env -i PATH="$install_path" TERM="${TERM:-dumb}" HOME="$PWD/.cache/install-home" "${npm_network[@]}" \
    npm_config_userconfig="$(npm config get userconfig)" npm_config_cache="$(npm config get cache)" "$@"
}
