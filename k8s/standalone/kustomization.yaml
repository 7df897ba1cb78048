# One exporter that watches the namespace it is installed in. The applications' pods do not change.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../rbac
  - exporter.yaml
labels:
  - pairs:
      app.kubernetes.io/name: restart-loss
    includeSelectors: true
configMapGenerator:
  - name: restart-loss-settings
    files:
      - settings.yaml
