# The gate for Argo Rollouts, from the metrics. See docs/gate.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - before.yaml
  - after.yaml
