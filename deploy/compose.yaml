# A fleet on one machine. See docs/kubernetes.md.
name: gangway

x-gangway: &gangway
  image: localhost/gangway
  restart: unless-stopped
  depends_on:
    postgres: { condition: service_healthy }
  volumes:
    - ./config.toml:/var/lib/gangway/config.toml:ro
    - workspaces:/workspaces
  cap_drop: [ALL]
  security_opt:
    - no-new-privileges:true
    # For the namespace sandbox. Docker's defaults forbid a user namespace, a mount, and a new /proc.
    - seccomp=unconfined
    - apparmor=unconfined
    - systempaths=unconfined
  # Above drain_seconds.
  stop_grace_period: 6m
  healthcheck:
    test: [CMD, node, -e, "fetch('http://127.0.0.1:7878/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
    interval: 10s
    start_period: 2m

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: gangway
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, which is closed while the image sets the database up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gangway]
      interval: 2s
      start_period: 1m

  server:
    <<: *gangway
    build:
      context: ..
      args:
        AGENTS: ${AGENTS:-claude}
    command: [serve, --no-worker, --host, 0.0.0.0]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      GANGWAY_TOKEN: ${GANGWAY_TOKEN:?Set it in deploy/.env}
    ports:
      - 127.0.0.1:7878:7878

  worker:
    <<: *gangway
    # The server's build makes it.
    pull_policy: never
    command: [worker, --port, "7878"]
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
    # The providers' keys, which only workers get.
    env_file: keys.env
    # The agents run inside, so these bound max_agents of them together.
    mem_limit: 8g
    pids_limit: 4096
    deploy:
      replicas: 2

volumes:
  database:
  workspaces:
