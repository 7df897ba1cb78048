# Adds restart-loss as a native sidecar (Kubernetes 1.29 or later) to each Deployment of the kustomization
# that lists this component.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../rbac
patches:
  - path: sidecar.yaml
    target:
      kind: Deployment
