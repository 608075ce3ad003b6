{{- with .Values.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "spe-exporter.metadata" (list $ .labels) | nindent 2 }}
  namespace: {{ .namespace | default $.Release.Namespace | quote }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  spe-exporter.json: {{ $.Files.Get "files/dashboard.json" | fromJson | toRawJson | quote }}
{{- end }}
{{- end }}
