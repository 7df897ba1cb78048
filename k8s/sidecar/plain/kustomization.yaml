# For Kubernetes before 1.29: list this after the sidecar, to make that a plain container.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - {op: test, path: /spec/template/spec/initContainers/0/name, value: restart-loss}
      - {op: remove, path: /spec/template/spec/initContainers/0/restartPolicy}
      - {op: move, from: /spec/template/spec/initContainers/0, path: /spec/template/spec/containers/-}
