# The extractor with a checkpoint after each step: a successor goes on with the job.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../memory
  - claim.yaml
patches:
  - path: checkpoints.yaml
