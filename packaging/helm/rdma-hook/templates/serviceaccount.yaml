{{- if and (include "rdma-hook.isEnabled" .) (.Values.serviceAccount).create }}
# It has no rights. It is there for a pull secret or a security context constraint to be bound to.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "rdma-hook.serviceAccount" . | quote }}
  {{- include "rdma-hook.place" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
automountServiceAccountToken: false
{{- end }}
