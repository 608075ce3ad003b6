{{- $collectors := .Values.collectors }}
{{- if not (or $collectors.spe $collectors.topdown $collectors.l2Prefetch) }}
{{- fail "nothing to collect: turn on collectors.spe, collectors.topdown or collectors.l2Prefetch" }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "spe-exporter.metadata" (list . dict) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    matchLabels:
      {{- include "spe-exporter.selector" . | nindent 6 }}
  minReadySeconds: {{ .Values.minReadySeconds }}
  updateStrategy:
    {{- if eq .Values.updateStrategy.type "OnDelete" }}
    type: OnDelete
    {{- else }}
    {{- toYaml .Values.updateStrategy | nindent 4 }}
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "spe-exporter.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service named `spe` would otherwise set SPE_* variables, which the agent reads as flags.
      enableServiceLinks: false
      hostPID: {{ $collectors.symbols }}
      {{- $optional := pick .Values "affinity" "nodeSelector" "priorityClassName" "serviceAccountName" "tolerations" }}
      {{- $_ := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
      {{- $_ := set $optional "securityContext" .Values.podSecurityContext }}
      {{- range $field, $value := $optional }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: spe-exporter
          image: {{ include "spe-exporter.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            # A node without SPE reports the cause in a metric, and holds up no rollout.
            - --sampling.optional
            - --web.listen-address=:{{ .Values.port }}
            {{- range $name, $on := $collectors }}
            - --{{ if not $on }}no-{{ end }}collector.{{ eq $name "l2Prefetch" | ternary "l2-prefetch" $name }}
            {{- end }}
            {{- if kindIs "bool" .Values.sampling.physicalAddresses }}
            - --sampling.physical-addresses={{ .Values.sampling.physicalAddresses }}
            {{- end }}
            {{- with .Values.sampling.maxRate }}
            - --sampling.max-rate={{ int64 . }}
            {{- end }}
            {{- with .Values.sampling.period }}
            - --sampling.period={{ int64 . }}
            {{- end }}
            {{- with .Values.sampling.cpus }}
            - --sampling.cpus={{ . }}
            {{- end }}
            {{- with .Values.namespaces.include }}
            - --namespaces.include={{ join "," . }}
            {{- end }}
            {{- with .Values.namespaces.exclude }}
            - --namespaces.exclude={{ join "," . }}
            {{- end }}
            {{- with .Values.maxCgroups }}
            - --cgroups.max={{ int64 . }}
            {{- end }}
            - --log.level={{ .Values.log.level }}
            - --log.format={{ .Values.log.format }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          # Variables and not flags, so that `kubectl exec ... doctor` looks in the same places.
          env:
            - name: SPE_PATH_CGROUPFS
              value: /host/sys/fs/cgroup
            - name: SPE_PATH_CONTAINER_LOGS
              value: /host/var/log/containers
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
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
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # Kubernetes gives added capabilities to root alone.
            runAsUser: 0
            runAsGroup: 0
            privileged: false
            # Kubernetes does not allow `false` beside CAP_SYS_ADMIN.
            allowPrivilegeEscalation: {{ .Values.sysAdmin }}
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON
                - IPC_LOCK
                {{- if $collectors.symbols }}
                - SYS_PTRACE
                - DAC_READ_SEARCH
                - CHECKPOINT_RESTORE
                - SYSLOG
                {{- end }}
                {{- if .Values.sysAdmin }}
                - SYS_ADMIN
                {{- end }}
                {{- if .Values.sysResource }}
                - SYS_RESOURCE
                {{- end }}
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
            path: {{ .Values.hostPaths.cgroupfs | quote }}
            type: Directory
        - name: container-logs
          hostPath:
            path: {{ .Values.hostPaths.containerLogs | quote }}
            type: Directory
        - name: control
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
