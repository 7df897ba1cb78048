{{- $given := .Values.monitoring.dashboard }}
{{- if and .Values.monitoring.enabled $given.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "restart-loss.metadata" (list . "-dashboards") }}
    {{- with $given.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with $given.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- (.Files.Glob "files/*.json").AsConfig | nindent 2 }}
{{- end }}
