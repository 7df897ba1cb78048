apiVersion: v2
name: restart-loss
description: Says which runs a Kubernetes restart destroyed, why, and whether they are safe to run again.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
