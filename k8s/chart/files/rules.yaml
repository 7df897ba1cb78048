# Generated from alerts/definitions.yaml by `make generate`. Edit that instead.
groups:
- name: restart-loss.pages
  interval: 5s
  rules:
  - alert: RestartLossOnDeploy
    expr: |
      (
        (
          max by (cluster, namespace, workload, workload_kind, loss) (
            restart_loss_recent_lost_runs{cause="rollout"} > 0
            or restart_loss_not_found_surge_after_rollout == 1
            or (
              sum without (certainty) (restart_loss_recent_runs{outcome="lost", cause="rollout"}) > 0
              unless on (cluster, namespace, workload, workload_kind) restart_loss_recent_lost_runs
            )
          )
          or
          # While no exporter reports the workload the page holds for 5 minutes, so that the next one does not repeat it.
          (
            max by (cluster, namespace, workload, workload_kind, loss) (ALERTS{alertname="RestartLossOnDeploy", alertstate="firing"})
            and on (cluster, namespace, workload, workload_kind)
            (last_over_time(in_flight_state_loss_count[5m]) unless on (cluster, namespace, workload, workload_kind) in_flight_state_loss_count)
          )
        )
        unless on (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
      * on (cluster, namespace, workload, workload_kind, loss) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        (
          restart_loss_loss_info or on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info[10m])
        ) and on (cluster, namespace, workload, workload_kind, job, instance) last_over_time(restart_loss_workload_info[10m])
        or (
          restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
        )
      )
      or on (cluster, namespace, workload, workload_kind, loss) (
        (
          max by (cluster, namespace, workload, workload_kind, loss) (
            restart_loss_recent_lost_runs{cause="rollout"} > 0
            or restart_loss_not_found_surge_after_rollout == 1
            or (
              sum without (certainty) (restart_loss_recent_runs{outcome="lost", cause="rollout"}) > 0
              unless on (cluster, namespace, workload, workload_kind) restart_loss_recent_lost_runs
            )
          )
          or
          # While no exporter reports the workload the page holds for 5 minutes, so that the next one does not repeat it.
          (
            max by (cluster, namespace, workload, workload_kind, loss) (ALERTS{alertname="RestartLossOnDeploy", alertstate="firing"})
            and on (cluster, namespace, workload, workload_kind)
            (last_over_time(in_flight_state_loss_count[5m]) unless on (cluster, namespace, workload, workload_kind) in_flight_state_loss_count)
          )
        )
        unless on (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
    labels:
      severity: critical
    annotations:
      cause: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "cause" }}{{ end }}
      revision: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "revision" }}{{ end }}
      incident_url: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "incident_url" }}{{ end }}
      command: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "command" }}{{ end }}
      summary: A deploy destroyed work in progress.
      description: >-
        A rollout of {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} {{ with printf "max(sum without
        (certainty) (last_over_time({__name__=~'restart_loss_recent_lost_runs|restart_loss_recent_runs', outcome=~'lost|',
        cause='rollout', loss=%q, cluster=%q, namespace=%q, workload=%q, workload_kind=%q}[5m]))) > 0" $labels.loss $labels.cluster
        $labels.namespace $labels.workload $labels.workload_kind | query -}} {{ $runs := first . | value }}destroyed {{ $runs
        }} {{ if eq $runs 1.0 }}run{{ else }}runs{{ end }} {{- else }}was followed by a surge of not-found answers{{ end }}
        in the last 15 minutes. The next rollout, or a rollback, may do the same.
      runbook_url: docs/runbooks/RestartLossOnDeploy.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossStateLost
    expr: |
      (
        (
          max by (cluster, namespace, workload, workload_kind, loss) (
            restart_loss_recent_lost_runs
            or (in_flight_state_loss_count unless on (cluster, namespace, workload, workload_kind) restart_loss_recent_lost_runs)
          ) > 0
          or
          # The same hold.
          (
            max by (cluster, namespace, workload, workload_kind, loss) (
              last_over_time(restart_loss_recent_lost_runs[5m]) or last_over_time(in_flight_state_loss_count[5m])
            ) > 0
            and on (cluster, namespace, workload, workload_kind, loss) ALERTS{alertname="RestartLossStateLost", alertstate="firing"}
            unless on (cluster, namespace, workload, workload_kind) in_flight_state_loss_count
          )
        )
        unless on (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
      * on (cluster, namespace, workload, workload_kind, loss) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        (
          restart_loss_loss_info or on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info[10m])
        ) and on (cluster, namespace, workload, workload_kind, job, instance) last_over_time(restart_loss_workload_info[10m])
        or (
          restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
        )
      )
      or on (cluster, namespace, workload, workload_kind, loss) (
        (
          max by (cluster, namespace, workload, workload_kind, loss) (
            restart_loss_recent_lost_runs
            or (in_flight_state_loss_count unless on (cluster, namespace, workload, workload_kind) restart_loss_recent_lost_runs)
          ) > 0
          or
          # The same hold.
          (
            max by (cluster, namespace, workload, workload_kind, loss) (
              last_over_time(restart_loss_recent_lost_runs[5m]) or last_over_time(in_flight_state_loss_count[5m])
            ) > 0
            and on (cluster, namespace, workload, workload_kind, loss) ALERTS{alertname="RestartLossStateLost", alertstate="firing"}
            unless on (cluster, namespace, workload, workload_kind) in_flight_state_loss_count
          )
        )
        unless on (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
    labels:
      severity: critical
    annotations:
      cause: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "cause" }}{{ end }}
      revision: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "revision" }}{{ end }}
      incident_url: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "incident_url" }}{{ end }}
      command: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "command" }}{{ end }}
      summary: A restart destroyed work in progress.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} lost {{ $value }} {{ if eq $value 1.0 }}run{{
        else }}runs{{ end }} to a restart {{- with printf "max by (cause) ({__name__=~'restart_loss_recent_lost_runs|restart_loss_recent_runs',
        outcome=~'lost|', loss=%q, cluster=%q, namespace=%q, workload=%q, workload_kind=%q}) > 0" $labels.loss $labels.cluster
        $labels.namespace $labels.workload $labels.workload_kind | query }} ({{ range $i, $s := sortByLabel "cause" . }}{{
        if $i }}, {{ end }}{{ label "cause" $s }}{{ end }}){{ end }} in the last 15 minutes.
      runbook_url: docs/runbooks/RestartLossStateLost.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
