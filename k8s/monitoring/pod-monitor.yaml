apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: restart-loss
  labels:
    release: kube-prometheus-stack
spec:
  selector: {} # A sidecar is in its application's pod, so the port's name finds the exporters.
  podMetricsEndpoints:
    - port: loss-metrics
      interval: 15s
      honorLabels: true # `namespace` is then the workload's, and not that of the exporter's pod.
      relabelings:
        - action: replace
          targetLabel: job
          replacement: restart-loss
