# One image for servers, workers and the agents' Pods. See docs/kubernetes.md.
#   docker build --build-arg AGENTS="claude codex" --tag gangway .

# Debian or Ubuntu, with Node and npm. Its tools are all that an agent has.
ARG BASE=node:24-bookworm
# Within one minor version of your cluster.
ARG KUBECTL=registry.k8s.io/kubectl:v1.34.3

FROM $KUBECTL AS kubectl

FROM $BASE AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM $BASE
RUN apt-get update \
  && apt-get install --yes --no-install-recommends bubblewrap ca-certificates catatonit git \
  && rm -rf /var/lib/apt/lists/*
COPY --from=kubectl /bin/kubectl /usr/local/bin/
COPY --from=build /source/package.json /source/LICENSE /usr/local/lib/gangway/
COPY --from=build /source/node_modules /usr/local/lib/gangway/node_modules
COPY --from=build /source/dist /usr/local/lib/gangway/dist
RUN ln -s ../lib/gangway/dist/cli.js /usr/local/bin/gangway \
  && mkdir -p /opt/gangway/agents /var/lib/gangway/agents /workspaces \
  && chown -R 1000:1000 /var/lib/gangway /workspaces

# A Pod looks for an agent in /opt/gangway/agents, and the other tiers in the data folder.
ARG AGENTS=claude
RUN set -e; \
  for agent in $AGENTS; do GANGWAY_HOME=/opt/gangway gangway agents install "$agent"; done; \
  find /opt/gangway -mindepth 1 -maxdepth 1 ! -name agents -exec rm -r {} +; \
  rm -rf /opt/gangway/agents/.probes ~/.npm; \
  chmod -R a+rX /opt/gangway; \
  find /opt/gangway/agents -mindepth 1 -maxdepth 1 -exec ln -s {} /var/lib/gangway/agents/ \;

ENV HOME=/var/lib/gangway GANGWAY_HOME=/var/lib/gangway LANG=C.UTF-8
USER 1000:1000
EXPOSE 7878
# Node would not reap the processes that an agent orphans.
ENTRYPOINT ["catatonit", "--", "gangway"]
CMD ["serve", "--host", "0.0.0.0"]
