# Neither account has any right in its own namespace.
apiVersion: v1
kind: ServiceAccount
metadata: { name: server, namespace: gangway }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: worker, namespace: gangway }
---
# A worker runs agents in Pods, and a server runs git there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: run-pods, namespace: gangway-agents }
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    # A WebSocket opens with a GET.
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, delete]
  # A session's claim goes with the session.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: run-pods, namespace: gangway-agents }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: run-pods }
subjects:
  - { kind: ServiceAccount, name: server, namespace: gangway }
  - { kind: ServiceAccount, name: worker, namespace: gangway }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: make-claims, namespace: gangway-agents }
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: make-claims, namespace: gangway-agents }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: make-claims }
subjects:
  - { kind: ServiceAccount, name: worker, namespace: gangway }
