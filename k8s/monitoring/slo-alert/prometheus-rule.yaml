# Generated from alerts/definitions.yaml by `make generate`. Edit that instead.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: restart-loss-slo-alert
  labels:
    release: kube-prometheus-stack
spec:
  groups:
  - name: restart-loss.slo-alert
    interval: 1m
    rules:
    - alert: RestartLossBudgetBurn
      expr: |
        (
          (
            workload:restart_loss_lost_runs:ratio_1h > 14.4 * (1 - 0.999)
            and workload:restart_loss_lost_runs:ratio_5m > 14.4 * (1 - 0.999)
          ) or (
            workload:restart_loss_lost_runs:ratio_6h > 6 * (1 - 0.999)
            and workload:restart_loss_lost_runs:ratio_30m > 6 * (1 - 0.999)
          )
        )
        * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
          restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
        )
        or on (cluster, namespace, workload, workload_kind) (
          (
            workload:restart_loss_lost_runs:ratio_1h > 14.4 * (1 - 0.999)
            and workload:restart_loss_lost_runs:ratio_5m > 14.4 * (1 - 0.999)
          ) or (
            workload:restart_loss_lost_runs:ratio_6h > 6 * (1 - 0.999)
            and workload:restart_loss_lost_runs:ratio_30m > 6 * (1 - 0.999)
          )
        )
      labels:
        severity: warning
      annotations:
        incident_url: >-
          {{ with printf "restart_loss_workload_links{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q} or
          last_over_time(restart_loss_workload_links{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q}[10m])"
          $labels.cluster $labels.namespace $labels.workload $labels.workload_kind | query }}{{ first . | label "incident_url"
          }}{{ end }}
        command: >-
          {{ with printf "restart_loss_workload_links{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q} or
          last_over_time(restart_loss_workload_links{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q}[10m])"
          $labels.cluster $labels.namespace $labels.workload $labels.workload_kind | query }}{{ first . | label "command" }}{{
          end }}
        summary: Restarts destroy runs faster than the objective allows.
        description: >-
          Restarts destroyed {{ $value | humanizePercentage }} of the recent runs of {{ $labels.workload_kind }} {{ $labels.namespace
          }}/{{ $labels.workload }}.
        runbook_url: docs/runbooks/RestartLossBudgetBurn.md
        dashboard_url: >-
          http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
          }}
