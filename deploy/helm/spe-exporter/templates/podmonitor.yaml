{{- with .Values.podMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "spe-exporter.metadata" (list $ .labels) | nindent 2 }}
  namespace: {{ $.Release.Namespace | quote }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "spe-exporter.selector" $ | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .interval }}
      {{- with .scrapeTimeout }}
      scrapeTimeout: {{ . }}
      {{- end }}
      # `namespace`, `pod` and `container` name the workload, not the agent.
      honorLabels: true
      relabelings:
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
        # The pod's address would start new series, with no baseline, at each rollout of the agent.
        - action: replace
          sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        {{- with .relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if or .lean .metricRelabelings }}
      metricRelabelings:
        {{- if .lean }}
        - action: keep
          sourceLabels: [__name__, level, verdict]
          regex: "\
            spe_hitm(_cycles|_samples)?_total;remote_socket;|\
            spe_contended_load(s|_cycles)_total;;(false_sharing|mixed)|\
            spe_(load_cycles|samples|intervals|losses|sampled_cpu_seconds|pmu_.+)_total;.*|\
            spe_(build_info|cpus|collector_up);.*"
        {{- end }}
        {{- with .metricRelabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
