# In place of the PodMonitor, where a Prometheus selects only ServiceMonitors. It finds a standalone exporter, and no sidecar.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: restart-loss
  labels:
    release: kube-prometheus-stack
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: restart-loss
  endpoints:
    - port: loss-metrics
      interval: 15s
      honorLabels: true
      relabelings:
        - action: replace
          targetLabel: job
          replacement: restart-loss
