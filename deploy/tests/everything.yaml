# Chart values that reach every optional line of the templates.
image:
  repository: registry.example/spe-exporter
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullSecrets: [{ name: registry }]
collectors: { symbols: true, topdown: true, l2Prefetch: true }
sysAdmin: true
sysResource: true
sampling: { maxRate: 1000000, period: 4194304, cpus: "0-3,8", physicalAddresses: false }
namespaces: { include: [shop, data], exclude: [kube-system] }
maxCgroups: 2000
log: { level: debug, format: json }
port: 9000
extraArgs: [--sharing.line-size=128]
extraEnv: [{ name: SPE_PATH_SYSFS, value: /sys }]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{ matchExpressions: [{ key: metal, operator: Exists }] }]
priorityClassName: system-node-critical
updateStrategy: { type: OnDelete }
podLabels: { team: platform }
podAnnotations: { note: "1" }
serviceAccountName: agent
podSecurityContext: { seLinuxOptions: { type: spc_t } }
podMonitor:
  enabled: true
  labels: { release: prometheus }
  lean: true
  relabelings: [{ action: replace, targetLabel: cluster, replacement: east }]
  metricRelabelings: [{ action: drop, sourceLabels: [namespace], regex: ci }]
prometheusRule:
  enabled: true
  labels: { release: prometheus }
  alertLabels: { team: platform }
  disabled: [SpeExporterCollectorDown]
  runbookUrl: https://wiki.example/runbooks
networkPolicy:
  enabled: true
  from: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: monitoring } } }]
dashboard: { enabled: true, annotations: { grafana_folder: Nodes } }
