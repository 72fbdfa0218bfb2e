{{- if include "rdma-hook.isEnabled" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rdma-hook.metadata" . | nindent 2 }}
data:
  {{- with .Values.topology }}
  topology.toml: {{ toJson . }}
  {{- end }}
  config.toml: |
    {{- include "rdma-hook.policy" . | nindent 4 }}
{{- end }}
