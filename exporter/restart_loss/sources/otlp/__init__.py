"""OTLP over HTTP: logs and traces, as a second way in beside the kubelet's logs."""
