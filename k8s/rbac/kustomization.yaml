# What restart-loss may read, in its own namespace only. Both placements include it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
