# The burn-rate alert of docs/alerts.md#an-slo-for-runs. List the component `slo` too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - prometheus-rule.yaml
