{{- define "restart-loss.monitoring.metadata" -}}
{{ include "restart-loss.metadata" (list . "") }}
    {{- with .Values.monitoring.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* Separated by spaces. The exporter's own metrics carry the release's namespace. */}}
{{- define "restart-loss.monitoring.namespaces" -}}
{{ prepend (.Values.watch.namespaces | default list) .Release.Namespace | uniq | join " " }}
{{- end }}
