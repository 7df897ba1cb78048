%YAML 1.1
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: canary
spec:
  selector: {matchLabels: {app: canary}}
  strategy: {canary: {steps: [{setWeight: 20}, {pause: {}}]}}
  template:
    metadata: {labels: {app: canary}}
    spec:
      containers:
        - name: app
          image: canary:1
