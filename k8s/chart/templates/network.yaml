{{- if .Values.exporter.enabled }}
apiVersion: v1
kind: Service
{{ include "restart-loss.metadata" (list . "") }}
spec:
  selector:
    {{- include "restart-loss.selector" . | nindent 4 }}
  ports:
    - name: loss-metrics
      port: 10097
      targetPort: loss-metrics
    {{- if .Values.api.secret.name }}
    - name: loss-api
      port: 10098
      targetPort: loss-api
    {{- end }}
{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "restart-loss.metadata" (list . "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "restart-loss.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    - ports:
        - port: 10097
      {{- with $policy.metricsFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if .Values.api.secret.name }}
    - ports:
        - port: 10098
      {{- with $policy.apiFrom }}
      from:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
