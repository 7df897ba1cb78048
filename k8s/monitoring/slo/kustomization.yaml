# The recording rules of docs/alerts.md#an-slo-for-runs.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - prometheus-rule.yaml
