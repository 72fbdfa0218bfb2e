apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "rdma-hook.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rdma-hook.selector" . | nindent 6 }}
  # A node's new plugin connects before its old one ends, so that no container starts between the two.
  updateStrategy:
    rollingUpdate:
      maxSurge: 10%
      maxUnavailable: 0
  template:
    metadata:
      labels:
        {{- include "rdma-hook.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        # Where the runtime requires the plugin, this lets the plugin itself start.
        rdma-hook.io/optional: "true"
        {{- with omit (.Values.podAnnotations | default dict) "rdma-hook.io/optional" }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: {{ toJson .Values.priorityClassName }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      containers:
        - name: plugin
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --config=/policy/config.toml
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
          ports:
            - name: metrics
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
          # The plugin reconnects by itself. A restart helps only if the socket's directory was made anew.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          # The socket and the node's directories are root's. It needs no capability.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: policy, mountPath: /policy, readOnly: true}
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
