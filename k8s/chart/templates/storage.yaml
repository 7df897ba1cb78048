{{- if .Values.exporter.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "restart-loss.metadata" (list . "-settings") }}
data:
  settings.yaml: |
    {{- .Values.settings | default dict | toYaml | nindent 4 }}
{{- $claim := .Values.ledger.claim }}
{{- if and $claim.enabled (not $claim.existing) (not .Values.ledger.secret.name) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "restart-loss.metadata" (list . "-ledger") }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $claim.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $claim.size }}
{{- end }}
{{- end }}
