apiVersion: v2
name: spe-exporter
description: Per-container cache-line contention metrics from Arm's Statistical Profiling Extension
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.22.0-0"
keywords: [arm64, false-sharing, hitm, prometheus]