- name: restart-loss.workloads
  rules:
  - alert: RestartLossTicketed
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
      * on (cluster, namespace, workload, workload_kind, loss) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        (
          restart_loss_loss_info or on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info[10m])
        ) and on (cluster, namespace, workload, workload_kind, job, instance) last_over_time(restart_loss_workload_info[10m])
        or (
          restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
        )
      )
      or on (cluster, namespace, workload, workload_kind, loss) (
        max by (cluster, namespace, workload, workload_kind, loss) (
          restart_loss_loss_info{notify="ticket"}
          unless on (cluster, namespace, workload, workload_kind, loss) restart_loss_loss_info{notify="page"}
          or
          last_over_time(restart_loss_loss_info{notify="ticket"}[5m])
          unless on (cluster, namespace, workload, workload_kind, loss) last_over_time(restart_loss_loss_info{notify="page"}[5m])
        )
      )
    labels:
      severity: warning
    annotations:
      cause: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "cause" }}{{ end }}
      revision: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "revision" }}{{ end }}
      incident_url: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "incident_url" }}{{ end }}
      command: >-
        {{ with printf "restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}
        or last_over_time(restart_loss_loss_info{cluster=%[1]q, namespace=%[2]q, workload=%[3]q, workload_kind=%[4]q, loss=%[5]q}[10m])"
        $labels.cluster $labels.namespace $labels.workload $labels.workload_kind $labels.loss | query }}{{ first . | label
        "command" }}{{ end }}
      summary: A restart destroyed work in a workload that is set not to page.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} {{ with printf "max(last_over_time(restart_loss_recent_lost_runs{loss=%q,
        cluster=%q, namespace=%q, workload=%q, workload_kind=%q}[5m]))" $labels.loss $labels.cluster $labels.namespace $labels.workload
        $labels.workload_kind | query -}} {{ $runs := first . | value }}lost {{ $runs }} {{ if eq $runs 1.0 }}run{{ else }}runs{{
        end }} to a restart {{- else }}had a surge of not-found answers after a rollout{{ end }}. Nobody was paged, because
        of its restart-loss/alert annotation.
      runbook_url: docs/runbooks/RestartLossTicketed.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossRunsStranded
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (
          sum without (certainty, cause) (max_over_time(restart_loss_recent_runs{outcome="stranded"}[5m]))
        ) > 0
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (
          sum without (certainty, cause) (max_over_time(restart_loss_recent_runs{outcome="stranded"}[5m]))
        ) > 0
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
      summary: Runs are still open after a restart, and nothing picked them up.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} left {{ $value }} {{ if eq $value 1.0 }}run{{
        else }}runs{{ end }} stranded after a restart {{- with printf "max by (cause) (max_over_time(restart_loss_recent_runs{outcome='stranded',
        cluster=%q, namespace=%q, workload=%q, workload_kind=%q}[5m])) > 0" $labels.cluster $labels.namespace $labels.workload
        $labels.workload_kind | query }} ({{ range $i, $s := sortByLabel "cause" . }}{{ if $i }}, {{ end }}{{ label "cause"
        $s }}{{ end }}){{ end }}. A stranded run is still recorded as open, but no process is working on it.
      runbook_url: docs/runbooks/RestartLossRunsStranded.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossSuspected
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_suspected_runs[5m])) > 0
        # A suspicion often comes just before its proof or its withdrawal, so a new one has to last for 2 minutes.
        and on (cluster, namespace, workload, workload_kind)
        (restart_loss_recent_suspected_runs > 0 or ALERTS{alertname="RestartLossSuspected", alertstate="firing"})
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_suspected_runs[5m])) > 0
        # A suspicion often comes just before its proof or its withdrawal, so a new one has to last for 2 minutes.
        and on (cluster, namespace, workload, workload_kind)
        (restart_loss_recent_suspected_runs > 0 or ALERTS{alertname="RestartLossSuspected", alertstate="firing"})
      )
    for: 2m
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
      summary: A restart probably harmed runs.
      description: >-
        A restart of {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} probably harmed {{ $value
        }} {{ if eq $value 1.0 }}run{{ else }}runs{{ end }}, though the evidence does not prove it.
      runbook_url: docs/runbooks/RestartLossSuspected.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossEffectsRepeated
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_repeated_effects[5m])) > 0
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_repeated_effects[5m])) > 0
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
      summary: A restart made runs repeat their side effects.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} repeated {{ $value }} side {{ if eq $value
        1.0 }}effect{{ else }}effects{{ end }} with no idempotency key, because work was done again after a restart.
      runbook_url: docs/runbooks/RestartLossEffectsRepeated.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossForcedKill
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (
          max_over_time(restart_loss_recent_forced_busy_deaths[5m])
        ) > 0
        and on (cluster, namespace, workload, workload_kind)
        (restart_loss_recent_forced_busy_deaths > 0 or ALERTS{alertname="RestartLossForcedKill", alertstate="firing"})
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (
          max_over_time(restart_loss_recent_forced_busy_deaths[5m])
        ) > 0
        and on (cluster, namespace, workload, workload_kind)
        (restart_loss_recent_forced_busy_deaths > 0 or ALERTS{alertname="RestartLossForcedKill", alertstate="firing"})
      )
    for: 1m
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
      summary: A container was killed when its grace period ran out.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} had {{ $value }} {{ if eq $value 1.0 }}container{{
        else }}containers{{ end }} killed at the end of the grace period in the last 15 minutes. That may have cut off work
        in progress.
      runbook_url: docs/runbooks/RestartLossForcedKill.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossCheckpointLag
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (checkpoint_lag)
        >
        max by (cluster, namespace, workload, workload_kind) (restart_loss_step_interval_seconds)
        or max by (cluster, namespace, workload, workload_kind) (last_over_time(checkpoint_lag[5m]))
        and on (cluster, namespace, workload, workload_kind) ALERTS{alertname="RestartLossCheckpointLag", alertstate="firing"}
        and on (cluster, namespace, workload, workload_kind) (
          last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
        )
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (checkpoint_lag)
        >
        max by (cluster, namespace, workload, workload_kind) (restart_loss_step_interval_seconds)
        or max by (cluster, namespace, workload, workload_kind) (last_over_time(checkpoint_lag[5m]))
        and on (cluster, namespace, workload, workload_kind) ALERTS{alertname="RestartLossCheckpointLag", alertstate="firing"}
        and on (cluster, namespace, workload, workload_kind) (
          last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
        )
      )
    for: 2m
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
      summary: A run has gone longer than a step without a checkpoint.
      description: >-
        A run of {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} has saved no durable checkpoint
        for {{ humanizeDuration $value }}, which is longer than its step interval. A restart now would destroy that work.
      runbook_url: docs/runbooks/RestartLossCheckpointLag.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossNotFoundsFollowRestarts
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_correlation_significant[5m])) == 1
        unless on (cluster, namespace, workload, workload_kind)
        last_over_time(ALERTS{alertname=~"RestartLossOnDeploy|RestartLossStateLost|RestartLossTicketed", alertstate="firing"}[1h])
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_correlation_significant[5m])) == 1
        unless on (cluster, namespace, workload, workload_kind)
        last_over_time(ALERTS{alertname=~"RestartLossOnDeploy|RestartLossStateLost|RestartLossTicketed", alertstate="firing"}[1h])
      )
    for: 2m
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
      summary: Not-found answers rise around restarts.
      description: >-
        {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} answered "not found" far more often around
        its restarts than at other times in the last hour. The restarts probably destroy state.
      runbook_url: docs/runbooks/RestartLossNotFoundsFollowRestarts.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossBlind
    expr: |
      (
        (
          max by (cluster, namespace, workload, workload_kind, reason) (
            restart_loss_blind{reason=~"logs_unread|json_rpc|silent_recreation|no_end|unread_route|silent_worker"}
            unless on (cluster, namespace, workload, workload_kind) restart_loss_processes == 0
            # The count of processes is among the figures that a failure to judge leaves unknown.
            or restart_loss_blind{reason="not_judged"}
          ) == 1
          unless on (cluster, namespace, workload, workload_kind) restart_loss_blind == 0
          or max by (cluster, namespace, workload, workload_kind, reason) (
            ALERTS{alertname="RestartLossBlind", alertstate="firing", reason!="no_evidence"}
          ) and on (cluster, namespace, workload, workload_kind) (
            last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
          )
        )
        and on (cluster, namespace, workload, workload_kind) count by (cluster, namespace, workload, workload_kind) (
          max by (cluster, namespace, workload, workload_kind, reason) (
            restart_loss_blind{reason=~"logs_unread|json_rpc|silent_recreation|no_end|unread_route|silent_worker"}
            unless on (cluster, namespace, workload, workload_kind) restart_loss_processes == 0
            # The count of processes is among the figures that a failure to judge leaves unknown.
            or restart_loss_blind{reason="not_judged"}
          ) == 1
          unless on (cluster, namespace, workload, workload_kind) restart_loss_blind == 0
          or max by (cluster, namespace, workload, workload_kind, reason) (
            ALERTS{alertname="RestartLossBlind", alertstate="firing", reason!="no_evidence"}
          ) and on (cluster, namespace, workload, workload_kind) (
            last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
          )
        ) == 1
      )
      * on (cluster, namespace, workload, workload_kind) group_right (reason) max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind, reason) (
        max by (cluster, namespace, workload, workload_kind, reason) (
          restart_loss_blind{reason=~"logs_unread|json_rpc|silent_recreation|no_end|unread_route|silent_worker"}
          unless on (cluster, namespace, workload, workload_kind) restart_loss_processes == 0
          # The count of processes is among the figures that a failure to judge leaves unknown.
          or restart_loss_blind{reason="not_judged"}
        ) == 1
        unless on (cluster, namespace, workload, workload_kind) restart_loss_blind == 0
        or max by (cluster, namespace, workload, workload_kind, reason) (
          ALERTS{alertname="RestartLossBlind", alertstate="firing", reason!="no_evidence"}
        ) and on (cluster, namespace, workload, workload_kind) (
          last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
        )
      )
    for: 15m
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
      summary: A workload's losses cannot be seen.
      description: >-
        A loss in {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} would go unseen, because {{ if
        eq $labels.reason "logs_unread" }}its logs are not being read {{- else if eq $labels.reason "json_rpc" }}its run ids
        and errors appear only in request bodies, which are not logged {{- else if eq $labels.reason "no_end" }}its log patterns
        have matched the start of a run but never an end {{- else if eq $labels.reason "unread_route" }}it answered 404s after
        a restart on a route where no run id is read {{- else if eq $labels.reason "silent_worker" }}it is a queue worker
        whose log does not show its jobs {{- else if eq $labels.reason "not_judged" }}judging it fails with an internal error
        {{- else }}it silently creates a new session in place of a missing one{{ end }}.
      runbook_url: docs/runbooks/RestartLossBlind.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossBlind
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (
          restart_loss_blind{reason="no_access_log"}
          or restart_loss_blind{reason="no_evidence"}
          and on (cluster, namespace, workload, workload_kind) restart_loss_build_info{placement="sidecar"}
        ) == 1
        unless on (cluster, namespace, workload, workload_kind) restart_loss_blind == 0
        or max by (cluster, namespace, workload, workload_kind) (
          ALERTS{alertname="RestartLossBlind", alertstate="firing", reason="no_evidence"}
        ) and on (cluster, namespace, workload, workload_kind) (
          last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
        )
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (
          restart_loss_blind{reason="no_access_log"}
          or restart_loss_blind{reason="no_evidence"}
          and on (cluster, namespace, workload, workload_kind) restart_loss_build_info{placement="sidecar"}
        ) == 1
        unless on (cluster, namespace, workload, workload_kind) restart_loss_blind == 0
        or max by (cluster, namespace, workload, workload_kind) (
          ALERTS{alertname="RestartLossBlind", alertstate="firing", reason="no_evidence"}
        ) and on (cluster, namespace, workload, workload_kind) (
          last_over_time(restart_loss_blind[5m]) unless on (cluster, namespace, workload, workload_kind) restart_loss_blind
        )
      )
    for: 24h
    labels:
      severity: warning
      reason: no_evidence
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
      summary: A workload's losses cannot be seen.
      description: >-
        A loss in {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} may go unseen, because its logs
        have shown no run for a day.
      runbook_url: docs/runbooks/RestartLossBlind.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
