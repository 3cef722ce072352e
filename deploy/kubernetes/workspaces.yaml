# Every server and worker mounts this. Most default storage classes cannot be shared: name one that can.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: workspaces, namespace: gangway }
spec:
  accessModes: [ReadWriteMany]
  # storageClassName: nfs
  resources:
    requests: { storage: 100Gi }
