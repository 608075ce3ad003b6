# Made from the Helm chart by `cargo xtask manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: spe-exporter
  labels:
    # Stricter levels refuse host mounts and these capabilities. The pod is not `privileged`.
    pod-security.kubernetes.io/enforce: privileged
---
# Source: spe-exporter/templates/dashboard.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: spe-exporter
  labels:
    app.kubernetes.io/instance: spe-exporter
    app.kubernetes.io/name: spe-exporter
    app.kubernetes.io/version: 0.1.0
    grafana_dashboard: "1"
  namespace: "spe-exporter"
data:
  spe-exporter.json: "{\"description\":\"From spe-exporter: cluster, then namespace, then container.\",\"graphTooltip\":1,\"panels\":[{\"collapsed\":false,\"gridPos\":{\"h\":1,\"w\":24,\"x\":0,\"y\":0},\"id\":1,\"panels\":[],\"title\":\"Cluster\",\"type\":\"row\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Estimated loads a second that hit a line which the other socket had modified.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this namespace\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}\"}],\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":1},\"id\":2,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace) (rate(spe_hitm_total{job=~\\\"$job\\\", namespace!=\\\"\\\", level=\\\"remote_socket\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"Remote-socket HITM by namespace\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"The share of load cycles spent on HITM loads, at any distance.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this namespace\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}\"}],\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":1},\"id\":3,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace) (rate(spe_hitm_cycles_total{job=~\\\"$job\\\", namespace!=\\\"\\\"}[$__rate_interval])) / (sum by (namespace) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace!=\\\"\\\"}[$__rate_interval])) > 0))\",\"legendFormat\":\"{{namespace}}\",\"refId\":\"A\"}],\"title\":\"HITM cost by namespace\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Load cycles a second on falsely shared lines, for the costliest containers.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this container\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}&var-pod=${__field.labels.pod}&var-container=${__field.labels.container}\"}],\"min\":0,\"unit\":\"short\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":1},\"id\":4,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace, pod, container) (rate(spe_contended_load_cycles_total{job=~\\\"$job\\\", namespace!=\\\"\\\", verdict=~\\\"false_sharing|mixed\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{namespace}}/{{pod}}/{{container}}\",\"refId\":\"A\"}],\"title\":\"Cycles lost to false sharing\",\"type\":\"timeseries\"},{\"collapsed\":false,\"gridPos\":{\"h\":1,\"w\":24,\"x\":0,\"y\":9},\"id\":5,\"panels\":[],\"title\":\"Namespace $namespace\",\"type\":\"row\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Estimated loads a second that hit a line which the other socket had modified.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this container\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}&var-pod=${__field.labels.pod}&var-container=${__field.labels.container}\"}],\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":10},\"id\":6,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace, pod, container) (rate(spe_hitm_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", level=\\\"remote_socket\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{pod}}/{{container}}\",\"refId\":\"A\"}],\"title\":\"Remote-socket HITM by container\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"The share of load cycles spent on those loads.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this container\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}&var-pod=${__field.labels.pod}&var-container=${__field.labels.container}\"}],\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":10},\"id\":7,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace, pod, container) (rate(spe_hitm_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", level=\\\"remote_socket\\\"}[$__rate_interval])) / (sum by (namespace, pod, container) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\"}[$__rate_interval])) > 0))\",\"legendFormat\":\"{{pod}}/{{container}}\",\"refId\":\"A\"}],\"title\":\"Remote-socket HITM cost\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"The share of load cycles that padding could save.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"links\":[{\"title\":\"Show this container\",\"url\":\"/d/spe-exporter?${__url_time_range}&${datasource:queryparam}&${job:queryparam}&var-namespace=${__field.labels.namespace}&var-pod=${__field.labels.pod}&var-container=${__field.labels.container}\"}],\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":10},\"id\":8,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (namespace, pod, container) (rate(spe_contended_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", verdict=~\\\"false_sharing|mixed\\\"}[$__rate_interval])) / (sum by (namespace, pod, container) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\"}[$__rate_interval])) > 0))\",\"legendFormat\":\"{{pod}}/{{container}}\",\"refId\":\"A\"}],\"title\":\"False sharing cost\",\"type\":\"timeseries\"},{\"collapsed\":false,\"gridPos\":{\"h\":1,\"w\":24,\"x\":0,\"y\":18},\"id\":9,\"panels\":[],\"title\":\"Pod $pod, container $container\",\"type\":\"row\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Estimated loads a second that hit a line which another core had modified.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":19},\"id\":10,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (level) (rate(spe_hitm_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval]))\",\"legendFormat\":\"{{level}}\",\"refId\":\"A\"}],\"title\":\"HITM by distance\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Load cycles by where the data came from.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":19},\"id\":11,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (level) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / scalar(sum(rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{level}}\",\"refId\":\"A\"}],\"title\":\"Where load cycles go\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"The share of load cycles spent on contended lines, by why they move.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":19},\"id\":12,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (verdict) (rate(spe_contended_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / scalar(sum(rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{verdict}}\",\"refId\":\"A\"}],\"title\":\"Contention by verdict\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Cycles from a load's dispatch to its completion.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"suffix: cycles\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":27},\"id\":13,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (level) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / (sum by (level) (rate(spe_loads_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{level}}\",\"refId\":\"A\"}],\"title\":\"Mean load latency\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"`spe-exporter report` names their fields.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"short\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":27},\"id\":14,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (container) (spe_false_sharing_lines{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"})\",\"legendFormat\":\"{{container}}\",\"refId\":\"A\"}],\"title\":\"Falsely shared lines\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"The evidence behind this row. Below about one a second, the estimates are noisy.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":27},\"id\":15,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (container) (rate(spe_hitm_samples_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval]))\",\"legendFormat\":\"{{container}}\",\"refId\":\"A\"}],\"title\":\"Raw HITM samples\",\"type\":\"timeseries\"},{\"collapsed\":false,\"gridPos\":{\"h\":1,\"w\":24,\"x\":0,\"y\":35},\"id\":16,\"panels\":[],\"title\":\"Does it matter to $pod?\",\"type\":\"row\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Contention is worth fixing when both are high. Needs the topdown collector.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":36},\"id\":17,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (container) (rate(spe_pmu_topdown_slots_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\", category=\\\"backend_bound\\\"}[$__rate_interval])) / (sum by (container) (rate(spe_pmu_topdown_slots_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{container}}: backend-bound share of slots\",\"refId\":\"A\"},{\"expr\":\"sum by (container) (rate(spe_hitm_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / (sum by (container) (rate(spe_load_cycles_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{container}}: HITM share of load cycles\",\"refId\":\"B\"}],\"title\":\"Backend bound beside HITM cost\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Issue slots by what became of them. Needs the topdown collector.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":36},\"id\":18,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (category) (rate(spe_pmu_topdown_slots_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / scalar(sum(rate(spe_pmu_topdown_slots_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{category}}\",\"refId\":\"A\"}],\"title\":\"Topdown level 1\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Where prefetches found their line. Needs the l2-prefetch collector, on AMD.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":36},\"id\":19,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (result) (rate(spe_pmu_l2_prefetches_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) / scalar(sum(rate(spe_pmu_l2_prefetches_total{job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\", container=~\\\"$container\\\"}[$__rate_interval])) > 0)\",\"legendFormat\":\"{{result}}\",\"refId\":\"A\"}],\"title\":\"L2 prefetch outcomes\",\"type\":\"timeseries\"},{\"collapsed\":false,\"gridPos\":{\"h\":1,\"w\":24,\"x\":0,\"y\":44},\"id\":20,\"panels\":[],\"title\":\"Nodes and agents\",\"type\":\"row\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Estimated HITM loads a second of host services, and of `other` and `unknown`.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":45},\"id\":21,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (instance, cgroup) (rate(spe_hitm_total{job=~\\\"$job\\\", instance=~\\\"$instance\\\", pod=\\\"\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{instance}} {{cgroup}}\",\"refId\":\"A\"}],\"title\":\"HITM outside pods\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Only `sampling` CPUs add to the other panels.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":60,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"normal\"}},\"min\":0,\"unit\":\"short\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":45},\"id\":22,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (state) (spe_cpus{job=~\\\"$job\\\", instance=~\\\"$instance\\\"})\",\"legendFormat\":\"{{state}}\",\"refId\":\"A\"}],\"title\":\"CPUs by state\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Raw samples a second, which the governor keeps within its budget.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":45},\"id\":23,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (instance) (rate(spe_samples_total{job=~\\\"$job\\\", instance=~\\\"$instance\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{instance}}\",\"refId\":\"A\"}],\"title\":\"Samples\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Loss events a second. Estimates are low while these last.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"ops\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":0,\"y\":53},\"id\":24,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"sum by (reason) (rate(spe_losses_total{job=~\\\"$job\\\", instance=~\\\"$instance\\\"}[$__rate_interval]))\",\"legendFormat\":\"{{reason}}\",\"refId\":\"A\"}],\"title\":\"Losses\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"User and system time of the agent's process, as a share of one core.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"percentunit\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":8,\"y\":53},\"id\":25,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, sum by (instance) (rate(process_cpu_seconds_total{job=~\\\"$job\\\", instance=~\\\"$instance\\\"}[$__rate_interval])))\",\"legendFormat\":\"{{instance}}\",\"refId\":\"A\"}],\"title\":\"Agent CPU\",\"type\":\"timeseries\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"description\":\"Resident memory.\",\"fieldConfig\":{\"defaults\":{\"custom\":{\"fillOpacity\":10,\"showPoints\":\"never\",\"stacking\":{\"mode\":\"none\"}},\"min\":0,\"unit\":\"bytes\"},\"overrides\":[]},\"gridPos\":{\"h\":8,\"w\":8,\"x\":16,\"y\":53},\"id\":26,\"options\":{\"tooltip\":{\"mode\":\"multi\",\"sort\":\"desc\"}},\"targets\":[{\"expr\":\"topk(10, max by (instance) (process_resident_memory_bytes{job=~\\\"$job\\\", instance=~\\\"$instance\\\"}))\",\"legendFormat\":\"{{instance}}\",\"refId\":\"A\"}],\"title\":\"Agent memory\",\"type\":\"timeseries\"}],\"refresh\":\"1m\",\"schemaVersion\":39,\"tags\":[\"spe-exporter\"],\"templating\":{\"list\":[{\"name\":\"datasource\",\"query\":\"prometheus\",\"type\":\"datasource\"},{\"current\":{\"text\":\"All\",\"value\":\"$__all\"},\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"includeAll\":true,\"multi\":true,\"name\":\"job\",\"query\":\"label_values(spe_build_info, job)\",\"refresh\":2,\"sort\":1,\"type\":\"query\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"name\":\"namespace\",\"query\":\"label_values({__name__=~\\\"spe_samples_total|spe_pmu_.+_total\\\", job=~\\\"$job\\\"}, namespace)\",\"refresh\":2,\"sort\":1,\"type\":\"query\"},{\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"name\":\"pod\",\"query\":\"label_values({__name__=~\\\"spe_samples_total|spe_pmu_.+_total\\\", job=~\\\"$job\\\", namespace=\\\"$namespace\\\"}, pod)\",\"refresh\":2,\"sort\":1,\"type\":\"query\"},{\"allValue\":\".*\",\"current\":{\"text\":\"All\",\"value\":\"$__all\"},\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"includeAll\":true,\"multi\":true,\"name\":\"container\",\"query\":\"label_values({__name__=~\\\"spe_samples_total|spe_pmu_.+_total\\\", job=~\\\"$job\\\", namespace=\\\"$namespace\\\", pod=\\\"$pod\\\"}, container)\",\"refresh\":2,\"sort\":1,\"type\":\"query\"},{\"allValue\":\".*\",\"current\":{\"text\":\"All\",\"value\":\"$__all\"},\"datasource\":{\"type\":\"prometheus\",\"uid\":\"${datasource}\"},\"includeAll\":true,\"multi\":true,\"name\":\"instance\",\"query\":\"label_values(spe_build_info{job=~\\\"$job\\\"}, instance)\",\"refresh\":2,\"sort\":1,\"type\":\"query\"}]},\"time\":{\"from\":\"now-3h\",\"to\":\"now\"},\"title\":\"Cache-line contention\",\"uid\":\"spe-exporter\"}"

---
# Source: spe-exporter/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: spe-exporter
  labels:
    app.kubernetes.io/instance: spe-exporter
    app.kubernetes.io/name: spe-exporter
    app.kubernetes.io/version: 0.1.0
  namespace: "spe-exporter"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: spe-exporter
      app.kubernetes.io/instance: "spe-exporter"
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: spe-exporter
        app.kubernetes.io/name: spe-exporter
        app.kubernetes.io/version: 0.1.0
    spec:
      automountServiceAccountToken: false
      # A Service named `spe` would otherwise set SPE_* variables, which the agent reads as flags.
      enableServiceLinks: false
      hostPID: false
      nodeSelector:
        kubernetes.io/arch: arm64
        kubernetes.io/os: linux
      securityContext:
        seccompProfile:
          type: RuntimeDefault
      tolerations:
      - effect: NoSchedule
        operator: Exists
      containers:
        - name: spe-exporter
          image: "localhost/spe-exporter:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            # A node without SPE reports the cause in a metric, and holds up no rollout.
            - --sampling.optional
            - --web.listen-address=:10912
            - --no-collector.l2-prefetch
            - --collector.sharing
            - --collector.spe
            - --no-collector.symbols
            - --no-collector.topdown
            - --sampling.physical-addresses=true
            - --log.level=info
            - --log.format=text
          # Variables and not flags, so that `kubectl exec ... doctor` looks in the same places.
          env:
            - name: SPE_PATH_CGROUPFS
              value: /host/sys/fs/cgroup
            - name: SPE_PATH_CONTAINER_LOGS
              value: /host/var/log/containers
          ports:
            - name: metrics
              containerPort: 10912
          startupProbe:
            httpGet:
              path: /-/healthy
              port: metrics
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet:
              path: /-/healthy
              port: metrics
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /-/ready
              port: metrics
            timeoutSeconds: 5
          resources:
            limits:
              cpu: "1"
              memory: 512Mi
            requests:
              cpu: 50m
              memory: 128Mi
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            # Kubernetes does not allow `false` beside CAP_SYS_ADMIN.
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - IPC_LOCK
          volumeMounts:
            - name: cgroupfs
              mountPath: /host/sys/fs/cgroup
              readOnly: true
            - name: container-logs
              mountPath: /host/var/log/containers
              readOnly: true
            - name: control
              mountPath: /run/spe-exporter
      volumes:
        - name: cgroupfs
          hostPath:
            path: "/sys/fs/cgroup"
            type: Directory
        - name: container-logs
          hostPath:
            path: "/var/log/containers"
            type: Directory
        - name: control
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi

---
# Source: spe-exporter/templates/podmonitor.yaml
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: spe-exporter
  labels:
    app.kubernetes.io/instance: spe-exporter
    app.kubernetes.io/name: spe-exporter
    app.kubernetes.io/version: 0.1.0
  namespace: "spe-exporter"
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: spe-exporter
      app.kubernetes.io/instance: "spe-exporter"
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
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

---
# Source: spe-exporter/templates/prometheusrule.yaml
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: spe-exporter
  labels:
    app.kubernetes.io/instance: spe-exporter
    app.kubernetes.io/name: spe-exporter
    app.kubernetes.io/version: 0.1.0
  namespace: "spe-exporter"
spec:
  groups:
  - name: spe-exporter.contention
    rules:
    - expr: sum without (level) (rate(spe_load_cycles_total{cgroup!~"other|unknown"}[5m]))
      record: cgroup:spe_load_cycles:rate
    - expr: |
        sum without (level) (rate(spe_hitm_cycles_total{level="remote_socket"}[5m]))
        / (cgroup:spe_load_cycles:rate > 0)
      record: cgroup:spe_remote_hitm_cycles:share
    - expr: |
        sum without (verdict) (rate(spe_contended_load_cycles_total{verdict=~"false_sharing|mixed"}[5m]))
        / (cgroup:spe_load_cycles:rate > 0)
      record: cgroup:spe_false_sharing_cycles:share
    - expr: sum without (level) (rate(spe_hitm_samples_total{level="remote_socket"}[5m]))
      record: cgroup:spe_remote_hitm_samples:rate
    - expr: |
        label_replace(
          sum without (level) (
            rate(spe_hitm_total{level="remote_socket", cgroup!~"other|unknown"}[5m]) > 0
            or
            rate(spe_hitm_total{level="remote_socket", cgroup!~"other|unknown"}[5m])
              and on (cluster, job, instance) rate(spe_sampled_cpu_seconds_total[5m]) > 0
            or
            rate(spe_hitm_total{level="remote_socket", cgroup!~"other|unknown"}[5m])
              and ignoring (level) (
                cgroup:spe_load_cycles:rate > 0 or spe_hitm_total{level="remote_socket"} == 0
              )
          ),
          "workload", "$1", "pod",
          "(.+?)(-[0-9a-f]{5,10}-[0-9a-z]{5}|-[bcdfghjklmnpqrstvwxz2456789]{5})?"
        )
      record: cgroup:spe_remote_hitm:rate
    - expr: |
        max_over_time(cgroup:spe_remote_hitm:rate[1h])
        and cgroup:spe_remote_hitm:rate
        and cgroup:spe_remote_hitm:rate offset 10m
      record: cgroup:spe_remote_hitm:peak
    - expr: |
        max by (cluster, job, namespace, workload, container) (
          max_over_time(cgroup:spe_remote_hitm:rate{workload!=""}[1h])
        )
        and on (cluster, job, namespace, workload, container) cgroup:spe_remote_hitm:peak
      record: workload:spe_remote_hitm:peak
    - expr: |
        cgroup:spe_remote_hitm:rate
        and on (cluster, job, namespace, workload, container)
          last_over_time(workload:spe_remote_hitm:peak[30m])
        unless on (cluster, job, instance, cgroup) spe_hitm_total{level="remote_socket"} offset 10m
        unless on (cluster, job, instance) (
          spe_sampled_cpu_seconds_total unless spe_sampled_cpu_seconds_total offset 10m
        )
      record: cgroup:spe_remote_hitm:newcomer
    - expr: |
        0 * (cgroup:spe_remote_hitm:rate and last_over_time(cgroup:spe_remote_hitm:newcomer[45m]))
        + on (cluster, job, namespace, workload, container) group_left ()
        min_over_time(workload:spe_remote_hitm:peak[30m])
        or
        min_over_time(cgroup:spe_remote_hitm:peak[30m])
      record: cgroup:spe_remote_hitm:baseline
    - alert: SpeRemoteSocketHitmSpike
      annotations:
        command: '{{ if or $labels.pod $labels.node -}} kubectl -n spe-exporter exec
          "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter
          -o name --field-selector spec.nodeName={{ if $labels.node }}{{ $labels.node
          }}{{ else -}} "$(kubectl -n {{ $labels.namespace }} get pod {{ $labels.pod
          }} -o jsonpath=''{.spec.nodeName}'')" {{- end }})" -- {{- else }}sudo{{ end
          }} spe-exporter report {{ if $labels.pod }}--namespace {{ $labels.namespace
          }} --pod {{ $labels.pod }} {{- else }}--cgroup ''{{ reReplaceAll "''" "''\\''''"
          $labels.cgroup }}''{{ end }}'
        description: '{{ if $labels.pod }}Container {{ $labels.container }} of pod {{
          $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{
          end }} on {{ or $labels.node $labels.instance }} loads {{ $value | humanize
          }} modified cache lines a second from the other socket, far above its baseline.'
        runbook_url: docs/runbooks.md#speremotesockethitmspike
        summary: A container's cross-socket cache-line contention has jumped.
      expr: |
        cgroup:spe_remote_hitm:rate
          > cgroup:spe_remote_hitm:baseline * 4
          > 10000
        unless ignoring (workload) cgroup:spe_remote_hitm_samples:rate < 1
        unless ignoring (workload) cgroup:spe_remote_hitm_cycles:share < 0.02
      for: 3m
      labels:
        severity: warning
    - alert: SpeRemoteSocketHitmSustained
      annotations:
        command: '{{ if or $labels.pod $labels.node -}} kubectl -n spe-exporter exec
          "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter
          -o name --field-selector spec.nodeName={{ if $labels.node }}{{ $labels.node
          }}{{ else -}} "$(kubectl -n {{ $labels.namespace }} get pod {{ $labels.pod
          }} -o jsonpath=''{.spec.nodeName}'')" {{- end }})" -- {{- else }}sudo{{ end
          }} spe-exporter report {{ if $labels.pod }}--namespace {{ $labels.namespace
          }} --pod {{ $labels.pod }} {{- else }}--cgroup ''{{ reReplaceAll "''" "''\\''''"
          $labels.cgroup }}''{{ end }}'
        description: '{{ if $labels.pod }}Container {{ $labels.container }} of pod {{
          $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{
          end }} on {{ or $labels.node $labels.instance }} spends {{ $value | humanizePercentage
          }} of its load cycles on modified cache lines from the other socket.'
        runbook_url: docs/runbooks.md#speremotesockethitmsustained
        summary: A container keeps waiting for cache lines that the other socket wrote.
      expr: |
        cgroup:spe_remote_hitm_cycles:share > 0.1
        unless ignoring (workload) cgroup:spe_remote_hitm:rate < 10000
        unless cgroup:spe_remote_hitm_samples:rate < 1
      for: 20m
      labels:
        severity: info
    - alert: SpeFalseSharingSustained
      annotations:
        command: '{{ if or $labels.pod $labels.node -}} kubectl -n spe-exporter exec
          "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter
          -o name --field-selector spec.nodeName={{ if $labels.node }}{{ $labels.node
          }}{{ else -}} "$(kubectl -n {{ $labels.namespace }} get pod {{ $labels.pod
          }} -o jsonpath=''{.spec.nodeName}'')" {{- end }})" -- {{- else }}sudo{{ end
          }} spe-exporter report {{ if $labels.pod }}--namespace {{ $labels.namespace
          }} --pod {{ $labels.pod }} {{- else }}--cgroup ''{{ reReplaceAll "''" "''\\''''"
          $labels.cgroup }}''{{ end }}'
        description: '{{ if $labels.pod }}Container {{ $labels.container }} of pod {{
          $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{
          end }} on {{ or $labels.node $labels.instance }} spends {{ $value | humanizePercentage
          }} of its load cycles on falsely shared cache lines.'
        runbook_url: docs/runbooks.md#spefalsesharingsustained
        summary: A container keeps losing time to false sharing.
      expr: |
        cgroup:spe_false_sharing_cycles:share > 0.1
        unless sum without (verdict) (
          rate(spe_contended_loads_total{verdict=~"false_sharing|mixed"}[5m])
        ) < 10000
      for: 20m
      labels:
        severity: warning
  - name: spe-exporter.counting
    rules:
    - expr: |
        rate(spe_pmu_topdown_slots_total[5m])
        / ignoring (category) group_left ()
        (sum without (category) (rate(spe_pmu_topdown_slots_total[5m])) > 0)
      record: cgroup_category:spe_pmu_topdown_slots:share
    - expr: |
        rate(spe_pmu_l2_prefetches_total[5m])
        / ignoring (result) group_left ()
        (sum without (result) (rate(spe_pmu_l2_prefetches_total[5m])) > 0)
      record: cgroup_result:spe_pmu_l2_prefetches:share
  - name: spe-exporter.agent
    rules:
    - alert: SpeExporterDown
      annotations:
        description: Prometheus cannot scrape spe-exporter on {{ or $labels.node $labels.instance
          }}.
        runbook_url: docs/runbooks.md#speexporterdown
        summary: An agent cannot be scraped.
      expr: |
        up{job=~".*spe-exporter.*"} == 0
        or (up == 0 and on (cluster, job, instance) last_over_time(spe_build_info[1d]))
      for: 8m
      labels:
        severity: warning
    - alert: SpeExporterNotSampling
      annotations:
        description: spe-exporter on {{ or $labels.node $labels.instance }} is not paused,
          yet cannot sample some or all of its CPUs{{ with $labels.reason }} ({{ . }}){{
          end }}.
        runbook_url: docs/runbooks.md#speexporternotsampling
        summary: An agent is up but cannot sample.
      expr: |
        (
          spe_collector_up{collector="spe"} == 0
          or on (cluster, job, instance)
          rate(spe_sampled_cpu_seconds_total[5m]) == 0 and on (cluster, job, instance) spe_cpus
        )
        unless on (cluster, job, instance) spe_cpus{state="paused"} > 0
      for: 15m
      labels:
        severity: warning
    - alert: SpeExporterCollectorDown
      annotations:
        description: The {{ $labels.collector }} collector on {{ or $labels.node $labels.instance
          }} does not work ({{ $labels.reason }}).
        runbook_url: docs/runbooks.md#speexportercollectordown
        summary: A collector that was asked for does not work.
      expr: spe_collector_up{collector!="spe"} == 0
      for: 15m
      labels:
        severity: info
    - alert: SpeExporterLosingSamples
      annotations:
        description: spe-exporter on {{ or $labels.node $labels.instance }} has {{ $value
          | humanize }} losses a minute ({{ $labels.reason }}), so its estimates are
          low.
        runbook_url: docs/runbooks.md#speexporterlosingsamples
        summary: An agent keeps losing data.
      expr: |
        60 * rate(spe_losses_total{reason!="collision"}[5m]) > 1
        unless
        rate(spe_losses_total{reason="side_band"}[5m])
          < ignoring (reason) group_left () rate(spe_intervals_total[5m]) / 100
      for: 15m
      labels:
        severity: warning
    - alert: SpeExporterUnattributedSamples
      annotations:
        description: spe-exporter on {{ or $labels.node $labels.instance }} cannot attribute
          {{ $value | humanizePercentage }} of its samples to a cgroup.
        runbook_url: docs/runbooks.md#speexporterunattributedsamples
        summary: An agent cannot tell whose samples it takes.
      expr: |
        sum by (cluster, job, instance, node) (rate(spe_samples_total{cgroup="unknown"}[5m]))
        / (sum by (cluster, job, instance, node) (rate(spe_samples_total[5m])) > 10)
        > 0.05
      for: 15m
      labels:
        severity: warning
