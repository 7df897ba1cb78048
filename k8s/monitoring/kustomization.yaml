# Scraping, alerts, routing and dashboards for kube-prometheus-stack, in either placement. The stack ignores objects
# whose `release` label is not the name of its Helm release: if yours differs, set the label in your kustomization.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod-monitor.yaml
  - prometheus-rule.yaml
  - alertmanager-config.yaml
  - ../../dashboards
