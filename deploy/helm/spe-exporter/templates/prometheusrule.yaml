{{- if .Values.prometheusRule.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "spe-exporter.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  {{- include "spe-exporter.rules" . | nindent 2 }}
{{- end }}
