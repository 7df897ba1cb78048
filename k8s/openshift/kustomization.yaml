# For OpenShift's user-workload monitoring, with an exporter that watches its own namespace: see docs/deployment.md#openshift.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components:
  - ../monitoring
patches:
  # Prometheus then evaluates the rules itself, and a page does not wait for Thanos Ruler or depend on it.
  - patch: |
      apiVersion: monitoring.coreos.com/v1
      kind: PrometheusRule
      metadata:
        name: restart-loss
        labels:
          openshift.io/prometheus-rule-evaluation-scope: leaf-prometheus
  # OpenShift chooses the group, and refuses a pod that names one outside its project's range.
  - target:
      kind: Deployment
      labelSelector: app.kubernetes.io/name=restart-loss
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: restart-loss
      spec:
        template:
          spec:
            securityContext:
              fsGroup: null
