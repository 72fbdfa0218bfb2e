{{- if and (include "rdma-hook.isEnabled" .) (.Values.podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "rdma-hook.name" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rdma-hook.labels" (list . (merge (include "rdma-hook.provenance" . | fromYaml) (.Values.podMonitor.labels | default dict))) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "rdma-hook.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - path: /metrics
      {{- if not .Values.hostNetwork }}
      port: metrics
      {{- end }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        {{- if .Values.hostNetwork }}
        # The pod declares no port there. The second rule is for an IPv6 address.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_ip], regex: "([^:]+)", targetLabel: __address__, replacement: "$1:{{ .Values.port }}"}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_ip], regex: "(.*:.*)", targetLabel: __address__, replacement: "[$1]:{{ .Values.port }}"}
        {{- end }}
{{- end }}
