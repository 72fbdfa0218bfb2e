{{- /* A newer value is read as (.Values.a).b, since `helm upgrade --reuse-values` leaves it unset. */ -}}
{{- define "rdma-hook.isEnabled" -}}
{{ if ne (toString .Values.enabled) "false" }}true{{ end }}
{{- end }}

{{- define "rdma-hook.name" -}}
{{ .Values.fullnameOverride | default (ternary .Release.Name (printf "%s-rdma-hook" .Release.Name) (contains "rdma-hook" .Release.Name)) }}
{{- end }}

{{- /* It takes the chart's root and more labels. No label of the user's replaces one by which the plugin's pods are found. */ -}}
{{- define "rdma-hook.labels" -}}
{{- $root := first . -}}
{{- $own := include "rdma-hook.selector" $root | fromYaml -}}
{{ toYaml (merge $own (last . | default dict) ($root.Values.commonLabels | default dict)) }}
{{- end }}

{{- /* A pod that runs once is no plugin, and must not be taken for one. */ -}}
{{- define "rdma-hook.labelsOfOtherPods" -}}
{{ toJson (omit (.Values.commonLabels | default dict) "app.kubernetes.io/name") }}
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
  {{- include "rdma-hook.labels" (list . (include "rdma-hook.provenance" . | fromYaml)) | nindent 2 }}
{{- end }}

{{- define "rdma-hook.provenance" -}}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "rdma-hook.image" -}}
{{- with .Values.image -}}
image: {{ printf "%s:%s%s" .repository (.tag | default $.Chart.AppVersion) (ternary "" (print "@" .digest) (empty .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}

{{- /* No pod of the chart has access to the API. */ -}}
{{- define "rdma-hook.anyPod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
hostNetwork: {{ .Values.hostNetwork | default false }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
{{- end }}

{{- define "rdma-hook.onPluginsNodes" -}}
nodeSelector: {{ toJson .Values.nodeSelector }}
affinity: {{ toJson .Values.affinity }}
{{- end }}

{{- /* Those nodes may be the only ones with the image, but their pool may be scaled to zero. So they are only preferred. */ -}}
{{- define "rdma-hook.onAnyNode" -}}
{{- $preferred := list -}}
{{- range $key, $value := .Values.nodeSelector }}
{{- $term := dict "matchExpressions" (list (dict "key" $key "operator" "In" "values" (list $value))) }}
{{- $preferred = append $preferred (dict "weight" 100 "preference" $term) }}
{{- end }}
{{- range (((.Values.affinity).nodeAffinity).requiredDuringSchedulingIgnoredDuringExecution).nodeSelectorTerms }}
{{- $preferred = append $preferred (dict "weight" 100 "preference" .) }}
{{- end -}}
nodeSelector: {kubernetes.io/os: linux}
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: {{ toJson $preferred }}}}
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
grant = false
{{- range $key, $value := omit $policy "expect" "groups" "grant" }}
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
