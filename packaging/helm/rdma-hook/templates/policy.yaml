{{- /* These values are the same in JSON and in TOML. Helm's toToml would write a count of 8 as 8.0. */ -}}
{{- $policy := .Values.policy | default dict -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rdma-hook.metadata" . | nindent 2 }}
data:
  config.toml: |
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
