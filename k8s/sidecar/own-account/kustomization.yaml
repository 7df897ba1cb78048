# The sidecar for one Deployment that has a service account of its own, which gains the sidecar's permissions.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../container
patches:
  - target: {kind: ServiceAccount, name: restart-loss-sidecar}
    patch: |
      $patch: delete
      apiVersion: v1
      kind: ServiceAccount
      metadata:
        name: any
replacements:
  - source: {kind: Deployment, fieldPath: spec.template.spec.serviceAccountName}
    targets:
      - select: {kind: RoleBinding, name: restart-loss-sidecar}
        fieldPaths: [subjects.0.name]
      # Another application in the namespace needs a binding of its own.
      - select: {kind: RoleBinding, name: restart-loss-sidecar}
        fieldPaths: [metadata.name]
        options: {delimiter: "-", index: -1}
