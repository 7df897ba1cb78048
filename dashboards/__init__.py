"""The Grafana dashboards, as code. `python -m alerts.generate` writes their JSON."""