- name: restart-loss.exporter
  rules:
  - alert: RestartLossSourceDown
    expr: |
      min by (cluster, namespace, workload, workload_kind, source, name) (restart_loss_source_up{required="true"}) == 0
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: restart-loss cannot use one of its sources.
      description: >-
        restart-loss {{ with $labels.workload }}in {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ . }} {{- else }}in
        namespace {{ $labels.namespace }}{{ end }} has been unable to use {{ $labels.source }}{{ with $labels.name }} ({{
        . }}){{ end }} for 5 minutes, so losses may be reported late or not at all.
      runbook_url: docs/runbooks/RestartLossSourceDown.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-exporter?var-namespace={{ $labels.namespace }}
  - alert: RestartLossEvidenceDropped
    expr: |
      max by (cluster, namespace, workload, workload_kind, reason) (
        max_over_time(restart_loss_recent_drops{reason!~"long_line|long_path|long_id|bad_id|not_an_event|proxy_no_pod|otlp_unwatched"}[5m])
      ) > 0
    labels:
      severity: warning
    annotations:
      summary: restart-loss has missed evidence.
      description: >-
        restart-loss {{ with $labels.workload }}in {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ . }} {{- else }}in
        namespace {{ $labels.namespace }}{{ end }} dropped {{ printf "%.0f" $value }} {{ if eq $value 1.0 }}piece{{ else }}pieces{{
        end }} of evidence ({{ $labels.reason }}), so a loss may go unseen.
      runbook_url: docs/runbooks/RestartLossEvidenceDropped.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-exporter?var-namespace={{ $labels.namespace }}
  - alert: RestartLossEvidenceDropped
    expr: |
      (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_log_gaps[5m])) > 0
        unless on (cluster, namespace, workload, workload_kind) min by (cluster, namespace, workload, workload_kind) (restart_loss_blind) == 1
      )
      * on (cluster, namespace, workload, workload_kind) group_right () max without (job, instance, pod, container, endpoint, service, node, pod_template_hash, controller_revision_hash, prometheus, prometheus_replica, cause, revision, notify, incident_url, command) (
        restart_loss_workload_info or on (cluster, namespace, workload, workload_kind) last_over_time(restart_loss_workload_info[10m])
      )
      or on (cluster, namespace, workload, workload_kind) (
        max by (cluster, namespace, workload, workload_kind) (max_over_time(restart_loss_recent_log_gaps[5m])) > 0
        unless on (cluster, namespace, workload, workload_kind) min by (cluster, namespace, workload, workload_kind) (restart_loss_blind) == 1
      )
    labels:
      severity: warning
      reason: log_gap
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
      summary: restart-loss has missed evidence.
      description: >-
        Part of the log of {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ $labels.workload }} could not be read or
        kept, so a loss may go unseen.
      runbook_url: docs/runbooks/RestartLossEvidenceDropped.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-workload?var-namespace={{ $labels.namespace }}&var-workload={{ $labels.workload
        }}
  - alert: RestartLossExporterGone
    expr: |
      max by (cluster, namespace) (last_over_time(restart_loss_build_info{placement="standalone"}[6h]))
      unless on (cluster, namespace) restart_loss_build_info{placement="standalone"}
      unless on (cluster, namespace) max_over_time(up{job=~".*restart-loss.*"}[5m]) == 0
      # The exporter's own `cluster_name` is not on `up`.
      unless on (namespace) max_over_time(up{job=~".*restart-loss.*", cluster=""}[5m]) == 0
    for: 10m
    labels:
      severity: warning
      reason: absent
    annotations:
      summary: restart-loss is not reporting.
      description: >-
        restart-loss in namespace {{ $labels.namespace }} has had no running pod for 10 minutes, so losses in the workloads
        that it watched will not page.
      runbook_url: docs/runbooks/RestartLossExporterGone.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-exporter?var-namespace={{ $labels.namespace }}
  - alert: RestartLossExporterGone
    expr: |
      count by (cluster, namespace) (
        up{job=~".*restart-loss.*"} == 0
        and up{job=~".*restart-loss.*"} offset 5m == 0
        and max_over_time(up{job=~".*restart-loss.*"}[5m]) == 0
      )
    for: 5m
    labels:
      severity: warning
      reason: unreachable
    annotations:
      summary: restart-loss is not reporting.
      description: >-
        Prometheus has been unable to scrape restart-loss in {{ $value }} {{ if eq $value 1.0 }}pod{{ else }}pods{{ end }}
        of namespace {{ $labels.namespace }} for 10 minutes, so a loss there may not page.
      runbook_url: docs/runbooks/RestartLossExporterGone.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-exporter?var-namespace={{ $labels.namespace }}
  - alert: RestartLossExporterGone
    expr: |
      max by (cluster, namespace, workload, workload_kind) (
        timestamp(restart_loss_last_judged_timestamp_seconds) - restart_loss_last_judged_timestamp_seconds
      ) > 300
    for: 5m
    labels:
      severity: warning
      reason: stalled
    annotations:
      summary: restart-loss is not reporting.
      description: >-
        restart-loss {{ with $labels.workload }}in {{ $labels.workload_kind }} {{ $labels.namespace }}/{{ . }} {{- else }}in
        namespace {{ $labels.namespace }}{{ end }} answers scrapes but has stopped judging runs, so its metrics are stale
        and a loss may not page.
      runbook_url: docs/runbooks/RestartLossExporterGone.md
      dashboard_url: >-
        http://localhost:3000/d/restart-loss-exporter?var-namespace={{ $labels.namespace }}
