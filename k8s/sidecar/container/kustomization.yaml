# The part that .. and ../own-account share. List one of those.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - ../rbac
  - secret.yaml
configurations:
  - references.yaml
patches:
  - path: sidecar.yaml
    target: {kind: Deployment|StatefulSet}
