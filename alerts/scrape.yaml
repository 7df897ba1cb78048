# For a Prometheus without the operator. It finds every exporter, standalone or sidecar, by the name of its port.
scrape_configs:
  - job_name: restart-loss
    scrape_interval: 15s
    honor_labels: true # `namespace` is then the workload's, and not that of the exporter's pod.
    kubernetes_sd_configs:
      - role: pod
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: loss-metrics
        action: keep
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Succeeded|Failed
        action: drop
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
