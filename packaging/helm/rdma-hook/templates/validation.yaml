{{- if include "rdma-hook.isEnabled" . -}}
# Helm runs this pod first, and changes nothing if it fails. It has the files as annotations, since the ConfigMap is still the old one.
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-validation" (include "rdma-hook.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rdma-hook.labelsOfOtherPods" . }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    rdma-hook.io/optional: "true"
    rdma-hook.io/policy: {{ include "rdma-hook.policy" . | toJson }}
    rdma-hook.io/topology: {{ .Values.topology | default "version = 1" | toJson }}
spec:
  {{- include "rdma-hook.anyPod" . | nindent 2 }}
  {{- include "rdma-hook.onAnyNode" . | nindent 2 }}
  {{- include "rdma-hook.runsOnce" . | nindent 2 }}
  containers:
    - name: validation
      {{- include "rdma-hook.image" . | nindent 6 }}
      args: [--config=/policy/config.toml, --validate]
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson .Values.resources }}
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
        {{- include "rdma-hook.confinement" . | nindent 8 }}
      volumeMounts:
        - {name: policy, mountPath: /policy, readOnly: true}
  volumes:
    - name: policy
      downwardAPI:
        items:
          - {path: config.toml, fieldRef: {fieldPath: "metadata.annotations['rdma-hook.io/policy']"}}
          - {path: topology.toml, fieldRef: {fieldPath: "metadata.annotations['rdma-hook.io/topology']"}}
{{- end }}
