# Adds restart-loss as a native sidecar to each Deployment and StatefulSet of the kustomization that lists this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - container
patches:
  # The tests stop the build if a pod has a service account of its own: list sidecar/own-account instead.
  # Both spellings are set, or `kubectl apply` could never take the account away again.
  - target: {kind: Deployment|StatefulSet}
    patch: |
      - {op: test, path: /spec/template/spec/serviceAccountName, value: null}
      - {op: test, path: /spec/template/spec/serviceAccount, value: null}
      - {op: add, path: /spec/template/spec/serviceAccountName, value: restart-loss-sidecar}
      - {op: add, path: /spec/template/spec/serviceAccount, value: restart-loss-sidecar}
