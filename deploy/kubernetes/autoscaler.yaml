# An example, which kustomization.yaml leaves out. With it, take `replicas` out of worker.yaml.
# It needs an adapter that offers max(gangway_fleet_runs) as an external metric: every server gives the fleet's total.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: { name: worker, namespace: gangway }
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: worker }
  # With no live worker, a message is refused and never reaches the queue.
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: External
      external:
        metric: { name: gangway_fleet_runs }
        # Three quarters of max_agents.
        target: { type: AverageValue, averageValue: "12" }
