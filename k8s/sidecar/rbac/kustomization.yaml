# The exporter's permissions and the handover Secret, under names that leave room for a standalone exporter.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../rbac
nameSuffix: -sidecar
patches:
  - target: {kind: Role}
    patch: |
      - op: add
        path: /rules/-
        value:
          apiGroups: [""]
          resources: [secrets]
          verbs: [get, list, watch, patch]
          resourceNames: [restart-loss-handover]
  # The sidecar mounts a token for itself, and the application gets none.
  - target: {kind: ServiceAccount}
    patch: |
      - {op: add, path: /automountServiceAccountToken, value: false}
