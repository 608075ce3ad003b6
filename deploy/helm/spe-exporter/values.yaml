image:
  # No image is published. This is the name in the archive that `cargo xtask dist` builds, which
  # works once that is imported on each node. Otherwise push the image, and name your registry.
  repository: localhost/spe-exporter
  # The chart's appVersion when empty.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

collectors:
  spe: true
  sharing: true
  # Function, source line and field names in reports. This adds hostPID and the rights to read
  # every process's files: see docs/security.md.
  symbols: false
  # These two take counters from other tools.
  topdown: false
  l2Prefetch: false

# Adds CAP_SYS_ADMIN, which Debian and Ubuntu kernels ask for while kernel.perf_event_paranoid is
# above 2. Setting it to 2 on the nodes grants much less.
sysAdmin: false
# Adds CAP_SYS_RESOURCE, for Linux 5.10. There eBPF counts against a limit on locked memory that all
# of root's processes share, and this lets the agent raise its own.
sysResource: false

# A null or empty value leaves the agent's default.
sampling:
  # Samples a second for a whole node.
  maxRate: null
  # Operations between samples. Setting it turns the governor off.
  period: null
  # A CPU list such as "0-63,128-191".
  cpus: ""
  physicalAddresses: true

# Pods that are left out count under cgroup="other".
namespaces:
  include: []
  exclude: []

# Cgroups with their own series on one node.
maxCgroups: null

log:
  level: info
  format: text

port: 10912
extraArgs: []
extraEnv: []

hostPaths:
  cgroupfs: /sys/fs/cgroup
  containerLogs: /var/log/containers

resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    cpu: "1"
    memory: 512Mi

nodeSelector:
  kubernetes.io/arch: arm64
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
    effect: NoSchedule
priorityClassName: ""

# An SPE PMU has one user at a time, so a surge would only leave the new pod waiting.
updateStrategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 10%
minReadySeconds: 10

podLabels: {}
podAnnotations: {}
# The agent never calls the API server, and gets no token. This is for admission policies.
serviceAccountName: ""
# Add seLinuxOptions or appArmorProfile here.
podSecurityContext:
  seccompProfile:
    type: RuntimeDefault

podMonitor:
  enabled: false
  # What your Prometheus selects monitors by, such as `release: kube-prometheus-stack`.
  labels: {}
  interval: 30s
  # By default Prometheus's own, or the interval if that is less. The operator ignores a monitor
  # whose timeout is longer than its interval.
  scrapeTimeout: null
  # Keeps only the series that the rules read. The dashboard then counts only remote-socket HITM and
  # the verdicts `false_sharing` and `mixed`, and some panels are empty.
  lean: false
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  # What your Prometheus selects rules by.
  labels: {}
  # Added to every alert, for routing.
  alertLabels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your readers find docs/runbooks.md. Each alert appends its anchor.
  runbookUrl: docs/runbooks.md
  durations:
    # Of every rate. At least twice the scrape interval.
    window: 5m
    # How long a container is watched before it has a baseline. Longer than `window`.
    warmUp: 10m
    # How far back a baseline looks.
    baseline: 1h
    # How long a spike that goes on keeps firing.
    fresh: 30m
    # How long after `warmUp` a new container is still compared with its workload. Longer than `fresh`.
    young: 45m
    # How long each condition holds before its alert fires.
    spikeFor: 3m
    sustainedFor: 20m
    downFor: 8m
    faultFor: 15m
  thresholds:
    # Times the baseline.
    spikeFactor: 4
    # Shares of a container's load cycles.
    spikeShare: 0.02
    sustainedShare: 0.1
    # Estimated loads a second.
    minRate: 10000
    # Raw samples a second.
    minSampleRate: 1
    lossesPerMinute: 1
    # Share of a node's samples.
    unattributedShare: 0.05

# Denies all egress, and all ingress but scrapes.
networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape. Anyone may when it is empty.
  from: []

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  # The release's namespace when empty.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}
