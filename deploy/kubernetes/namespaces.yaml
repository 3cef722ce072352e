# Servers, workers and secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: gangway
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The agents' Pods and claims. Keep all else out: Gangway may enter any Pod here, and a Pod may mount any Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: gangway-agents
  labels:
    pod-security.kubernetes.io/enforce: restricted
