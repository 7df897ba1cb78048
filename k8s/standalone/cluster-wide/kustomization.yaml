# Watches every namespace. The kustomization that lists this must set `namespace`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Role, name: restart-loss}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: ClusterRole}
  - target: {kind: RoleBinding, name: restart-loss}
    options: {allowKindChange: true}
    patch: |
      - {op: replace, path: /kind, value: ClusterRoleBinding}
      - {op: replace, path: /roleRef/kind, value: ClusterRole}
  - target: {kind: Deployment, name: restart-loss}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: RESTART_LOSS_ALL_NAMESPACES, value: "true"}
