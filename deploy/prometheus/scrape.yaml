# For a Prometheus without the operator: merge this into its configuration, and copy rules.yaml
# beside it. Its service account must be able to list and watch pods in the agent's namespace.
rule_files:
  - rules.yaml

scrape_configs:
  - job_name: spe-exporter
    scrape_interval: 30s
    # `namespace`, `pod` and `container` name the workload, not the agent.
    honor_labels: true
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [spe-exporter]
    relabel_configs:
      - action: keep
        source_labels:
          - __meta_kubernetes_pod_label_app_kubernetes_io_name
          - __meta_kubernetes_pod_container_port_name
        regex: spe-exporter;metrics
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: node
      # The pod's address would start new series, with no baseline, at each rollout of the agent.
      - source_labels: [__meta_kubernetes_pod_node_name]
        target_label: instance
