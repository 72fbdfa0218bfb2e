{{- if and (include "rdma-hook.isEnabled" .) (.Values.networkPolicy).enabled }}
# The plugin opens no connection, and only those who are listed may open one to it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "rdma-hook.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "rdma-hook.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with .Values.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports: [{protocol: TCP, port: {{ $.Values.port }}}]
  {{- end }}
{{- end }}
