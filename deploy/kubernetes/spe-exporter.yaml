# Made from the Helm chart by `cargo xtask manifests`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: spe-exporter
  labels:
    # Stricter levels refuse host mounts and these capabilities. The pod is not `privileged`.
    pod-security.kubernetes.io/enforce: privileged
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
