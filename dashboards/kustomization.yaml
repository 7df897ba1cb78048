# The dashboards as a ConfigMap, labelled for the Grafana of kube-prometheus-stack.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: restart-loss-dashboards
    files:
      - restart-loss-exporter.json
      - restart-loss-fleet.json
      - restart-loss-workload.json
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1"
