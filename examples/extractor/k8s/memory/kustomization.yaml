# The extractor with its jobs in memory: every restart loses them.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - extractor.yaml
