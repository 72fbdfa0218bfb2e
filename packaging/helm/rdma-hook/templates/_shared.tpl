{{- /* A newer value is read as (.Values.a).b, since `helm upgrade --reuse-values` leaves it unset. */ -}}
{{- define "rdma-hook.name" -}}
{{ ternary .Release.Name (printf "%s-rdma-hook" .Release.Name) (contains "rdma-hook" .Release.Name) }}
{{- end }}

{{- define "rdma-hook.selector" -}}
app.kubernetes.io/name: rdma-hook
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rdma-hook.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default (ternary "default" (include "rdma-hook.name" .) (not (.Values.serviceAccount).create)) }}
{{- end }}

{{- define "rdma-hook.metadata" -}}
name: {{ include "rdma-hook.name" . | quote }}
{{ include "rdma-hook.place" . }}
{{- end }}

{{- define "rdma-hook.place" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rdma-hook.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rdma-hook.image" -}}
{{- with .Values.image -}}
image: {{ printf "%s:%s%s" .repository (.tag | default $.Chart.AppVersion) (ternary "" (print "@" .digest) (empty .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{- /* Every pod of the chart runs where the plugin does, and has no access to the API. */ -}}
{{- define "rdma-hook.placement" -}}
automountServiceAccountToken: false
enableServiceLinks: false
hostNetwork: {{ .Values.hostNetwork | default false }}
nodeSelector: {{ toJson .Values.nodeSelector }}
affinity: {{ toJson .Values.affinity }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{- /* Such a pod must not land on a node that is down, and those have a taint with NoExecute. */ -}}
{{- define "rdma-hook.runsOnce" -}}
restartPolicy: Never
tolerations: [{operator: Exists, effect: NoSchedule}]
{{- end }}

{{- define "rdma-hook.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* These values are the same in JSON and in TOML. Helm's toToml would write a count of 8 as 8.0. */ -}}
{{- define "rdma-hook.policy" -}}
{{- $policy := .Values.policy | default dict -}}
# Written from the Helm chart's values. An edit on the node is lost.
{{- range $key, $value := omit $policy "expect" "groups" }}
{{- if not (kindIs "invalid" $value) }}
{{ $key }} = {{ toRawJson $value }}
{{- end }}
{{- end }}
{{- range $table, $entries := pick $policy "expect" "groups" }}
[{{ $table }}]
{{- range $key, $value := $entries }}
{{- if not (kindIs "invalid" $value) }}
{{ toRawJson $key }} = {{ toRawJson $value }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
