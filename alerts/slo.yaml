# Recording rules for the share of runs that restarts destroyed. docs/alerts.md#an-slo-for-runs explains them.
#
# The counters outlive an exporter, and several exporters report each one, so `increase` would get them wrong. `highest`
# is the most that any of them showed lately, and `new` is how far that rose since the evaluation before.
groups:
  - name: restart-loss.slo
    interval: 1m
    rules:
      - record: workload:restart_loss_started_runs:highest
        expr: |
          max by (cluster, namespace, workload, workload_kind) (
            max_over_time(restart_loss_runs_started_total[15m])
          )
      - record: workload:restart_loss_started_runs:new
        expr: |
          clamp_min(
            workload:restart_loss_started_runs:highest - last_over_time(workload:restart_loss_started_runs:highest[1d] offset 1s), 0
          )
      - record: workload:restart_loss_lost_runs:highest
        expr: |
          max by (cluster, namespace, workload, workload_kind) (
            sum without (outcome, cause) (max_over_time(restart_loss_runs_total{outcome="lost"}[15m]))
          )
      - record: workload:restart_loss_lost_runs:new
        expr: |
          clamp_min(
            workload:restart_loss_lost_runs:highest - last_over_time(workload:restart_loss_lost_runs:highest[1d] offset 1s), 0
          )
      # A lost run may have started before the window, so the share is held to 1.
      - record: workload:restart_loss_lost_runs:ratio_5m
        expr: |
          clamp_max(sum_over_time(workload:restart_loss_lost_runs:new[5m])
            / clamp_min(sum_over_time(workload:restart_loss_started_runs:new[5m]), 1), 1)
      - record: workload:restart_loss_lost_runs:ratio_30m
        expr: |
          clamp_max(sum_over_time(workload:restart_loss_lost_runs:new[30m])
            / clamp_min(sum_over_time(workload:restart_loss_started_runs:new[30m]), 1), 1)
      - record: workload:restart_loss_lost_runs:ratio_1h
        expr: |
          clamp_max(sum_over_time(workload:restart_loss_lost_runs:new[1h])
            / clamp_min(sum_over_time(workload:restart_loss_started_runs:new[1h]), 1), 1)
      - record: workload:restart_loss_lost_runs:ratio_6h
        expr: |
          clamp_max(sum_over_time(workload:restart_loss_lost_runs:new[6h])
            / clamp_min(sum_over_time(workload:restart_loss_started_runs:new[6h]), 1), 1)

  - name: restart-loss.slo-month
    interval: 4m # It reads many samples.
    rules:
      - record: workload:restart_loss_lost_runs:ratio_30d
        expr: |
          clamp_max(sum_over_time(workload:restart_loss_lost_runs:new[30d])
            / clamp_min(sum_over_time(workload:restart_loss_started_runs:new[30d]), 1), 1)
