{{- define "rdma-hook.name" -}}
{{ ternary .Release.Name (printf "%s-rdma-hook" .Release.Name) (contains "rdma-hook" .Release.Name) }}
{{- end }}

{{- define "rdma-hook.selector" -}}
app.kubernetes.io/name: rdma-hook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rdma-hook.metadata" -}}
name: {{ include "rdma-hook.name" . | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rdma-hook.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
