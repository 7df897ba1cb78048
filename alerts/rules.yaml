# Several exporters may watch one workload, and they agree, so their gauges are combined with `max`.
groups:
  - name: restart-loss
    rules:
      - alert: RestartLossStateLost
        expr: max by (namespace, workload, workload_kind) (in_flight_state_loss_count) > 0
        labels:
          severity: critical
        annotations:
          summary: A restart destroyed work in progress.
          description: >-
            {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} lost {{ $value }}
            {{ if eq $value 1.0 }}run{{ else }}runs{{ end }} to a restart in the last 15 minutes.

      - alert: RestartLossOnDeploy
        expr: |
          max by (namespace, workload, workload_kind) (
            sum without (certainty) (restart_loss_recent_runs{outcome="lost", cause="rollout"})
          ) > 0
          or
          (
            max by (namespace, workload, workload_kind) (restart_loss_correlation_significant) == 1
            and
            max by (namespace, workload, workload_kind) (restart_loss_recent_rollouts) > 0
          )
        labels:
          severity: critical
        annotations:
          summary: A deploy destroyed work in progress.
          description: >-
            A rollout of {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} in the last
            15 minutes lost runs, or brought a surge of not-found answers. The next rollout will do the same.
