{{- if include "rdma-hook.isEnabled" . -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rdma-hook.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rdma-hook.selector" . | nindent 6 }}
  {{- with .Values.updateStrategy }}
  updateStrategy: {{ toJson . }}
  {{- else }}
  # A node's new plugin connects before its old one ends, so that no container starts between the two.
  updateStrategy:
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  {{- end }}
  template:
    metadata:
      labels:
        {{- include "rdma-hook.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        # Where the runtime requires the plugin, this lets the plugin itself start.
        rdma-hook.io/optional: "true"
        {{- with omit (.Values.podAnnotations | default dict) "rdma-hook.io/optional" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "rdma-hook.anyPod" . | nindent 6 }}
      {{- include "rdma-hook.onPluginsNodes" . | nindent 6 }}
      tolerations: {{ toJson .Values.tolerations }}
      serviceAccountName: {{ include "rdma-hook.serviceAccount" . | quote }}
      priorityClassName: {{ toJson .Values.priorityClassName }}
      containers:
        - name: plugin
          {{- include "rdma-hook.image" . | nindent 10 }}
          args:
            - --config=/policy/config.toml
            - --pod-dir=/pod
            - --socket=/host/nri/nri.sock
            - {{ printf "--host-dir=%s" .Values.hostPaths.hook | quote }}
            - --dev-dir=/host/dev
            {{- if .Values.hostPaths.features }}
            - --feature-file=/host/features.d/rdma-hook
            {{- end }}
            - --listen=$(POD_IP)
            - --port={{ .Values.port }}
            - --interval={{ .Values.interval }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          {{- /* On the host's network a declared port would keep the next plugin from starting beside this one. */}}
          {{- if not .Values.hostNetwork }}
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          {{- end }}
          # No probe uses the port, which other pods can reach. None ends the plugin either: it reconnects by itself.
          startupProbe:
            exec: {command: &probe [/usr/bin/rdma-hook-nri, --config=/policy/config.toml, --pod-dir=/pod, --probe]}
            periodSeconds: 5
            timeoutSeconds: 30
            failureThreshold: 1000000
          readinessProbe:
            exec: {command: *probe}
            periodSeconds: 60
            timeoutSeconds: 30
            failureThreshold: 1
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          # The socket and the node's directories are root's. It needs no capability.
          securityContext:
            runAsUser: 0
            {{- include "rdma-hook.confinement" . | nindent 12 }}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /policy, readOnly: true}
            - {name: pod, mountPath: /pod}
            - {name: nri, mountPath: /host/nri, readOnly: true}
            - {name: hook, mountPath: {{ quote .Values.hostPaths.hook }}}
            # The node's sysfs shows the devices of its network, which the pod's own would not.
            - {name: sys, mountPath: /sys, readOnly: true}
            # Its nodes are only looked at: the pod's device cgroup keeps them closed.
            - {name: dev, mountPath: /host/dev, readOnly: true}
            {{- if .Values.hostPaths.features }}
            - {name: features, mountPath: /host/features.d}
            {{- end }}
            {{- if .Values.readTopology }}
            - {name: topology, mountPath: /etc/rdma-hook, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap: {name: {{ include "rdma-hook.name" . | quote }}}
        - name: pod
          emptyDir: {}
        - name: nri
          hostPath: {path: {{ quote .Values.hostPaths.nri }}, type: DirectoryOrCreate}
        - name: hook
          hostPath: {path: {{ quote .Values.hostPaths.hook }}, type: DirectoryOrCreate}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        {{- with .Values.hostPaths.features }}
        - name: features
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.readTopology }}
        - name: topology
          hostPath: {path: /etc/rdma-hook, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
