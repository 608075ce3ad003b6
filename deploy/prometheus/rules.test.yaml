# promtool test rules deploy/prometheus/rules.test.yaml
#
# Each alert firing and not firing, with its whole text. The spike alert's many histories are in
# deploy/tests/tests/deploy/spike.rs, which plays each one at several intervals.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a spike names its pod, and how to get its report
    interval: 1m
    input_series:
      - series: spe_hitm_total{job="spe-exporter", instance="n1", node="n1", cgroup="/a", namespace="shop", pod="checkout-7d9c6b5f4-x2x7q", container="api", level="remote_socket"}
        values: 0+3e6x59 180e6+1.2e9x20
      - series: spe_hitm_total{job="spe-exporter", instance="n2:10912", cgroup="/b", namespace="data", pod="db-0", container="db", level="remote_socket"}
        values: 0x59 0+1.2e9x20
      - series: spe_hitm_total{job="spe-exporter", instance="n3:10912", cgroup="/it's.service", level="remote_socket"}
        values: 0x59 0+1.2e9x20
    alert_rule_test:
      - { eval_time: 60m, alertname: SpeRemoteSocketHitmSpike, exp_alerts: [] }
      - eval_time: 70m
        alertname: SpeRemoteSocketHitmSpike
        exp_alerts:
          - exp_labels: { severity: warning, job: spe-exporter, instance: n1, node: n1, cgroup: /a, namespace: shop, pod: checkout-7d9c6b5f4-x2x7q, container: api, workload: checkout }
            exp_annotations:
              summary: &spike A container's cross-socket cache-line contention has jumped.
              description: Container api of pod shop/checkout-7d9c6b5f4-x2x7q on n1 loads 20M modified cache lines a second from the other socket, far above its baseline.
              runbook_url: docs/runbooks.md#speremotesockethitmspike
              command: >-
                kubectl -n spe-exporter exec
                "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter -o name --field-selector spec.nodeName=n1)"
                -- spe-exporter report --namespace shop --pod checkout-7d9c6b5f4-x2x7q
          - exp_labels: { severity: warning, job: spe-exporter, instance: "n2:10912", cgroup: /b, namespace: data, pod: db-0, container: db, workload: db-0 }
            exp_annotations:
              summary: *spike
              description: Container db of pod data/db-0 on n2:10912 loads 20M modified cache lines a second from the other socket, far above its baseline.
              runbook_url: docs/runbooks.md#speremotesockethitmspike
              command: >-
                kubectl -n spe-exporter exec
                "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter -o name
                --field-selector spec.nodeName="$(kubectl -n data get pod db-0 -o jsonpath='{.spec.nodeName}')")"
                -- spe-exporter report --namespace data --pod db-0
          - exp_labels: { severity: warning, job: spe-exporter, instance: "n3:10912", cgroup: /it's.service }
            exp_annotations:
              summary: *spike
              description: Cgroup /it's.service on n3:10912 loads 20M modified cache lines a second from the other socket, far above its baseline.
              runbook_url: docs/runbooks.md#speremotesockethitmspike
              command: sudo spe-exporter report --cgroup '/it'\''s.service'

  - name: remote HITM that stays costly fires, unless it is cheap, rare, thinly sampled or nobody's
    interval: 1m
    input_series:
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/costly", level="l1"}', values: 0+6e10x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/costly", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="/costly", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_total{instance="n1", cgroup="/costly", level="remote_socket"}', values: 0+4e7x40 }
      - { series: 'spe_hitm_samples_total{instance="n1", cgroup="/costly", level="remote_socket"}', values: 0+4e3x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/cheap", level="l1"}', values: 0+8e11x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="/cheap", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/rare", level="remote_socket"}', values: 0+15e6x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="/rare", level="remote_socket"}', values: 0+15e6x40 }
      - { series: 'spe_hitm_total{instance="n1", cgroup="/rare", level="remote_socket"}', values: 0+3e4x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/thin", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="/thin", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_samples_total{instance="n1", cgroup="/thin", level="remote_socket"}', values: 0+5x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="/near", level="peer_cluster"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="/near", level="peer_cluster"}', values: 0+2e10x40 }
      - { series: 'spe_load_cycles_total{instance="n1", cgroup="other", level="remote_socket"}', values: 0+2e10x40 }
      - { series: 'spe_hitm_cycles_total{instance="n1", cgroup="other", level="remote_socket"}', values: 0+2e10x40 }
    alert_rule_test:
      - { eval_time: 15m, alertname: SpeRemoteSocketHitmSustained, exp_alerts: [] }
      - eval_time: 30m
        alertname: SpeRemoteSocketHitmSustained
        exp_alerts:
          - exp_labels: { severity: info, instance: n1, cgroup: /costly }
            exp_annotations:
              summary: A container keeps waiting for cache lines that the other socket wrote.
              description: Cgroup /costly on n1 spends 25% of its load cycles on modified cache lines from the other socket.
              runbook_url: docs/runbooks.md#speremotesockethitmsustained
              command: sudo spe-exporter report --cgroup '/costly'

  - name: false sharing that stays costly fires, unless it is cheap, rare or true sharing
    interval: 1m
    input_series:
      - { series: 'spe_load_cycles_total{node="n1", cgroup="/costly", level="l3"}', values: 0+1e11x40 }
      - { series: 'spe_contended_load_cycles_total{node="n1", cgroup="/costly", verdict="false_sharing"}', values: 0+2e10x40 }
      - { series: 'spe_contended_load_cycles_total{node="n1", cgroup="/costly", verdict="mixed"}', values: 0+1e10x40 }
      - { series: 'spe_contended_loads_total{node="n1", cgroup="/costly", verdict="false_sharing"}', values: 0+1e8x40 }
      - { series: 'spe_load_cycles_total{node="n1", cgroup="/cheap", level="l3"}', values: 0+1e12x40 }
      - { series: 'spe_contended_load_cycles_total{node="n1", cgroup="/cheap", verdict="false_sharing"}', values: 0+2e10x40 }
      - { series: 'spe_load_cycles_total{node="n1", cgroup="/rare", level="l3"}', values: 0+6e6x40 }
      - { series: 'spe_contended_load_cycles_total{node="n1", cgroup="/rare", verdict="false_sharing"}', values: 0+6e6x40 }
      - { series: 'spe_contended_loads_total{node="n1", cgroup="/rare", verdict="false_sharing"}', values: 0+3e4x40 }
      - { series: 'spe_load_cycles_total{node="n1", cgroup="/true", level="l3"}', values: 0+1e11x40 }
      - { series: 'spe_contended_load_cycles_total{node="n1", cgroup="/true", verdict="true_sharing"}', values: 0+9e10x40 }
    alert_rule_test:
      - { eval_time: 15m, alertname: SpeFalseSharingSustained, exp_alerts: [] }
      - eval_time: 30m
        alertname: SpeFalseSharingSustained
        exp_alerts:
          - exp_labels: { severity: warning, node: n1, cgroup: /costly }
            exp_annotations:
              summary: A container keeps losing time to false sharing.
              description: Cgroup /costly on n1 spends 30% of its load cycles on falsely shared cache lines.
              runbook_url: docs/runbooks.md#spefalsesharingsustained
              command: >-
                kubectl -n spe-exporter exec
                "$(kubectl -n spe-exporter get pod -l app.kubernetes.io/name=spe-exporter -o name --field-selector spec.nodeName=n1)"
                -- spe-exporter report --cgroup '/costly'

  - name: counting events become shares, and an idle cgroup has none
    interval: 1m
    input_series:
      - { series: 'spe_pmu_topdown_slots_total{cgroup="/a", category="retiring"}', values: 0+1920x10 }
      - { series: 'spe_pmu_topdown_slots_total{cgroup="/a", category="bad_speculation"}', values: 0+960x10 }
      - { series: 'spe_pmu_topdown_slots_total{cgroup="/a", category="frontend_bound"}', values: 0+960x10 }
      - { series: 'spe_pmu_topdown_slots_total{cgroup="/a", category="backend_bound"}', values: 0+3840x10 }
      - { series: 'spe_pmu_topdown_slots_total{cgroup="/idle", category="retiring"}', values: 7x10 }
      - { series: 'spe_pmu_l2_prefetches_total{cgroup="/a", result="l2_hit"}', values: 0+1920x10 }
      - { series: 'spe_pmu_l2_prefetches_total{cgroup="/a", result="l3_hit"}', values: 0+960x10 }
      - { series: 'spe_pmu_l2_prefetches_total{cgroup="/a", result="l3_miss"}', values: 0+960x10 }
      - { series: 'spe_pmu_l2_prefetches_total{cgroup="/idle", result="l2_hit"}', values: 7x10 }
    promql_expr_test:
      - expr: 1 * cgroup_category:spe_pmu_topdown_slots:share
        eval_time: 10m
        exp_samples:
          - { labels: '{cgroup="/a", category="retiring"}', value: 0.25 }
          - { labels: '{cgroup="/a", category="bad_speculation"}', value: 0.125 }
          - { labels: '{cgroup="/a", category="frontend_bound"}', value: 0.125 }
          - { labels: '{cgroup="/a", category="backend_bound"}', value: 0.5 }
      - expr: 1 * cgroup_result:spe_pmu_l2_prefetches:share
        eval_time: 10m
        exp_samples:
          - { labels: '{cgroup="/a", result="l2_hit"}', value: 0.5 }
          - { labels: '{cgroup="/a", result="l3_hit"}', value: 0.25 }
          - { labels: '{cgroup="/a", result="l3_miss"}', value: 0.25 }

  - name: an agent that stays down fires under any job name, and a restart or another exporter does not
    interval: 1m
    input_series:
      - { series: 'up{job="spe-exporter", instance="never-up"}', values: 0x30 }
      - { series: 'up{job="spe-exporter", instance="restarted"}', values: 1x14 0x4 1x10 }
      - { series: 'up{job="pods", instance="renamed"}', values: 1x4 0x25 }
      - { series: 'spe_build_info{job="pods", instance="renamed"}', values: 1x4 stale }
      - { series: 'up{job="pods", instance="stranger"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 5m, alertname: SpeExporterDown, exp_alerts: [] }
      - eval_time: 19m
        alertname: SpeExporterDown
        exp_alerts:
          - exp_labels: { severity: warning, job: spe-exporter, instance: never-up }
            exp_annotations:
              summary: An agent cannot be scraped.
              description: Prometheus cannot scrape spe-exporter on never-up.
              runbook_url: docs/runbooks.md#speexporterdown
          - exp_labels: { severity: warning, job: pods, instance: renamed }
            exp_annotations:
              summary: An agent cannot be scraped.
              description: Prometheus cannot scrape spe-exporter on renamed.
              runbook_url: docs/runbooks.md#speexporterdown

  - name: an agent that samples nothing fires, unless it is paused or was told not to
    interval: 1m
    input_series:
      - { series: 'spe_collector_up{instance="no-spe", collector="spe", reason="no_pmu"}', values: 0x30 }
      - { series: 'spe_sampled_cpu_seconds_total{instance="no-spe"}', values: 0x30 }
      - { series: 'spe_cpus{instance="no-spe", state="unsupported"}', values: 64x30 }
      - { series: 'spe_sampled_cpu_seconds_total{instance="busy"}', values: 900x30 }
      - { series: 'spe_cpus{instance="busy", state="busy"}', values: 64x30 }
      - { series: 'spe_sampled_cpu_seconds_total{instance="paused"}', values: 900x30 }
      - { series: 'spe_cpus{instance="paused", state="paused"}', values: 64x30 }
      - { series: 'spe_sampled_cpu_seconds_total{instance="well"}', values: 0+3840x30 }
      - { series: 'spe_cpus{instance="well", state="sampling"}', values: 64x30 }
      - { series: 'spe_collector_up{instance="well", collector="spe"}', values: 1x30 }
      - { series: 'spe_sampled_cpu_seconds_total{instance="counting-only"}', values: 0x30 }
      - { series: 'spe_collector_up{instance="counting-only", collector="l2-prefetch"}', values: 1x30 }
      - { series: 'spe_collector_up{instance="well", collector="topdown", reason="no_width"}', values: 0x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: SpeExporterNotSampling, exp_alerts: [] }
      - eval_time: 25m
        alertname: SpeExporterNotSampling
        exp_alerts:
          - exp_labels: { severity: warning, instance: no-spe, collector: spe, reason: no_pmu }
            exp_annotations:
              summary: An agent is up but cannot sample.
              description: spe-exporter on no-spe is not paused, yet cannot sample some or all of its CPUs (no_pmu).
              runbook_url: docs/runbooks.md#speexporternotsampling
          - exp_labels: { severity: warning, instance: busy }
            exp_annotations:
              summary: An agent is up but cannot sample.
              description: spe-exporter on busy is not paused, yet cannot sample some or all of its CPUs.
              runbook_url: docs/runbooks.md#speexporternotsampling
      - { eval_time: 10m, alertname: SpeExporterCollectorDown, exp_alerts: [] }
      - eval_time: 25m
        alertname: SpeExporterCollectorDown
        exp_alerts:
          - exp_labels: { severity: info, instance: well, collector: topdown, reason: no_width }
            exp_annotations:
              summary: A collector that was asked for does not work.
              description: The topdown collector on well does not work (no_width).
              runbook_url: docs/runbooks.md#speexportercollectordown

  - name: steady loss fires, and a burst, collisions or a small share of the switches do not
    interval: 1m
    input_series:
      - { series: 'spe_losses_total{instance="steady", reason="truncated"}', values: 0+30x30 }
      - { series: 'spe_losses_total{instance="steady", reason="collision"}', values: 0+3000x30 }
      - { series: 'spe_losses_total{instance="burst", reason="side_band"}', values: 0x15 90000x15 }
      - { series: 'spe_losses_total{instance="cron", reason="side_band"}', values: 0+9000x30 }
      - { series: 'spe_intervals_total{instance="cron"}', values: 0+6e6x30 }
      - { series: 'spe_losses_total{instance="slow", reason="side_band"}', values: 0+90000x30 }
      - { series: 'spe_intervals_total{instance="slow"}', values: 0+6e6x30 }
      - { series: 'spe_intervals_total{instance="steady"}', values: 0+6e6x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: SpeExporterLosingSamples, exp_alerts: [] }
      - eval_time: 20m
        alertname: SpeExporterLosingSamples
        exp_alerts:
          - exp_labels: { severity: warning, instance: steady, reason: truncated }
            exp_annotations:
              summary: An agent keeps losing data.
              description: spe-exporter on steady has 30 losses a minute (truncated), so its estimates are low.
              runbook_url: docs/runbooks.md#speexporterlosingsamples
          - exp_labels: { severity: warning, instance: slow, reason: side_band }
            exp_annotations:
              summary: An agent keeps losing data.
              description: spe-exporter on slow has 90k losses a minute (side_band), so its estimates are low.
              runbook_url: docs/runbooks.md#speexporterlosingsamples

  - name: a large unknown share fires, and a small one or an idle node does not
    interval: 1m
    input_series:
      - { series: 'spe_samples_total{instance="blind", cgroup="unknown", op="load"}', values: 0+2e5x30 }
      - { series: 'spe_samples_total{instance="blind", cgroup="/a", pod="a", op="load"}', values: 0+8e5x30 }
      - { series: 'spe_samples_total{instance="well", cgroup="unknown", op="load"}', values: 0+1e3x30 }
      - { series: 'spe_samples_total{instance="well", cgroup="/a", pod="a", op="load"}', values: 0+8e5x30 }
      - { series: 'spe_samples_total{instance="idle", cgroup="unknown", op="load"}', values: 0+3x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: SpeExporterUnattributedSamples, exp_alerts: [] }
      - eval_time: 20m
        alertname: SpeExporterUnattributedSamples
        exp_alerts:
          - exp_labels: { severity: warning, instance: blind }
            exp_annotations:
              summary: An agent cannot tell whose samples it takes.
              description: spe-exporter on blind cannot attribute 20% of its samples to a cgroup.
              runbook_url: docs/runbooks.md#speexporterunattributedsamples
