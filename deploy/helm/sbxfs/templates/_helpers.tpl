{{- /* Kubernetes would accept a longer name for a StatefulSet, and then make no pods. */}}
{{- define "sbxfs.name" -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,44}$" .Release.Name) }}
{{- fail "a release's name must start with a letter, and have at most 45 of a-z, 0-9 and -" }}
{{- end }}
{{- .Release.Name }}
{{- end }}

{{- /* Takes (list $ COMPONENT), as do the next two. */}}
{{- define "sbxfs.selector" -}}
app.kubernetes.io/name: sbxfs
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "sbxfs.metadata" -}}
{{- $root := first . -}}
name: {{ include "sbxfs.name" $root }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "sbxfs.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{- /* What the hub's StatefulSet and the runners' have in common. */}}
{{- define "sbxfs.statefulSet" -}}
{{- $storage := (get (first .).Values (last .)).storage -}}
serviceName: {{ include "sbxfs.name" (first .) }}-{{ last . }}
# In order, one pod that is not ready would hold up the others, and the upgrade that mends it.
podManagementPolicy: Parallel
selector:
  matchLabels: {{- include "sbxfs.selector" . | nindent 4 }}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: {{ $storage.size | quote }}}}
      {{- with $storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
{{- end }}

{{- /* What their pods have in common. */}}
{{- define "sbxfs.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick (get (first .).Values (last .)) "nodeSelector" "tolerations" "affinity" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "sbxfs.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{- define "sbxfs.url" -}}
{{- .Values.hub.url | default (printf "https://%s-hub.%s.svc:%d" .Release.Name .Release.Namespace (int .Values.hub.service.port)) }}
{{- end }}

{{- define "sbxfs.runnerConfig" -}}
version: 1
url: {{ include "sbxfs.url" . | quote }}
{{- if not .Values.hub.publicCA }}
ca: /secrets/ca.crt
{{- end }}
join-token-file: /secrets/join-token
policy: /policy/policy.yaml
profiles: {{ toJson .Values.profiles }}
drain: {{ int .Values.runner.drainSeconds }}s
apply: {{ .Values.runner.apply }}
artifact-roots: {{ toJson .Values.runner.artifactRoots }}
disable: {{ toJson .Values.runner.disable }}
{{ end }}
