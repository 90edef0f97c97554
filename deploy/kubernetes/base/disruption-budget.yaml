apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: orderd
  labels:
    app.kubernetes.io/name: orderd
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: orderd
  maxUnavailable: 1
  # While PostgreSQL is down no pod is ready, which would otherwise block the drain of any node that has one.
  unhealthyPodEvictionPolicy: AlwaysAllow
