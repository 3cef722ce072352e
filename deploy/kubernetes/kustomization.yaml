# See docs/kubernetes.md. Set no `namespace` here or in an overlay: it would put the agents beside the keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - workspaces.yaml
  - server.yaml
  - worker.yaml
images:
  - name: gangway
    newName: registry.example.com/gangway
    newTag: 0.1.0
configMapGenerator:
  - name: gangway
    namespace: gangway
    files: [config.toml]
