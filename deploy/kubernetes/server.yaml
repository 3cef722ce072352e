apiVersion: apps/v1
kind: Deployment
metadata: { name: server, namespace: gangway }
spec:
  replicas: 2
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: server }
  template:
    metadata:
      labels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: server }
    spec:
      serviceAccountName: server
      enableServiceLinks: false
      # Above drain_seconds. A server holds no run, so it ends long before.
      terminationGracePeriodSeconds: 360
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: server }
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
          args: [serve, --no-worker, --host, 0.0.0.0]
          ports:
            - { name: http, containerPort: 7878 }
          env:
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: { name: database, key: password }
            - name: GANGWAY_TOKEN
              valueFrom:
                secretKeyRef: { name: admin, key: token }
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
          lifecycle:
            # Requests still come until every node has heard that the Pod is going.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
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
---
apiVersion: v1
kind: Service
metadata: { name: gangway, namespace: gangway }
spec:
  selector: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: server }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: server, namespace: gangway }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: gangway, app.kubernetes.io/component: server }
