# A Prometheus on your own machine, which reaches the exporter through `kubectl proxy`. See docs/tutorial.md.
global:
  scrape_interval: 2s
  evaluation_interval: 2s
rule_files: [../../alerts/rules.yaml]
scrape_configs:
  - job_name: restart-loss
    honor_labels: true
    metrics_path: /api/v1/namespaces/default/services/restart-loss:loss-metrics/proxy/metrics
    static_configs:
      - targets: ["127.0.0.1:8001"]
