{{- define "spe-exporter.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "spe-exporter.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "spe-exporter.labels" -}}
{{ include "spe-exporter.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* Takes the root context and further labels. */}}
{{- define "spe-exporter.metadata" -}}
{{- $root := first . -}}
name: {{ include "spe-exporter.name" $root }}
labels:
  {{- merge (include "spe-exporter.labels" $root | fromYaml) (last .) | toYaml | nindent 2 }}
{{- end }}

{{- define "spe-exporter.image" -}}
{{- with .Values.image }}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/*
files/rules.yaml with the values written in. Durations go by way of placeholders, since a new value
may be spelled like another's old one.
*/}}
{{- define "spe-exporter.rules" -}}
{{- $values := .Values.prometheusRule }}
{{- $text := .Files.Get "files/rules.yaml" }}
{{- $spellings := dict "window" "5m" "warmUp" "10m" "baseline" "1h" "fresh" "30m" "young" "45m" "spikeFor" "3m" "sustainedFor" "20m" "downFor" "8m" "faultFor" "15m" }}
{{- range $name, $spelling := $spellings }}
  {{- $text = regexReplaceAll (printf "\\b%s\\b" $spelling) $text (printf "<%s>" $name) }}
{{- end }}
{{- range $name, $duration := $values.durations }}
  {{- $text = replace (printf "<%s>" $name) $duration $text }}
{{- end }}
{{- range $name, $threshold := $values.thresholds }}
  {{- $text = regexReplaceAll (printf "[0-9.]+ # %s\\b" $name) $text (toString $threshold) }}
{{- end }}
{{- $text = replace "kubectl -n spe-exporter " (printf "kubectl -n %s " .Release.Namespace) $text }}
{{- $groups := (fromYaml $text).groups }}
{{- range $group := $groups }}
  {{- $kept := list }}
  {{- range $rule := $group.rules }}
    {{- if $rule.alert }}
      {{- $_ := set $rule "labels" (merge (dict) $values.alertLabels $rule.labels) }}
      {{- $_ := set $rule.annotations "runbook_url" (replace "docs/runbooks.md" $values.runbookUrl $rule.annotations.runbook_url) }}
    {{- end }}
    {{- if not (has $rule.alert $values.disabled) }}
      {{- $kept = append $kept $rule }}
    {{- end }}
  {{- end }}
  {{- $_ := set $group "rules" $kept }}
{{- end }}
{{- dict "groups" $groups | toYaml }}
{{- end }}
