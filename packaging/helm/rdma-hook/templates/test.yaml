{{- if include "rdma-hook.isEnabled" . -}}
# For `helm test`. Only the hook puts the first program of this command into a container, so the pod succeeds only if the
# runtime has asked the plugin, and has run the hook.
apiVersion: v1
kind: Pod
metadata:
  name: {{ printf "%s-test" (include "rdma-hook.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "rdma-hook.labelsOfOtherPods" . }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  {{- include "rdma-hook.anyPod" . | nindent 2 }}
  {{- include "rdma-hook.onPluginsNodes" . | nindent 2 }}
  {{- include "rdma-hook.runsOnce" . | nindent 2 }}
  containers:
    - name: test
      {{- include "rdma-hook.image" . | nindent 6 }}
      command: [/dev/infiniband/.rdma-hook/rdma-hook, step, --, /usr/bin/rdma-hook, --version]
      env:
        - {name: RDMA_VISIBLE_DEVICES, value: none}
      resources: {{ toJson .Values.resources }}
      securityContext:
        runAsUser: 65534
        runAsNonRoot: true
        {{- include "rdma-hook.confinement" . | nindent 8 }}
{{- end }}
