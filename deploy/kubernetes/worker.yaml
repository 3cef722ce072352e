apiVersion: apps/v1
kind: Deployment
metadata: { name: worker, namespace: gangway }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: worker }
    spec:
      serviceAccountName: worker
      enableServiceLinks: false
      # Above drain_seconds, with time to copy a cancelled run's files back.
      terminationGracePeriodSeconds: 360
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: worker }
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        # The default would change the mode of every workspace's files at every start.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: gangway
          image: gangway
          args: [worker, --host, 0.0.0.0, --port, "7878"]
          ports:
            - { name: http, containerPort: 7878 }
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: database, key: password }
          envFrom:
            - secretRef: { name: provider-keys }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
          # The agents have Pods of their own. Each costs its worker a kubectl process.
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/gangway }
            - { name: config, mountPath: /var/lib/gangway/config.toml, subPath: config.toml, readOnly: true }
            - { name: workspaces, mountPath: /workspaces }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: data, emptyDir: {} }
        - { name: config, configMap: { name: gangway } }
        - { name: workspaces, persistentVolumeClaim: { claimName: workspaces } }
        - { name: tmp, emptyDir: {} }
