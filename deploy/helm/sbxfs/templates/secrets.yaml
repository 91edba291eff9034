{{- range $kind := list "join" "metrics" "tls" }}
{{- if not (get $.Values.secrets $kind) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "sbxfs.metadata" (list $ $kind) | nindent 2 }}
  # Like the volumes, so that clients still trust the hub of a later install.
  annotations: {helm.sh/resource-policy: keep}
type: {{ eq $kind "tls" | ternary "kubernetes.io/tls" "Opaque" }}
data: {{- include "sbxfs.secretData" (list $ $kind) | fromJson | toYaml | nindent 2 }}
{{- end }}
{{- end }}
