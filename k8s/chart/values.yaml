image:
  repository: restart-loss
  tag: "" # By default the chart's appVersion.
  digest: "" # Takes the place of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

exporter:
  enabled: true # False installs only the monitoring, for sidecars.

# By default the release's namespace. The Roles follow.
watch:
  namespaces: []
  allNamespaces: false

# The settings file: see docs/settings.md. It is a ConfigMap, so keep passwords in envSecret.
# For the alerts, set external_url, cluster_name and workload_labels here.
settings: {}

# A Secret of variables, such as the URLs of run stores. It need not exist.
envSecret: restart-loss-env
env: []

ledger:
  # A Secret with a postgresql:// URL. Without one the ledger is SQLite, on a claim.
  secret:
    name: ""
    key: url
  claim:
    enabled: true # False uses an emptyDir, so the ledger is lost with the pod.
    existing: ""
    size: 1Gi
    storageClass: ""

replicas: 1 # More need PostgreSQL.

# The API, the page and OTLP listen on loopback. Name a Secret with a token to open them to the cluster.
api:
  secret:
    name: ""
    key: token

# Marks the busy pods of workloads that opt in, and grants `patch` on pods: see docs/protect.md.
protect: false

rbac:
  create: true
serviceAccount:
  existing: ""
  annotations: {}

networkPolicy:
  enabled: true
  metricsFrom: [] # NetworkPolicy peers; by default anyone.
  apiFrom: []
  egress: [] # Egress rules; by default the policy says nothing of egress.

resources:
  requests:
    cpu: 50m
    memory: 192Mi
  limits:
    memory: 512Mi

podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532 # Set it to null on OpenShift.
  seccompProfile:
    type: RuntimeDefault
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
volumes: [] # Such as a database's certificate authority.
volumeMounts: []

# For the Prometheus Operator: see docs/alerts.md. It covers the release's namespace and those under `watch`.
monitoring:
  enabled: false
  labels:
    release: kube-prometheus-stack # That chart ignores objects that lack the name of its own release.
  monitor: PodMonitor # A ServiceMonitor finds no sidecar.
  openshift: false # For its user-workload monitoring: see docs/deployment.md#openshift.
  interval: 15s
  runbookUrl: docs/runbooks # Where the alerts' links lead.
  grafanaUrl: http://localhost:3000
  slo: # See docs/alerts.md#an-slo-for-runs.
    enabled: false # The recording rules.
    alert: false # The burn-rate alert, and the rules that it needs.
    objective: 0.999 # The share of runs that restarts must not destroy.
  ruleLabels: {} # For every alert, such as `environment: production`.
  alertmanager:
    enabled: true
    # The integrations of each receiver, such as pagerdutyConfigs. With none, only the inhibitions take effect.
    page: {}
    ticket: {}
  dashboard:
    enabled: true
    labels:
      grafana_dashboard: "1"
    annotations: {}
    operator: # GrafanaDashboard objects, for grafana-operator 5.
      enabled: false
      instanceLabels: {} # The labels of your Grafana object; by default `dashboards: grafana`.
      folder: restart-loss
