apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: restart-loss
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: restart-loss
