# Recording and alerting rules for spe-exporter. docs/runbooks.md explains each alert.
#
# They need Prometheus 2.42 or later, `honor_labels: true`, and a scrape at least every two minutes.
#
# The Helm chart rewrites this text from its values. It finds a duration by its spelling, so each
# one has a single meaning here, and it finds a threshold by the name in the comment that follows.
groups:
  # One group, because each rule reads what those above it wrote in the same evaluation.
  - name: spe-exporter.contention
    rules:
      - record: cgroup:spe_load_cycles:rate
        expr: sum without (level) (rate(spe_load_cycles_total{cgroup!~"other|unknown"}[5m]))

      - record: cgroup:spe_remote_hitm_cycles:share
        expr: |
          sum without (level) (rate(spe_hitm_cycles_total{level="remote_socket"}[5m]))
          / (cgroup:spe_load_cycles:rate > 0)

      - record: cgroup:spe_false_sharing_cycles:share
        expr: |
          sum without (verdict) (rate(spe_contended_load_cycles_total{verdict=~"false_sharing|mixed"}[5m]))
          / (cgroup:spe_load_cycles:rate > 0)

      - record: cgroup:spe_remote_hitm_samples:rate
        expr: sum without (level) (rate(spe_hitm_samples_total{level="remote_socket"}[5m]))

      # A flat counter is either a quiet workload or a paused agent, and a pause must not become the
      # baseline. So a rate of zero is kept only if the agent was sampling, the workload's loads
      # were being counted, or it never had a remote HITM.
      #
      # `workload` is the pod's name without what a Deployment, CronJob, DaemonSet or Job appends.
      - record: cgroup:spe_remote_hitm:rate
        expr: |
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

      # The edge of a gap, a pause or a restart drags a rate down and never up, so a peak ignores it.
      # A peak exists only once whole windows have been seen.
      - record: cgroup:spe_remote_hitm:peak
        expr: |
          max_over_time(cgroup:spe_remote_hitm:rate[1h])
          and cgroup:spe_remote_hitm:rate
          and cgroup:spe_remote_hitm:rate offset 10m

      # The same over every replica, on any node, those that are gone included.
      - record: workload:spe_remote_hitm:peak
        expr: |
          max by (cluster, job, namespace, workload, container) (
            max_over_time(cgroup:spe_remote_hitm:rate{workload!=""}[1h])
          )
          and on (cluster, job, namespace, workload, container) cgroup:spe_remote_hitm:peak

      # A container that has just joined a workload with a past, as in a restart or a rollout. One
      # that only looks new, because its agent is new or was out of reach, is left out.
      - record: cgroup:spe_remote_hitm:newcomer
        expr: |
          cgroup:spe_remote_hitm:rate
          and on (cluster, job, namespace, workload, container)
            last_over_time(workload:spe_remote_hitm:peak[30m])
          unless on (cluster, job, instance, cgroup) spe_hitm_total{level="remote_socket"} offset 10m
          unless on (cluster, job, instance) (
            spe_sampled_cpu_seconds_total unless spe_sampled_cpu_seconds_total offset 10m
          )

      # A recent newcomer answers to its workload's peak, and any other container to its own. A spike
      # lifts a peak at once, so the lowest recent one is taken: that holds while the spike is fresh.
      - record: cgroup:spe_remote_hitm:baseline
        expr: |
          0 * (cgroup:spe_remote_hitm:rate and last_over_time(cgroup:spe_remote_hitm:newcomer[45m]))
          + on (cluster, job, namespace, workload, container) group_left ()
          min_over_time(workload:spe_remote_hitm:peak[30m])
          or
          min_over_time(cgroup:spe_remote_hitm:peak[30m])

      # Each floor is an `unless`, so that a series which was dropped at scrape time cannot mute it.
      - alert: SpeRemoteSocketHitmSpike
        expr: |
          cgroup:spe_remote_hitm:rate
            > cgroup:spe_remote_hitm:baseline * 4 # spikeFactor
            > 10000 # minRate
          unless ignoring (workload) cgroup:spe_remote_hitm_samples:rate < 1 # minSampleRate
          unless ignoring (workload) cgroup:spe_remote_hitm_cycles:share < 0.02 # spikeShare
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: A container's cross-socket cache-line contention has jumped.
          description: >-
            {{ if $labels.pod }}Container {{ $labels.container }} of pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{ end }}
            on {{ or $labels.node $labels.instance }} loads {{ $value | humanize }} modified cache
            lines a second from the other socket, far above its baseline.
          runbook_url: docs/runbooks.md#speremotesockethitmspike
          command: &report >-
            {{ if or $labels.pod $labels.node -}}
            kubectl -n spe-exporter exec
            "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter -o name
            --field-selector spec.nodeName={{ if $labels.node }}{{ $labels.node }}{{ else -}}
            "$(kubectl -n {{ $labels.namespace }} get pod {{ $labels.pod }} -o jsonpath='{.spec.nodeName}')"
            {{- end }})" --
            {{- else }}sudo{{ end }}
            spe-exporter report
            {{ if $labels.pod }}--namespace {{ $labels.namespace }} --pod {{ $labels.pod }}
            {{- else }}--cgroup '{{ reReplaceAll "'" "'\\''" $labels.cgroup }}'{{ end }}

      - alert: SpeRemoteSocketHitmSustained
        expr: |
          cgroup:spe_remote_hitm_cycles:share > 0.1 # sustainedShare
          unless ignoring (workload) cgroup:spe_remote_hitm:rate < 10000 # minRate
          unless cgroup:spe_remote_hitm_samples:rate < 1 # minSampleRate
        for: 20m
        labels:
          severity: info
        annotations:
          summary: A container keeps waiting for cache lines that the other socket wrote.
          description: >-
            {{ if $labels.pod }}Container {{ $labels.container }} of pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{ end }}
            on {{ or $labels.node $labels.instance }} spends {{ $value | humanizePercentage }} of
            its load cycles on modified cache lines from the other socket.
          runbook_url: docs/runbooks.md#speremotesockethitmsustained
          command: *report

      - alert: SpeFalseSharingSustained
        expr: |
          cgroup:spe_false_sharing_cycles:share > 0.1 # sustainedShare
          unless sum without (verdict) (
            rate(spe_contended_loads_total{verdict=~"false_sharing|mixed"}[5m])
          ) < 10000 # minRate
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: A container keeps losing time to false sharing.
          description: >-
            {{ if $labels.pod }}Container {{ $labels.container }} of pod
            {{ $labels.namespace }}/{{ $labels.pod }}{{ else }}Cgroup {{ $labels.cgroup }}{{ end }}
            on {{ or $labels.node $labels.instance }} spends {{ $value | humanizePercentage }} of
            its load cycles on falsely shared cache lines.
          runbook_url: docs/runbooks.md#spefalsesharingsustained
          command: *report

  - name: spe-exporter.counting
    rules:
      - record: cgroup_category:spe_pmu_topdown_slots:share
        expr: |
          rate(spe_pmu_topdown_slots_total[5m])
          / ignoring (category) group_left ()
          (sum without (category) (rate(spe_pmu_topdown_slots_total[5m])) > 0)

      - record: cgroup_result:spe_pmu_l2_prefetches:share
        expr: |
          rate(spe_pmu_l2_prefetches_total[5m])
          / ignoring (result) group_left ()
          (sum without (result) (rate(spe_pmu_l2_prefetches_total[5m])) > 0)

  - name: spe-exporter.agent
    rules:
      # Under another job name, an agent is known by what it served.
      - alert: SpeExporterDown
        expr: |
          up{job=~".*spe-exporter.*"} == 0
          or (up == 0 and on (cluster, job, instance) last_over_time(spe_build_info[1d]))
        for: 8m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot be scraped.
          description: Prometheus cannot scrape spe-exporter on {{ or $labels.node $labels.instance }}.
          runbook_url: docs/runbooks.md#speexporterdown

      - alert: SpeExporterNotSampling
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
        annotations:
          summary: An agent is up but cannot sample.
          description: >-
            spe-exporter on {{ or $labels.node $labels.instance }} is not paused, yet cannot
            sample some or all of its CPUs{{ with $labels.reason }} ({{ . }}){{ end }}.
          runbook_url: docs/runbooks.md#speexporternotsampling

      - alert: SpeExporterCollectorDown
        expr: spe_collector_up{collector!="spe"} == 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: A collector that was asked for does not work.
          description: >-
            The {{ $labels.collector }} collector on {{ or $labels.node $labels.instance }} does not
            work ({{ $labels.reason }}).
          runbook_url: docs/runbooks.md#speexportercollectordown

      # Collisions come with slow loads, the very thing being measured, and no setting ends them.
      # Switches are lost by the thousand when a storm of them begins, which is only a moment.
      - alert: SpeExporterLosingSamples
        expr: |
          60 * rate(spe_losses_total{reason!="collision"}[5m]) > 1 # lossesPerMinute
          unless
          rate(spe_losses_total{reason="side_band"}[5m])
            < ignoring (reason) group_left () rate(spe_intervals_total[5m]) / 100
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent keeps losing data.
          description: >-
            spe-exporter on {{ or $labels.node $labels.instance }} has {{ $value | humanize }} losses
            a minute ({{ $labels.reason }}), so its estimates are low.
          runbook_url: docs/runbooks.md#speexporterlosingsamples

      - alert: SpeExporterUnattributedSamples
        expr: |
          sum by (cluster, job, instance, node) (rate(spe_samples_total{cgroup="unknown"}[5m]))
          / (sum by (cluster, job, instance, node) (rate(spe_samples_total[5m])) > 10)
          > 0.05 # unattributedShare
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: An agent cannot tell whose samples it takes.
          description: >-
            spe-exporter on {{ or $labels.node $labels.instance }} cannot attribute
            {{ $value | humanizePercentage }} of its samples to a cgroup.
          runbook_url: docs/runbooks.md#speexporterunattributedsamples
